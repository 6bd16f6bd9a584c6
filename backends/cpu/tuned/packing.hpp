// Packing: copying the right side of a product into the order in which register tiles read it.
#pragma once

#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/kernel.hpp>
#include <fluxnn/internal/tensors.hpp>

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

/// The fastest for factors that may be rounded to bfloat16.
inline simd::Arithmetic bfloat16_arithmetic() {
    using enum simd::Arithmetic;
    const bool anywhere = context.overrides.emulates_bfloat16;
    return simd::multiplies_pairs(!anywhere) ? bfloat16 : anywhere ? emulated_bfloat16 : floats;
}

/// How the calling thread's new products may round their factors.
inline simd::Arithmetic allowed_arithmetic() {
    return sizeof(Real) == 4 && bf16_allowed() ? bfloat16_arithmetic() : simd::Arithmetic::floats;
}

/// As `pack`, for a panel whose rows or columns are contiguous. Each row that it writes pairs two.
inline void pack_pairs(Real* to, Index to_step, const MatrixView& from) {
    if (from.columns < to_step) {
        std::fill_n(to, ceil_div(from.rows, 2) * to_step, Real{0});
    }
    if (from.column_step == 1) {
        for (Index row = 0; row < from.rows; row += 2) {
            const Real* even = from.data + row * from.row_step;
            simd::pair_rows(to + row / 2 * to_step, even, row + 1 < from.rows ? even + from.row_step : nullptr,
                            from.columns);
        }
        return;
    }
    constexpr Index run = 64;
    alignas(64) std::array<Real, run * simd::max_panel_width> paired;
    for (Index row = 0; row < from.rows; row += 2 * run) {
        const Index rows = std::min(2 * run, from.rows - row);
        for (Index column = 0; column < from.columns; ++column) {
            simd::pair_neighbours(&paired[column * run], from.data + column * from.column_step + row, rows);
        }
        simd::transpose(to + row / 2 * to_step, to_step, paired.data(), run, from.columns, ceil_div(rows, 2));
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
    std::vector<Index> table(memory_size(count));
    evenly_spaced(table.data(), count, step);
    return table;
}

/// Whether `x` belongs to a frozen plan, and never changes.
inline bool is_constant(const Tensor& x) { return !x.is_none() && x.data().storage->constants != nullptr; }

/// The ways in which kernels arrange a weight.
enum class Form : std::uint8_t { panels, filters, transformed_filters, channels };

/// Room for a weight as a kernel reads it, in equal parts. That is scratch memory, filled in every run, unless the
/// weight is a constant: then it is filled once, and shared by all kernels that want the same.
class Packed {
public:
    /// `details` are whatever else decides the contents.
    Packed(Kernel& kernel, const Tensor& weight, Form form, std::vector<Index> details, Index count, Index parts = 1)
        : step_(round_up(count, simd::max_lanes)) {
        if (!is_constant(weight)) {
            scratch_ = Scratch<Real>(kernel, count, parts);
            return;
        }
        details.insert(details.end(), weight.shape().begin(), weight.shape().end());
        details.insert(details.end(), weight.strides().begin(), weight.strides().end());
        details.insert(details.end(), {weight.rank(), count, parts, static_cast<Index>(form), sizeof(Real),
                                       simd::target(), reinterpret_cast<std::intptr_t>(memory_of(weight))});
        const auto [memory, is_new] = weight.data().storage->constants->packing(
            std::move(details), memory_size(step_ * parts * Index{sizeof(Real)}));
        lasting_ = reinterpret_cast<Real*>(memory);
        is_new_ = is_new;
    }

    /// Whether the kernel has to fill it now, as it is being prepared, or else in every run.
    bool wants_filling_now() const { return is_new_; }
    bool wants_filling_in_runs() const { return lasting_ == nullptr; }

    Real* part(Index index = 0) const { return lasting_ != nullptr ? lasting_ + index * step_ : scratch_.part(index); }
    Index step() const { return step_; }

private:
    Index step_;
    Scratch<Real> scratch_;
    Real* lasting_ = nullptr;
    bool is_new_ = false;
};

/// Room for the right side of a product that serves many times, in panels of columns as register tiles read them.
class Panels {
public:
    /// Each of the `copies` holds a matrix of its own.
    Panels(Kernel& kernel, Index rows, Index columns, Index copies = 1)
        : Panels(kernel, {}, {nullptr, rows, columns, 0, 0}, copies) {}
    /// For a matrix that starts at the first element of `weight`, and is filled by `refresh`. A constant has no pairs.
    Panels(Kernel& kernel, Tensor weight, const MatrixView& matrix, Index copies = 1,
           simd::Arithmetic arithmetic = simd::Arithmetic::floats)
        : weight_(std::move(weight)),
          matrix_(matrix),
          arithmetic_(arithmetic),
          values_(kernel, weight_, Form::panels, {matrix.row_step, matrix.column_step, matrix.columns},
                  (has_pairs() ? ceil_div(matrix.rows, 2) : matrix.rows) * width_, count_ * copies) {
        if (values_.wants_filling_now()) {
            fill_from_weight();
        }
    }

    Index count() const { return count_; }
    Index width() const { return width_; }
    bool has_pairs() const { return arithmetic_ != simd::Arithmetic::floats; }

    /// To be called in each run.
    void refresh() const {
        if (values_.wants_filling_in_runs()) {
            fill_from_weight();
        }
    }

    void fill(const MatrixView& from, Index copy = 0) const {
        for (Index panel = 0; panel < count_; ++panel) {
            fill_panel(from, panel, copy);
        }
    }

    void fill_panel(const MatrixView& from, Index panel, Index copy = 0) const {
        const Index first = panel * width_;
        (has_pairs() ? pack_pairs : pack)(values_.part(copy * count_ + panel), width_,
                                          {from.data + first * from.column_step, from.rows,
                                           std::min(width_, from.columns - first), from.row_step, from.column_step});
    }

    /// Runs `product` with this as its b, from this panel and this packed row on.
    void multiply(simd::Product product, Index copy = 0, Index first_panel = 0, Index first_row = 0) const {
        product.arithmetic = arithmetic_;
        product.b = values_.part(copy * count_ + first_panel) + first_row * width_;
        product.b_step = width_;
        product.b_panel_step = values_.step();
        simd::multiply(product);
    }

private:
    void fill_from_weight() const {
        MatrixView from = matrix_;
        from.data = elements<Real>(weight_);
        fill(from);
    }

    Tensor weight_;
    MatrixView matrix_;
    simd::Arithmetic arithmetic_;
    Index width_ = std::min(simd::panel_width(), round_up(matrix_.columns, simd::lanes()));
    Index count_ = ceil_div(matrix_.columns, width_);
    Packed values_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
