// The reductions of generated kernels. A thread takes in its own elements, a block folds its threads' results, and the
// last of a tile's blocks to end merges those of all. The order of all that follows from the shape alone.
#pragma once

#include "cuda/formulas/operands.cuh"

namespace fluxnn::detail::cuda {

// Each of these reduces several columns side by side. It `take`s elements, and its `folded` gives a Result, which
// another can `merge`.

template <class T, int columns>
class Total {
public:
    using Result = Pack<T, columns>;

    __device__ void take(int column, T x) { sums_[column].add(x); }
    __device__ void merge(int column, const Result& other) { take(column, other[column]); }
    __device__ Result folded(Lanes lanes) const {
        return add_up(lanes, Result::of([&](int i) { return sums_[i].total(); }));
    }

private:
    Pack<Sum<T>, columns> sums_;
};

template <class T, int columns, BinaryOp op>
class Extreme {
public:
    using Result = Pack<T, columns>;

    __device__ void take(int column, T x) { best_[column] = apply<op>(best_[column], x); }
    __device__ void merge(int column, const Result& other) { take(column, other[column]); }
    __device__ Result folded(Lanes lanes) const {
        return fold(lanes, best_, [](const Result& a, const Result& b) {
            return Result::of([&](int i) { return apply<op>(a[i], b[i]); });
        });
    }

private:
    Result best_ = Result::of([](int /*i*/) { return op == BinaryOp::maximum ? -infinity<T>() : infinity<T>(); });
};

template <class T, int columns>
using Largest = Extreme<T, columns, BinaryOp::maximum>;
template <class T, int columns>
using Smallest = Extreme<T, columns, BinaryOp::minimum>;

/// Some values, as the sums of their distances from a pivot and of those distances' squares. A pivot near the values
/// keeps the digits of their variance.
template <class T>
struct Spread {
    T pivot;
    T count;
    T distances;
    T squares;

    __device__ Spread around(T other_pivot) const {
        const T shift = pivot - other_pivot;
        const T moved = distances + count * shift;
        return {other_pivot, count, moved, squares + shift * (distances + moved)};
    }
    __device__ T mean() const { return pivot + distances / count; }
    __device__ T variance() const { return apply<UnaryOp::relu>(squares - distances / count * distances) / count; }
};

/// A thread's pivot is its first value, and a block's is its mean.
template <class T, int columns>
class Moments {
public:
    using Result = Pack<Spread<T>, columns>;

    __device__ void take(int column, T x) {
        const T distance = x - pivot(column, x);
        add(column, 1, distance, distance * distance);
    }

    __device__ void merge(int column, const Result& other) {
        const Spread<T> moved = other[column].around(pivot(column, other[column].pivot));
        add(column, moved.count, moved.distances, moved.squares);
    }

    __device__ Result folded(Lanes lanes) const {
        const Result own = Result::of([&](int i) {
            return Spread<T>{pivots_[i], counts_[i], distances_[i].total(), squares_[i].total()};
        });
        const T count = add_up(lanes, counts_[0]);
        const T share = 1 / count;
        const Values means = add_up(
            lanes, Values::of([&](int i) { return own[i].pivot * (own[i].count * share) + own[i].distances * share; }));
        const auto sums = add_up(lanes, Pack<Pack<T, 2>, columns>::of([&](int i) {
                                     const Spread<T> moved = own[i].around(means[i]);
                                     return Pack<T, 2>{moved.distances, moved.squares};
                                 }));
        return Result::of([&](int i) { return Spread<T>{means[i], count, sums[i][0], sums[i][1]}; });
    }

private:
    using Values = Pack<T, columns>;

    __device__ T pivot(int column, T if_first) {
        return pivots_[column] = counts_[column] == 0 ? if_first : pivots_[column];
    }

    __device__ void add(int column, T count, T distances, T squares) {
        counts_[column] += count;
        distances_[column].add(distances);
        squares_[column].add(squares);
    }

    Values pivots_{};
    Values counts_{};
    Pack<Sum<T>, columns> distances_;
    Pack<Sum<T>, columns> squares_;
};

/// A reduction, and what it has come to.
template <class Reduction>
struct Tally {
    Reduction running;
    typename Reduction::Result result;
};

/// One thread's share of a formula with reductions. Its packs lie `along_length`, or else across it.
template <class I, int size, bool along_length>
class Share {
public:
    static constexpr int columns = along_length ? 1 : size;

    __device__ Share(const Division& division, unsigned block)
        : division_(division),
          lanes_(division.lanes),
          lane_(lanes_.lane_of(threadIdx.x)),
          group_(lanes_.group_of(threadIdx.x)),
          tile_(static_cast<int>(block)),
          part_(division.parts.peel(tile_)) {
        outer_ = static_cast<I>(tile_) * lanes_.groups() + group_;
        exists_ = outer_ < static_cast<I>(division.groups);
        column_ = along_length ? 0 : division.packs.peel(outer_) * size;
    }

    /// Calls `compute(first, load(first))` on each pack. It loads `ahead` packs together, which the compiler would not
    /// dare, since a result may lie over an input.
    template <int ahead, class Load, class Compute>
    __device__ void take_packs(const Load& load, const Compute& compute) const {
        constexpr I rows = along_length ? size : 1;  // in a pack
        const I end = exists_ ? static_cast<I>(division_.length) : 0;
        const I step = parts() * lanes_.count() * rows;
        const auto element = [&](I row) { return (outer_ * end + row) * inner() + column_; };
#pragma unroll 1
        for (I row = (part_ * lanes_.count() + lane_) * rows; row < end; row += ahead * step) {
            Pack<decltype(load(row)), ahead> inputs;
#pragma unroll
            for (int i = 0; i < ahead; ++i) {
                if (row + i * step < end) {
                    inputs[i] = load(element(row + i * step));
                }
            }
#pragma unroll
            for (int i = 0; i < ahead; ++i) {
                if (row + i * step < end) {
                    compute(element(row + i * step), inputs[i]);
                }
            }
        }
    }

    /// Whether this block has its tile's results. If so, they are in the tallies.
    template <class... Reductions>
    __device__ bool finish(Tally<Reductions>&... tallies) const {
        for (bool is_whole = parts() == 1;; is_whole = true) {
            ((tallies.result = tallies.running.folded(lanes_)), ...);
            if (is_whole) {
                return true;
            }
            if (lane_ == 0) {
                int which = 0;
                ((partial<Reductions>(which++, sizeof...(tallies), part_) = tallies.result), ...);
            }
            if (!is_last(division_.tickets + tile_, parts())) {
                return false;
            }
            ((tallies.running = Reductions()), ...);
#pragma unroll 2
            for (int other = lane_; other < parts(); other += lanes_.count()) {
                int which = 0;
                (merge(tallies.running, partial<Reductions>(which++, sizeof...(tallies), other)), ...);
            }
        }
    }

    /// Calls `write(element, column)` on each of a group's results, in one of its threads.
    template <class Write>
    __device__ void deliver(const Write& write) const {
        if (exists_ && lane_ == 0) {
#pragma unroll
            for (int i = 0; i < columns; ++i) {
                write(outer_ * inner() + column_ + i, i);
            }
        }
    }

private:
    __device__ int parts() const { return static_cast<int>(division_.parts.value()); }
    __device__ I inner() const { return along_length ? 1 : static_cast<I>(division_.inner); }

    template <class Reduction>
    __device__ typename Reduction::Result& partial(int which, int reductions, int part) const {
        static_assert(sizeof(typename Reduction::Result) <= partial_bytes);
        const int room = parts() * lanes_.groups();
        char* of_tile = static_cast<char*>(division_.partials) + (tile_ * reductions + which) * room * partial_bytes;
        return reinterpret_cast<typename Reduction::Result*>(of_tile)[part * lanes_.groups() + group_];
    }

    template <class Reduction>
    __device__ static void merge(Reduction& running, const typename Reduction::Result other) {
#pragma unroll
        for (int i = 0; i < columns; ++i) {
            running.merge(i, other);
        }
    }

    const Division& division_;
    Lanes lanes_;
    int lane_;
    int group_;
    int tile_;
    int part_;
    bool exists_;
    I outer_;
    I column_;
};

}  // namespace fluxnn::detail::cuda
