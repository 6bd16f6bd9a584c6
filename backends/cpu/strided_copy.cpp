#include "cpu/strided_copy.hpp"

#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/function_ref.hpp>

#include "general/arithmetic.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// Evenly spaced elements, on each side of a copy.
struct Run {
    Index dense;
    Index dense_step;
    Index strided;
    Index strided_step;
    Index length;
};

/// Short inner axes make a cell, and a run has one element from each of many cells.
void for_each_run(const Strides& strides, IndexRange elements, FunctionRef<void(const Run&)> body) {
    const auto by_rows = [&](Index first, Index end) {
        if (first < end) {
            StridedRows rows(strides, first, end - first);
            do {
                body({first - elements.begin + rows.done, 1, rows.offset, strides.steps[0], rows.length});
            } while (rows.advance());
        }
    };
    constexpr Index largest_cell = 16;
    std::array<Index, largest_cell> offsets{};
    Index cell = 1;
    int axis = 0;
    for (; has_short_rows(strides) && axis + 1 < strides.rank && cell * strides.lengths[axis] <= largest_cell; ++axis) {
        for (Index i = cell; i < cell * strides.lengths[axis]; ++i) {
            offsets[i] = offsets[i - cell] + strides.steps[axis];
        }
        cell *= strides.lengths[axis];
    }
    const Index first = ceil_div(elements.begin, cell);
    const Index cells = elements.end / cell - first;
    if (cell == 1 || cells <= strides.lengths[0]) {
        by_rows(elements.begin, elements.end);
        return;
    }
    Strides outer{strides.rank - axis};
    std::copy_n(strides.lengths.begin() + axis, outer.rank, outer.lengths.begin());
    std::copy_n(strides.steps.begin() + axis, outer.rank, outer.steps.begin());
    by_rows(elements.begin, first * cell);
    StridedRows rows(outer, first, cells);
    do {
        for (Index i = 0; i < cell; ++i) {
            body({(first + rows.done) * cell + i - elements.begin, cell, rows.offset + offsets[i], outer.steps[0],
                  rows.length});
        }
    } while (rows.advance());
    by_rows((first + cells) * cell, elements.end);
}

/// Values go through a bool if they are `masks`.
template <bool Masks, class To, class From>
void copy_run(To* to, Index to_step, const From* from, Index from_step, Index length) {
    const auto converted = [](From value) { return Masks ? To(value != 0) : convert<To>(value); };
    if (to_step == 1 && from_step == 1) {
        std::transform(from, from + length, to, converted);
        return;
    }
#pragma GCC unroll 4
    for (Index i = 0; i < length; ++i) {
        to[i * to_step] = converted(from[i * from_step]);
    }
}

template <class Body>
void with_working_type(DType type, const Body& body) {
    type == DType::int64 ? body(Index()) : with_floating_type(type, body);
}

}  // namespace

void gather_elements(void* to, DType type, const void* from, DType dtype, const Strides& strides, IndexRange elements) {
    with_working_type(type, [&]<class To>(To) {
        const auto gather = [&]<class From, bool Masks>(From, std::bool_constant<Masks>) {
            for_each_run(strides, elements, [&](const Run& run) {
                copy_run<Masks>(static_cast<To*>(to) + run.dense, run.dense_step,
                                static_cast<const From*>(from) + run.strided, run.strided_step, run.length);
            });
        };
        if (dtype == DType::boolean) {
            gather(std::uint8_t(), std::true_type());
        } else {
            with_type(dtype, [&]<class From>(From) {
                // A formula of floats never loads the other precision.
                if constexpr (std::is_integral_v<To> || std::is_integral_v<From> || std::is_same_v<To, From>) {
                    gather(From(), std::false_type());
                }
            });
        }
    });
}

void scatter_elements(void* to, DType dtype, const Strides& strides, IndexRange elements, const void* from,
                      DType type) {
    with_working_type(type, [&]<class From>(From) {
        for_each_run(strides, elements, [&](const Run& run) {
            const From* source = static_cast<const From*>(from) + run.dense;
            if (dtype == DType::boolean) {
                copy_run<true>(static_cast<std::uint8_t*>(to) + run.strided, run.strided_step, source, run.dense_step,
                               run.length);
            } else {
                copy_run<false>(static_cast<From*>(to) + run.strided, run.strided_step, source, run.dense_step,
                                run.length);
            }
        });
    });
}

}  // namespace fluxnn::detail::cpu
