#pragma once

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

struct MatrixView {
    const Real* data;
    Index rows;
    Index columns;
    Index row_step;
    Index column_step;

    MatrixView transposed() const { return {data, columns, rows, column_step, row_step}; }
};

/// Copies a matrix into rows `to_step` apart, and zeroes what is left of each row.
inline void pack(Real* to, Index to_step, const MatrixView& from) {
    if (from.columns < to_step) {
        std::fill_n(to, from.rows * to_step, Real{0});
    }
    if (from.row_step == 1 && from.column_step != 1) {
        simd::transpose(to, to_step, from.data, from.column_step, from.columns, from.rows);
        return;
    }
    for (Index row = 0; row < from.rows; ++row) {
        const Real* source = from.data + row * from.row_step;
        for (Index column = 0; column < from.columns; ++column) {
            to[row * to_step + column] = source[column * from.column_step];
        }
    }
}

/// Fills `table` with 0, step, 2 step, ...
inline std::span<const Index> evenly_spaced(Index* table, Index count, Index step) {
    for (Index i = 0; i < count; ++i) {
        table[i] = i * step;
    }
    return {table, static_cast<std::size_t>(count)};
}

inline std::vector<Index> multiples(Index count, Index step) {
    std::vector<Index> table(count);
    evenly_spaced(table.data(), count, step);
    return table;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
