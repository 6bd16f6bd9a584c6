#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::simd::HWY_NAMESPACE {
namespace {

constexpr int registers = width == 16 || HWY_ARCH_ARM_A64 != 0 ? 32 : 16;
constexpr int max_vectors = registers / 8;
constexpr Index panel = max_vectors * width;
/// How much depth is done for all rows before going on, so that this part of b stays in the nearest caches.
constexpr Index depth_block = 512;

/// The accumulators fill three quarters of the registers. More than 8 row pointers would spill.
constexpr int rows_for(int vectors) { return std::min(8, registers * 3 / 4 / vectors); }

/// One panel's columns and one block of depth.
struct Slab {
    const float* a;
    const Index* a_depths;
    Index depth;
    const float* b;
    Index b_step;
    float* c;
    Index columns;
    const float* bias;
    bool accumulate;
    bool relu;
};

template <int Rows, int Vectors, bool Lanewise>
HWY_INLINE void tile(const Slab& slab, const Index* a_rows, const Index* c_rows) {
    // Plain arrays: as template arguments, vector types lose their alignment.
    Vector sums[Rows][Vectors];  // NOLINT(modernize-avoid-c-arrays)
    const float* rows[Rows];     // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int m = 0; m < Rows; ++m) {
        rows[m] = slab.a + a_rows[m];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            sums[m][v] = slab.accumulate        ? load(slab.c + c_rows[m] + v * width)
                         : slab.bias != nullptr ? load(slab.bias + v * width)
                                                : splat(0);
        }
    }
    const float* b = slab.b;
    const Index b_step = slab.b_step;
    for (const Index *depth = slab.a_depths, *end = depth + slab.depth; depth != end; ++depth, b += b_step) {
        const Index offset = *depth;
        Vector weights[Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            weights[v] = load(b + v * width);
        }
#pragma GCC unroll 8
        for (int m = 0; m < Rows; ++m) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                const Vector value = Lanewise ? load(rows[m] + offset + v * width) : splat(rows[m][offset]);
                sums[m][v] = hn::MulAdd(value, weights[v], sums[m][v]);
            }
        }
    }
    const bool rectify = slab.relu;
    const Index last_count = slab.columns - (Vectors - 1) * width;
    float* const c = slab.c;
#pragma GCC unroll 8
    for (int m = 0; m < Rows; ++m) {
        float* row = c + c_rows[m];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            store(rectify ? relu(sums[m][v]) : sums[m][v], row + v * width, v + 1 < Vectors ? width : last_count);
        }
    }
}

/// Covers the rows with the tallest tiles, and what is left with shorter ones.
template <int Rows, int Vectors, bool Lanewise>
HWY_NOINLINE void tiles(const Slab& slab, const Index* a_rows, const Index* c_rows, Index rows) {
    Index row = 0;
    for (; row + Rows <= rows; row += Rows) {
        tile<Rows, Vectors, Lanewise>(slab, a_rows + row, c_rows + row);
    }
    if constexpr (Rows > 1) {
        if (row < rows) {
            tiles<std::bit_floor(Rows - 1U), Vectors, Lanewise>(slab, a_rows + row, c_rows + row, rows - row);
        }
    }
}

template <int Vectors = max_vectors>
void run_slab(const Product& product, const Slab& slab) {
    if constexpr (Vectors > 1) {
        if (slab.columns <= (Vectors - 1) * width) {
            run_slab<Vectors - 1>(product, slab);
            return;
        }
    }
    const auto run =
        product.lanewise ? tiles<rows_for(Vectors), Vectors, true> : tiles<rows_for(Vectors), Vectors, false>;
    run(slab, product.a_rows.data(), product.c_rows, std::ssize(product.a_rows));
}

}  // namespace

Index vector_lanes() { return width; }
Index panel_columns() { return panel; }

void multiply_panels(const Product& product, const Repeats& repeats) {
    const FlushDenormals flush;
    const Index depth = std::ssize(product.a_depths);
    const Index blocks = std::max<Index>(1, ceil_div(depth, depth_block));
    const Index block_depth = blocks == 1 ? depth : ceil_div(depth, blocks);
    for (Index i = 0; i < repeats.count; ++i) {
        for (Index column = 0; column < product.columns; column += panel) {
            for (Index block = 0, begin = 0; block < blocks; ++block, begin += block_depth) {
                run_slab(product, {.a = product.a + i * repeats.a + (product.lanewise ? column : 0),
                                   .a_depths = product.a_depths.data() + begin,
                                   .depth = std::min(block_depth, depth - begin),
                                   .b = product.b + i * repeats.b + column / panel * product.b_panel_step +
                                        begin * product.b_step,
                                   .b_step = product.b_step,
                                   .c = product.c + i * repeats.c + column,
                                   .columns = std::min(panel, product.columns - column),
                                   .bias = product.bias != nullptr ? product.bias + column : nullptr,
                                   .accumulate = product.accumulate || block > 0,
                                   .relu = product.activation == FusedActivation::relu && block + 1 == blocks});
            }
        }
    }
}

}  // namespace fluxnn::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::simd {

HWY_EXPORT(vector_lanes);
HWY_EXPORT(panel_columns);
HWY_EXPORT(multiply_panels);

Index lanes() { return HWY_DYNAMIC_DISPATCH(vector_lanes)(); }
Index panel_width() { return HWY_DYNAMIC_DISPATCH(panel_columns)(); }

void multiply_each(const Product& first, const Repeats& repeats) {
    HWY_DYNAMIC_DISPATCH(multiply_panels)(first, repeats);
}

void multiply(const Product& product) {
    multiply_each(product, {1, 0, 0, 0});
    if (product.activation == FusedActivation::tanh || product.activation == FusedActivation::sigmoid) {
        // These need more registers than a tile can spare, so they follow while its rows are in cache.
        for (const Index row : std::span(product.c_rows, product.a_rows.size())) {
            activate(product.c + row, product.c + row, product.columns, product.activation);
        }
    }
}

}  // namespace fluxnn::detail::simd
#endif
