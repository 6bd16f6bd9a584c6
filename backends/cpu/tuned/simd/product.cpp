// The register tiles (GEMM micro-kernel) of products and convolutions: c[i, j] is the sum over k of
// a[rows[i] + depths[k]] * b[k, j]. With those two tables of offsets, a convolution needs no im2col copy.
#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

constexpr int registers = width == max_lanes || HWY_ARCH_ARM_A64 != 0 ? 32 : 16;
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
};

/// sum + a b, where each lane of a and b may be a pair.
template <Pairing pairing, class V>
HWY_INLINE V add_product(V a, V b, V sum) {
    if constexpr (pairing == Pairing::none) {
        return hn::MulAdd(a, b, sum);
    } else if constexpr (pairing == Pairing::emulated) {
        const hn::DFromV<V> floats;
        const hn::RebindToUnsigned<hn::DFromV<V>> words;
        const auto even = [&](V x) HWY_ATTR { return hn::BitCast(floats, hn::ShiftLeft<16>(hn::BitCast(words, x))); };
        const auto odd = [&](V x) HWY_ATTR {
            return hn::BitCast(floats, hn::And(hn::BitCast(words, x), hn::Set(words, 0xFFFF0000)));
        };
        return hn::MulAdd(even(a), even(b), hn::MulAdd(odd(a), odd(b), sum));
    } else {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
        // Highway 1.0 has no target with this instruction.
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
        return sum;
    }
}

template <int Rows, int Vectors, class D, Pairing pairing>
HWY_INLINE void tile(const Slab& slab, const Index* a_rows, const Index* c_rows) {
    const Index last_count = slab.columns - (Vectors - 1) * width;
    const auto lanes_of = [last_count](int v) { return v + 1 < Vectors ? width_of<D> : last_count; };
    // Plain arrays: as template arguments, vector types lose their alignment.
    hn::Vec<D> sums[Rows][Vectors];  // NOLINT(modernize-avoid-c-arrays)
    const Real* rows[Rows];          // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (int m = 0; m < Rows; ++m) {
        rows[m] = slab.a + a_rows[m];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            sums[m][v] = slab.bias != nullptr ? load<D>(slab.bias + v * width) : splat<D>(0);
        }
    }
    const Real* b = slab.b;
    const Index b_step = slab.b_step;
    for (const Index *depth = slab.a_depths, *end = depth + slab.depth; depth != end; ++depth, b += b_step) {
        const Index offset = *depth;
        hn::Vec<D> weights[Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            weights[v] = load<D>(b + v * width);
        }
#pragma GCC unroll 8
        for (int m = 0; m < Rows; ++m) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                sums[m][v] = add_product<pairing>(splat<D>(rows[m][offset]), weights[v], sums[m][v]);
            }
        }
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
template <int Rows, int Vectors, class D, Pairing pairing>
HWY_NOINLINE void tiles(const Slab& slab, const Index* a_rows, const Index* c_rows, Index rows) {
    // A last tile of one or two rows has too few sums to hide their latency, so it shares with the one before.
    const Index tall_rows =
        Rows > 4 && rows > Rows && (rows % Rows == 1 || rows % Rows == 2) && Vectors < 4 ? rows - Rows : rows;
    Index row = 0;
    for (; row + Rows <= tall_rows; row += Rows) {
        if (slab.prefetcher != nullptr) {
            slab.prefetcher->advance();
        }
        tile<Rows, Vectors, D, pairing>(slab, a_rows + row, c_rows + row);
    }
    if constexpr (Rows > 1) {
        if (row < rows) {
            tiles<std::min(Rows - 1, 4), Vectors, D, pairing>(slab, a_rows + row, c_rows + row, rows - row);
        }
    }
}

template <Pairing pairing, int Vectors = max_vectors>
HWY_INLINE void run_slab(const Slab& slab, const Index* a_rows, const Index* c_rows, Index rows) {
    if constexpr (Vectors > 1) {
        if (slab.columns <= (Vectors - 1) * width) {
            run_slab<pairing, Vectors - 1>(slab, a_rows, c_rows, rows);
            return;
        }
    } else if constexpr (pairing == Pairing::none) {
        if (slab.columns <= width_of<NarrowTag>) {
            tiles<rows_for(1), 1, NarrowTag, pairing>(slab, a_rows, c_rows, rows);
            return;
        }
    }
    // Only tests emulate, so that need not be fast.
    tiles<pairing == Pairing::emulated ? 1 : rows_for(Vectors), Vectors, Tag, pairing>(slab, a_rows, c_rows, rows);
}

HWY_INLINE void run_slab_of(const Product& product, const Slab& slab) {
    const Index rows = std::ssize(product.a_rows);
#ifndef FLUXNN_FLOAT64
    if (product.pairing == Pairing::emulated) {
        return run_slab<Pairing::emulated>(slab, product.a_rows.data(), product.c_rows, rows);
    }
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
    if (product.pairing == Pairing::native) {
        return run_slab<Pairing::native>(slab, product.a_rows.data(), product.c_rows, rows);
    }
#endif
#endif
    run_slab<Pairing::none>(slab, product.a_rows.data(), product.c_rows, rows);
}

/// One row's tile over several whole panels, since a single panel has too few sums to hide their latency.
template <int Panels>
HWY_NOINLINE void wide_tile(const Slab& slab, Index b_panel_step, Index a_row, Index c_row) {
    constexpr int vectors = Panels * max_vectors;
    Vector sums[vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
        sums[v] = slab.bias != nullptr ? load(slab.bias + v * width) : splat(0);
    }
    const Real* b = slab.b;
    for (Index k = 0; k < slab.depth; ++k, b += slab.b_step) {
        const Vector value = splat(slab.a[a_row + slab.a_depths[k]]);
#pragma GCC unroll 16
        for (int v = 0; v < vectors; ++v) {
            sums[v] = hn::MulAdd(value, load(b + v / max_vectors * b_panel_step + v % max_vectors * width), sums[v]);
        }
    }
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
        Real* to = slab.c + c_row + v * width;
        const Vector sum = slab.accumulate ? hn::Add(sums[v], load(to)) : sums[v];
        store(slab.relu ? relu(sum) : sum, to);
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
    const bool takes_most = panels >= most && panels % usual != 0;
    const auto tile = takes_most ? wide_tile<most> : wide_tile<usual>;
    tile(slab, product.b_panel_step, product.a_rows[0], product.c_rows[0]);
    return (takes_most ? most : usual) * panel;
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

template <class D>
void sum_pixels(Real* to, const Real* from, const Index* terms, std::span<const Index> ends, Index channels,
                const Real* bias) {
    Index begin = 0;
    for (const Index end : ends) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            auto even = bias != nullptr ? load<D>(bias + c) : splat<D>(0);
            auto odd = (end - begin) % 2 == 1 ? load<D>(from + c + terms[end - 1]) : splat<D>(0);
            for (Index term = begin; term + 1 < end; term += 2) {
                even = hn::Add(even, load<D>(from + c + terms[term]));
                odd = hn::Add(odd, load<D>(from + c + terms[term + 1]));
            }
            store(hn::Add(even, odd), to + c, channels - c);
        }
        to += channels;
        begin = end;
    }
}

}  // namespace

void sum_shifts(const Shifts& shifts, Real* to, const Real* from, Index count) {
    const FlushDenormals flush;
    constexpr int rows = 3;
    constexpr int vectors = 4;
    const Index depth = std::ssize(shifts.offsets);
    for (Index first = 0; first < shifts.rows; first += rows) {
        // The last row stands in for those past it.
        const std::array own{first, std::min(first + 1, shifts.rows - 1), std::min(first + 2, shifts.rows - 1)};
        for (Index p = 0; p < count; p += vectors * width) {
            Vector sums[rows][vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 12
            for (int i = 0; i < rows * vectors; ++i) {
                sums[i / vectors][i % vectors] = splat(shifts.bias != nullptr ? shifts.bias[own[i / vectors]] : 0);
            }
            for (Index k = 0; k < depth; ++k) {
                const Real* source = from + shifts.offsets[k] + p;
#pragma GCC unroll 12
                for (int i = 0; i < rows * vectors; ++i) {
                    Vector& sum = sums[i % rows][i / rows];
                    sum = hn::MulAdd(splat(shifts.weights[own[i % rows] * depth + k]), load(source + i / rows * width),
                                     sum);
                }
            }
            const bool rectifies = shifts.relu;
            const Index step = shifts.step;
#pragma GCC unroll 12
            for (int i = 0; i < rows * vectors; ++i) {
                const Vector sum = sums[i / vectors][i % vectors];
                store(rectifies ? relu(sum) : sum, to + own[i / vectors] * step + p + i % vectors * width);
            }
        }
    }
}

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
    const Index block_depth = depth <= longest ? depth : ceil_div(depth, ceil_div(depth, longest));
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
                Slab slab{
                    .a = product.a + i * repeats.a,
                    .a_depths = product.a_depths.data() + begin,
                    .depth = std::min(block_depth, depth - begin),
                    .b = product.b + i * repeats.b + column / panel * product.b_panel_step + begin * product.b_step,
                    .b_step = product.b_step,
                    .c = product.c + i * repeats.c + column,
                    .columns = std::min(panel, product.columns - column),
                    .bias = product.bias != nullptr && starts ? product.bias + column : nullptr,
                    .accumulate = !starts,
                    .relu = product.relu && begin + block_depth >= depth,
                    .prefetcher = prefetcher ? &*prefetcher : nullptr};
                if (const Index done = rows == 1 && product.pairing == Pairing::none
                                           ? run_wide(slab, product, product.columns - column)
                                           : 0;
                    done > 0) {
                    column += done;
                    continue;
                }
                if (scattered) {
                    gather_b(slab, buffer.data());
                }
                run_slab_of(product, slab);
                column += panel;
            }
            begin += block_depth;
        } while (begin < depth);
    }
}

void sum_terms(Real* to, const Real* from, const Index* terms, std::span<const Index> ends, Index channels,
               const Real* bias) {
    // NOLINTNEXTLINE(misc-redundant-expression): the tags differ on some targets
    const auto run = channels <= width_of<NarrowTag> ? sum_pixels<NarrowTag> : sum_pixels<Tag>;
    run(to, from, terms, ends, channels, bias);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(lanes)
FLUXNN_DISPATCH(target)
FLUXNN_DISPATCH(generated_vector_bytes)
FLUXNN_DISPATCH(panel_width)
FLUXNN_DISPATCH(sum_terms)
FLUXNN_DISPATCH(sum_shifts)
FLUXNN_DISPATCH(multiply)
