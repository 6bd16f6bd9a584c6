// The register tiles (GEMM micro-kernel) of products and convolutions: c[i, j] is the sum over k of
// a[rows[i] + depths[k]] * b[k, j]. With those two tables of offsets, a convolution needs no im2col copy.
#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/arithmetic-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

constexpr int max_vectors = registers / 8;
constexpr Index panel = max_vectors * width;
/// How much depth is done for all rows before going on, so that this part of b stays in L1.
constexpr Index depth_block = std::max<Index>(512 / sizeof(Real), 18432 / sizeof(Real) / panel);

/// The accumulators fill three quarters of the registers. More than 8 row pointers would spill.
constexpr int rows_for(int vectors) { return std::min(8, registers * 3 / 4 / vectors); }

/// Spreads the fetching of upcoming memory evenly over a product's tiles.
class Prefetcher {
public:
    Prefetcher(const std::array<Upcoming, 2>& upcoming, Index tiles) {
        for (std::size_t i = 0; i < upcoming.size(); ++i) {
            next_[i] = reinterpret_cast<std::uintptr_t>(upcoming[i].array) + upcoming[i].first * sizeof(Real);
            step_[i] = upcoming[i].count > 0 ? upcoming[i].count * sizeof(Real) / tiles : 0;
        }
    }

    HWY_INLINE void advance() {
        constexpr std::uintptr_t line = 64;
        for (std::size_t i = 0; i < next_.size(); ++i) {
            for (std::uintptr_t at = (next_[i] + line - 1) / line * line; at < next_[i] + step_[i]; at += line) {
                __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);  // NOLINT(performance-no-int-to-ptr)
            }
            next_[i] += step_[i];
        }
    }

private:
    std::array<std::uintptr_t, 2> next_;
    std::array<std::uintptr_t, 2> step_;
};

constexpr bool is_integer(Arithmetic arithmetic) { return arithmetic >= Arithmetic::int8; }

/// One panel's columns and one block of depth.
struct Slab {
    const Real* a;
    const Index* a_depths;
    Index depth;
    const Real* b;
    Index b_step;
    Real* c;
    Index columns;
    const Real* bias;
    bool accumulate;
    bool relu;
    Prefetcher* prefetcher;  ///< or null
    const Real* column_scales;
    const Real* column_sums;
    const RowScale* row_scales;
};

/// Sums of integers as the floats that they stand for. The zero points go, with the bias, in the first block of depth.
HWY_INLINE Vector scaled(Vector sums, const Slab& slab, Index row, Index column) {
    const RowScale own = slab.row_scales[row];
    Vector values = from_integers(sums);
    if (!slab.accumulate) {
        values = hn::NegMulAdd(splat(own.zero), load(slab.column_sums + column), values);
    }
    return hn::MulAdd(hn::Mul(values, load(slab.column_scales + column)), splat(own.scale),
                      slab.bias != nullptr ? load(slab.bias + column) : splat(0));
}

/// The last step of a tile on integers, which may be wider than the columns that are left.
[[maybe_unused]] HWY_INLINE void store_scaled(Vector sums, const Slab& slab, Index row, Real* c, Index column,
                                              Index columns) {
    if (column < columns) {
        Vector values = scaled(sums, slab, row, column);
        values = slab.accumulate ? hn::Add(values, load(c + column, columns - column)) : values;
        store(slab.relu ? relu(values) : values, c + column, columns - column);
    }
}

template <int Vectors>
HWY_NOINLINE void store_rows(const Slab slab, const Real* totals, Index first_row, int rows, const Index* c_rows) {
    for (int m = 0; m < rows; ++m) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            store_scaled(load(totals + (m * Vectors + v) * width), slab, first_row + m, slab.c + c_rows[m], v * width,
                         slab.columns);
        }
    }
}

template <int Rows, int Vectors, class D, Arithmetic arithmetic>
HWY_INLINE void tile(const Slab& slab, const Index* a_rows, const Index* c_rows, Index first_row) {
    const Index last_count = slab.columns - (Vectors - 1) * width;
    const auto lanes_of = [last_count](int v) { return v + 1 < Vectors ? width_of<D> : last_count; };
    // Plain arrays: as template arguments, vector types lose their alignment.
    hn::Vec<D> sums[Rows][Vectors];  // NOLINT(modernize-avoid-c-arrays)
    const Real* rows[Rows];          // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int m = 0; m < Rows; ++m) {
        rows[m] = slab.a + a_rows[first_row + m];
        if constexpr (is_integer(arithmetic)) {
            asm("" : "+r"(rows[m]));  // or the compiler adds it up again at each depth, which this loop has no time for
        }
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            sums[m][v] = slab.bias != nullptr && !is_integer(arithmetic) ? load<D>(slab.bias + v * width) : splat<D>(0);
        }
    }
    const Real* b = slab.b;
    const Index b_step = slab.b_step;
    constexpr int words = arithmetic == Arithmetic::small_bytes ? 2 : 1;
    for (const Index *depth = slab.a_depths, *end = depth + slab.depth; depth != end;
         depth += words, b += words * b_step) {
        const Index offset = *depth;
        hn::Vec<D> weights[words * Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
        for (int v = 0; v < words * Vectors; ++v) {
            weights[v] = load<D>(b + v / Vectors * b_step + v % Vectors * width);
        }
#pragma GCC unroll 8
        for (int m = 0; m < Rows; ++m) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                if constexpr (words == 2) {
                    sums[m][v] = add_small_products(splat<D>(rows[m][offset]), weights[v],
                                                    splat<D>(rows[m][offset + 1]), weights[Vectors + v], sums[m][v]);
                } else {
                    sums[m][v] = add_product<arithmetic>(splat<D>(rows[m][offset]), weights[v], sums[m][v]);
                }
            }
        }
    }
    c_rows += first_row;
    if constexpr (is_integer(arithmetic)) {
        // Through memory, so that the long last step is not written out for each sum.
        alignas(64) std::array<Real, Rows * Vectors * width> totals;
#pragma GCC unroll 32
        for (int i = 0; i < Rows * Vectors; ++i) {
            store(sums[i / Vectors][i % Vectors], &totals[i * width]);
        }
        store_rows<Vectors>(slab, totals.data(), first_row, Rows, c_rows);
        return;
    }
    const bool rectify = slab.relu;
    Real* const c = slab.c;
    // Each block of depth is summed from zero, since a small term that meets a long sum loses its digits.
    if (slab.accumulate) {
#pragma GCC unroll 8
        for (int m = 0; m < Rows; ++m) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                sums[m][v] = hn::Add(sums[m][v], load<D>(c + c_rows[m] + v * width, lanes_of(v)));
            }
        }
    }
#pragma GCC unroll 8
    for (int m = 0; m < Rows; ++m) {
        Real* row = c + c_rows[m];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            store(rectify ? relu(sums[m][v]) : sums[m][v], row + v * width, lanes_of(v));
        }
    }
}

/// Covers the rows with the tallest tiles, and what is left with shorter ones.
template <int Rows, int Vectors, class D, Arithmetic arithmetic>
HWY_NOINLINE void tiles(const Slab& slab, const Index* a_rows, const Index* c_rows, Index row, Index rows) {
    // A last tile of one or two rows has too few sums to hide their latency, so it shares with the one before.
    const Index tall_rows =
        Rows > 4 && rows > Rows && (rows % Rows == 1 || rows % Rows == 2) && Vectors < 4 ? rows - Rows : rows;
    for (; row + Rows <= tall_rows; row += Rows) {
        if (slab.prefetcher != nullptr) {
            slab.prefetcher->advance();
        }
        tile<Rows, Vectors, D, arithmetic>(slab, a_rows, c_rows, row);
    }
    if constexpr (Rows > 1) {
        if (row < rows) {
            tiles<std::min(Rows - 1, 4), Vectors, D, arithmetic>(slab, a_rows, c_rows, row, rows);
        }
    }
}

template <Arithmetic arithmetic, int Vectors = max_vectors>
HWY_INLINE void run_slab(const Slab& slab, const Index* a_rows, const Index* c_rows, Index rows) {
    // Products of integers are wide, and so have fewer shapes of tile.
    constexpr int fewer = is_integer(arithmetic) ? (Vectors == max_vectors ? Vectors / 2 : 0) : Vectors - 1;
    if constexpr (fewer > 0) {
        if (slab.columns <= fewer * width) {
            run_slab<arithmetic, fewer>(slab, a_rows, c_rows, rows);
            return;
        }
    } else if constexpr (arithmetic == Arithmetic::floats) {
        if (slab.columns <= width_of<NarrowTag>) {
            tiles<rows_for(1), 1, NarrowTag, arithmetic>(slab, a_rows, c_rows, 0, rows);
            return;
        }
    }
    // Only tests emulate, and hardly any processor is left to scalars, so those need not be fast.
    constexpr int most_rows = arithmetic == Arithmetic::emulated_bfloat16 || width == 1 ? 1
                              : arithmetic == Arithmetic::small_bytes                   ? 4
                                                                                        : rows_for(Vectors);
    tiles<most_rows, Vectors, Tag, arithmetic>(slab, a_rows, c_rows, 0, rows);
}

/// One row's tile over several whole panels, since a single panel has too few sums to hide their latency. Each word of
/// b has `Parts` of the arithmetic's depths.
template <int Panels, Arithmetic arithmetic = Arithmetic::floats, int Parts = 1>
HWY_NOINLINE void wide_tile(const Slab& slab, Index b_panel_step, Index a_row, Index c_row) {
    constexpr int vectors = Panels * max_vectors;
    Vector sums[vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
        sums[v] = slab.bias != nullptr && !is_integer(arithmetic) ? load(slab.bias + v * width) : splat(0);
    }
    const Real* b = slab.b;
    for (Index k = 0; k < slab.depth; k += Parts, b += slab.b_step) {
        const Vector first = splat(slab.a[a_row + slab.a_depths[k]]);
        const Vector last = splat(slab.a[a_row + slab.a_depths[k + Parts - 1]]);
#pragma GCC unroll 16
        for (int v = 0; v < vectors; ++v) {
            const Vector words = load(b + v / max_vectors * b_panel_step + v % max_vectors * width);
            if constexpr (Parts == 1) {
                sums[v] = add_product<arithmetic>(first, words, sums[v]);
            } else {
                sums[v] = add_product<arithmetic>(first, half_of<arithmetic, 0>(words), sums[v]);
                sums[v] = add_product<arithmetic>(last, half_of<arithmetic, 1>(words), sums[v]);
            }
        }
    }
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
        if constexpr (is_integer(arithmetic)) {
            store_scaled(sums[v], slab, 0, slab.c + c_row, v * width, vectors * width);
        } else {
            Real* to = slab.c + c_row + v * width;
            const Vector sum = slab.accumulate ? hn::Add(sums[v], load(to)) : sums[v];
            store(slab.relu ? relu(sum) : sum, to);
        }
    }
}

/// Does as many of a single row's next columns as a wide tile can, and returns how many.
HWY_INLINE Index run_wide(const Slab& slab, const Product& product, Index columns_left) {
    constexpr int most = 12 / max_vectors;
    constexpr int usual = 8 / max_vectors;
    const Index panels = columns_left / panel;
    if (panels < usual) {
        return 0;
    }
    const bool is_plain = product.arithmetic == Arithmetic::floats && product.b_precision == Precision::exact;
    const bool takes_most = is_plain && panels >= most && panels % usual != 0;
    auto tile = takes_most ? wide_tile<most> : is_plain ? wide_tile<usual> : nullptr;
    with_arithmetic(product.arithmetic, [&]<class A>(A) HWY_ATTR {
        if constexpr (has_narrow_weights && A::value == Arithmetic::floats) {
            tile = product.b_precision == Precision::bfloat16 ? wide_tile<usual, A::value, 2> : tile;
        } else if constexpr (A::value == Arithmetic::bfloat16 || A::value == Arithmetic::int8) {
            tile = wide_tile<usual, A::value>;
        } else if constexpr (A::value == Arithmetic::int16) {
            tile = wide_tile<usual, A::value, 2>;
        }
    });
    if (tile == nullptr) {
        return 0;
    }
    tile(slab, product.b_panel_step, product.a_rows[0], product.c_rows[0]);
    return (takes_most ? most : usual) * panel;
}

/// One row's tile on one panel, whose depths take turns among several sets of sums, to hide their latency.
template <int Vectors>
HWY_INLINE void deep_tile(const Slab& slab, const Real* a, Real* c) {
    constexpr int sets = Vectors > 2 ? 2 : 4;
    Vector sums[sets][Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int i = 0; i < sets * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = i < Vectors && slab.bias != nullptr ? load(slab.bias + i * width) : splat(0);
    }
    const auto add = [&](int set, Index k) HWY_ATTR {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            sums[set][v] =
                hn::MulAdd(splat(a[slab.a_depths[k]]), load(slab.b + k * slab.b_step + v * width), sums[set][v]);
        }
    };
    Index k = 0;
    for (; k + sets <= slab.depth; k += sets) {
#pragma GCC unroll 4
        for (int set = 0; set < sets; ++set) {
            add(set, k + set);
        }
    }
    for (; k < slab.depth; ++k) {
        add(0, k);
    }
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
        Vector sum = hn::Add(sums[0][v], sums[1][v]);
        if constexpr (sets == 4) {
            sum = hn::Add(sum, hn::Add(sums[2][v], sums[3][v]));
        }
        store(slab.relu ? relu(sum) : sum, c + v * width, slab.columns - v * width);
    }
}

template <int Vectors = max_vectors>
HWY_INLINE void run_deep(const Slab& slab, const Real* a, Real* c) {
    if constexpr (Vectors > 1) {
        if (slab.columns <= (Vectors - 1) * width) {
            return run_deep<Vectors - 1>(slab, a, c);
        }
    }
    deep_tile<Vectors>(slab, a, c);
}

/// How many rows of the arithmetic's b one row of words becomes.
HWY_INLINE Index parts_of(const Product& product) {
    if (!has_narrow_weights || product.b_precision == Precision::exact) {
        return 1;
    }
    const Index as_floats = product.b_precision == Precision::int8 ? 4 : 2;
    return product.arithmetic == Arithmetic::floats ? as_floats : product.arithmetic == Arithmetic::int16 ? 2 : 1;
}

/// Turns a slab of a narrow weight into what the arithmetic takes, in L1, for all the rows to read.
HWY_NOINLINE void widen_b(Slab& slab, const Product& product, Index parts, Real* buffer) {
    if constexpr (has_narrow_weights) {
        const Real* from = slab.b;
        for (Real* to = buffer; to < buffer + slab.depth * panel; to += parts * panel, from += slab.b_step) {
            for (Index column = 0; column < slab.columns; column += width) {
                const Vector words = load(from + column);
                if (parts == 4) {
                    store_bytes_as_floats(words, load(slab.column_scales + column), to + column, panel);
                } else if (has_int16 && product.arithmetic == Arithmetic::int16) {
                    store(half_of<Arithmetic::int16, 0>(words), to + column);
                    store(half_of<Arithmetic::int16, 1>(words), to + panel + column);
                } else {
                    store(half_of<Arithmetic::floats, 0>(words), to + column);
                    store(half_of<Arithmetic::floats, 1>(words), to + panel + column);
                }
            }
        }
        slab.b = buffer;
        slab.b_step = panel;
    }
}

/// Rows of b that lie far apart fall into few cache sets, so a slab that many tiles will read is copied together.
HWY_INLINE void gather_b(Slab& slab, Real* buffer) {
    for (Index k = 0; k < slab.depth; ++k) {
        for (Index column = 0; column < panel; column += width) {
            if (column < slab.columns) {
                store(load(slab.b + k * slab.b_step + column), buffer + k * panel + column);
            }
        }
    }
    slab.b = buffer;
    slab.b_step = panel;
}

}  // namespace

Index lanes() { return width; }
Index target() { return HWY_TARGET; }
Index generated_vector_bytes() { return HWY_ARCH_X86_64 != 0 && HWY_TARGET <= HWY_AVX2 ? width * sizeof(Real) : 0; }
Index panel_width() { return panel; }

void multiply(const Product& product) {
    const FlushDenormals flush;
    const Repeats& repeats = product.repeats;
    alignas(64) std::array<Real, depth_block * panel> buffer;
    const Index depth = std::ssize(product.a_depths);
    const Index rows = std::ssize(product.a_rows);
    const bool scattered = product.b_step > panel && rows >= 30 && depth * product.b_step > depth_block * panel;
    const Index longest = product.b_step > panel ? 512 / Index{sizeof(Real)} : depth_block;
    const Index parts = parts_of(product);
    const Index together = product.arithmetic == Arithmetic::small_bytes ? 2 : parts;
    const Index block_depth = depth <= longest ? depth : round_up(ceil_div(depth, ceil_div(depth, longest)), together);
    const auto b_at = [&](Index first_depth, Index column) {
        return column / panel * product.b_panel_step +
               (parts == 1 ? first_depth : first_depth / parts) * product.b_step;
    };
    std::optional<Prefetcher> prefetcher;
    if (product.upcoming[0].count > 0 && depth > 0) {
        const auto vectors = static_cast<int>(ceil_div(std::min(panel, product.columns), width));
        prefetcher.emplace(product.upcoming, repeats.count * ceil_div(rows, rows_for(vectors)) *
                                                 ceil_div(product.columns, panel) * ceil_div(depth, block_depth));
    }
    for (Index i = 0; i < repeats.count; ++i) {
        Index begin = 0;
        do {
            const bool starts = begin == 0 && !product.accumulate;
            for (Index column = 0; column < product.columns;) {
                Slab slab{.a = product.a + i * repeats.a,
                          .a_depths = product.a_depths.data() + begin,
                          .depth = std::min(block_depth, depth - begin),
                          .b = product.b + i * repeats.b + b_at(begin, column),
                          .b_step = product.b_step,
                          .c = product.c + i * repeats.c + column,
                          .columns = std::min(panel, product.columns - column),
                          .bias = product.bias != nullptr && starts ? product.bias + column : nullptr,
                          .accumulate = !starts,
                          .relu = product.relu && begin + block_depth >= depth,
                          .prefetcher = prefetcher ? &*prefetcher : nullptr,
                          .column_scales = product.column_scales != nullptr ? product.column_scales + column : nullptr,
                          .column_sums = product.column_sums != nullptr ? product.column_sums + column : nullptr,
                          .row_scales = product.row_scales};
                if (const Index done = rows == 1 ? run_wide(slab, product, product.columns - column) : 0; done > 0) {
                    column += done;
                    continue;
                }
                if (product.b_is_far) {
                    const Index next =
                        column + panel < product.columns ? b_at(begin, column + panel) : b_at(begin + block_depth, 0);
                    slab.prefetcher = &prefetcher.emplace(
                        std::array{Upcoming{product.b, next, slab.depth / parts * product.b_step}, Upcoming()},
                        std::max<Index>(rows / rows_for(max_vectors), 1));
                }
                if (parts > 1) {
                    widen_b(slab, product, parts, buffer.data());
                } else if (scattered) {
                    gather_b(slab, buffer.data());
                }
                with_arithmetic(product.arithmetic, [&]<class A>(A) HWY_ATTR {
                    run_slab<A::value>(slab, product.a_rows.data(), product.c_rows, rows);
                });
                column += panel;
            }
            begin += block_depth;
        } while (begin < depth);
    }
}

void multiply_row(const Product& product) {
    Slab slab{};
    slab.a = product.a;
    slab.a_depths = product.a_depths.data();
    slab.depth = std::ssize(product.a_depths);
    slab.b_step = product.b_step;
    slab.relu = product.relu;
    for (Index column = 0; column < product.columns;) {
        slab.b = product.b + column / panel * product.b_panel_step;
        slab.c = product.c + column;
        slab.columns = std::min(panel, product.columns - column);
        slab.bias = product.bias != nullptr ? product.bias + column : nullptr;
        const Index done = run_wide(slab, product, product.columns - column);
        if (done == 0) {
            run_deep(slab, product.a + product.a_rows[0], slab.c + product.c_rows[0]);
        }
        column += done > 0 ? done : panel;
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(lanes)
FLUXNN_DISPATCH(target)
FLUXNN_DISPATCH(generated_vector_bytes)
FLUXNN_DISPATCH(panel_width)
FLUXNN_DISPATCH(multiply)
FLUXNN_DISPATCH(multiply_row)
