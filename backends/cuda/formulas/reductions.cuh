// The reductions of generated kernels. A thread takes in its own elements, a block folds its threads' results, and the
// last of a tile's blocks to end merges those of all. The order of all that follows from the shape alone.
#pragma once

#include "cuda/formulas/operands.cuh"

namespace fluxnn::detail::cuda {

/// In place of `Sum`, where a thread adds only a few values.
template <class T>
class ShortSum {
public:
    __device__ void add(T x) { total_ += x; }
    __device__ T total() const { return total_; }

private:
    T total_ = 0;
};

// Each of these can `take` elements and `merge` the Results of others. `own` gives its Result, and `folded` that of all
// its group's lanes.

template <class T, template <class> class Adder>
class Total {
public:
    using Result = T;

    __device__ void take(T x) { sum_.add(x); }
    __device__ void merge(T other) { take(other); }
    __device__ T own() const { return sum_.total(); }
    __device__ T folded(Lanes lanes) const { return add_up(lanes, own()); }

private:
    Adder<T> sum_;
};

template <class T, BinaryOp op>
class Extreme {
public:
    using Result = T;

    __device__ void take(T x) { best_ = apply<op>(best_, x); }
    __device__ void merge(T other) { take(other); }
    __device__ T own() const { return best_; }
    __device__ T folded(Lanes lanes) const {
        return fold(lanes, best_, [](T a, T b) { return apply<op>(a, b); });
    }

private:
    T best_ = op == BinaryOp::maximum ? -infinity<T>() : infinity<T>();
};

template <class T, template <class> class>
using Largest = Extreme<T, BinaryOp::maximum>;
template <class T, template <class> class>
using Smallest = Extreme<T, BinaryOp::minimum>;

/// Some values, as the sums of their distances from a pivot and of those distances' squares. A pivot near the values
/// keeps the digits of their variance.
template <class T>
struct alignas(pack_bytes) Spread {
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
template <class T, template <class> class Adder>
class Moments {
public:
    using Result = Spread<T>;

    __device__ void take(T x) {
        const T distance = x - pivot(x);
        add(1, distance, distance * distance);
    }

    __device__ void merge(const Result& other) {
        const Result moved = other.around(pivot(other.pivot));
        add(moved.count, moved.distances, moved.squares);
    }

    __device__ Result own() const { return {pivot_, count_, distances_.total(), squares_.total()}; }

    __device__ Result folded(Lanes lanes) const {
        constexpr T small = 0x1p-40;  // so that the sum of large values does not overflow
        const Result mine = own();
        const auto join = [](const Pack<T, 3>& a, const Pack<T, 3>& b) {
            return Pack<T, 3>{a[0] + b[0], a[1] + b[1], a[2] > b[2] ? a[2] : b[2]};
        };
        const Pack<T, 3> all = fold(lanes,
                                    Pack<T, 3>{count_, pivot_ * (count_ * small) + mine.distances * small,
                                               count_ > 0 ? pivot_ : -infinity<T>()},
                                    join);
        // Equal values keep their own pivot. If they are huge, the square of their mean's rounding error is not finite.
        const T mean = all[1] / (all[0] * small);
        const T near = (sizeof(T) == sizeof(float) ? T(0x1p-20) : T(0x1p-49)) * apply<UnaryOp::abs>(mean);
        const Result moved = mine.around(apply<UnaryOp::abs>(all[2] - mean) <= near ? all[2] : mean);
        const auto sums = add_up(lanes, Pack<T, 2>{moved.distances, moved.squares});
        return {moved.pivot, all[0], sums[0], sums[1]};
    }

private:
    __device__ T pivot(T if_first) { return pivot_ = count_ == 0 ? if_first : pivot_; }

    __device__ void add(T count, T distances, T squares) {
        count_ += count;
        distances_.add(distances);
        squares_.add(squares);
    }

    T pivot_ = 0;
    T count_ = 0;
    Adder<T> distances_;
    Adder<T> squares_;
};

/// A reduction for each place in a pack, and what they have come to.
template <class Reduction, int size>
struct Tally {
    Pack<Reduction, size> places;
    typename Reduction::Result result;
};

/// One thread's share of a formula with reductions.
template <class I, int size, Packing packing>
class Share {
public:
    __device__ Share(const Division& division, unsigned block)
        : division_(division),
          lane_(division.lanes.lane_of(threadIdx.x)),
          tile_(static_cast<int>(block)),
          part_(division.parts.peel(tile_)) {
        outer_ = static_cast<I>(tile_) * division.lanes.groups() + division.lanes.group_of(threadIdx.x);
        exists_ = outer_ < static_cast<I>(division.groups);
        column_ = packing == Packing::along ? 0 : division.packs.peel(outer_) * size;
    }

    /// Calls `compute(first, load(first))` on each pack. It loads `ahead` packs together, which the compiler would not
    /// dare, since a result may lie over an input.
    template <int ahead, class Load, class Compute>
    __device__ void take_packs(const Load& load, const Compute& compute) const {
        const I row_step = packing == Packing::along ? size : inner();  // in elements, from one pack to the next
        const I length = static_cast<I>(division_.length);
        const I step = parts() * division_.lanes.count() * row_step;
        const I start = outer_ * length * inner() + column_;
        const I end = exists_ ? length * inner() : 0;
#pragma unroll 1
        for (I at = (part_ * division_.lanes.count() + lane_) * row_step; at < end; at += ahead * step) {
            Pack<decltype(load(at)), ahead> inputs;
#pragma unroll
            for (int i = 0; i < ahead; ++i) {
                if (i == 0 || at + i * step < end) {
                    inputs[i] = load(start + at + i * step);
                }
            }
#pragma unroll
            for (int i = 0; i < ahead; ++i) {
                if (i == 0 || at + i * step < end) {
                    compute(start + at + i * step, inputs[i]);
                }
            }
        }
    }

    /// Whether this block has its tile's results. If so, it calls `write(element)` on each, while that is in the
    /// tallies.
    template <class Write, class... Reductions>
    __device__ bool finish(const Write& write, Tally<Reductions, size>&... tallies) const {
        if constexpr (packing == Packing::across_alone) {
#pragma unroll
            for (int i = 0; i < size && exists_; ++i) {
                ((tallies.result = tallies.places[i].own()), ...);
                write(outer_ * inner() + column_ + i);
            }
            return true;
        }
        (leave_one_place(tallies.places), ...);
        // Across the length, each of a pack's columns has become a group, with its share of the lanes.
        constexpr int columns = packing == Packing::along ? 1 : size;
        const Lanes lanes = division_.lanes.split(columns);
        const int lane = lanes.lane_of(threadIdx.x);
        for (bool is_whole = parts() == 1;; is_whole = true) {
            ((tallies.result = tallies.places[0].folded(lanes)), ...);
            if (is_whole) {
                break;
            }
            if (lane == 0) {
                int which = 0;
                ((partials<Reductions>(lanes, which++, sizeof...(tallies))[part_] = tallies.result), ...);
            }
            if (!is_last(division_.tickets + tile_, parts())) {
                return false;
            }
            ((tallies.places[0] = Reductions()), ...);
#pragma unroll 4
            for (int other = lane; other < parts(); other += lanes.count()) {
                int which = 0;
                (tallies.places[0].merge(partials<Reductions>(lanes, which++, sizeof...(tallies))[other]), ...);
            }
        }
        if (exists_ && lane == 0) {
            write(outer_ * inner() + column_ + lane_ % columns);
        }
        return true;
    }

private:
    __device__ int parts() const { return static_cast<int>(division_.parts.value()); }
    __device__ I inner() const { return packing == Packing::along ? 1 : static_cast<I>(division_.inner); }

    /// Halves a thread's places until it has one. Across the length, two lanes swap halves, so that lane i ends with
    /// column i of its pack. Folding one value takes far fewer instructions than folding a pack.
    template <class Reduction>
    __device__ void leave_one_place(Pack<Reduction, size>& places) const {
#pragma unroll
        for (int half = size / 2; half > 0; half /= 2) {
#pragma unroll
            for (int i = 0; i < half; ++i) {
                if (packing == Packing::along) {
                    places[i].merge(places[i + half].own());
                } else {
                    const bool keeps_upper = (lane_ & half) != 0;
                    const auto given = keeps_upper ? places[i].own() : places[i + half].own();
                    places[i] = keeps_upper ? Reduction(places[i + half]) : Reduction(places[i]);
                    places[i].merge(exchanged(given, half << division_.lanes.low()));
                }
            }
        }
    }

    /// Those of this thread's group, with one for each part.
    template <class Reduction>
    __device__ typename Reduction::Result* partials(Lanes lanes, int which, int reductions) const {
        static_assert(sizeof(typename Reduction::Result) <= partial_bytes);
        const int list = (tile_ * reductions + which) * lanes.groups() + lanes.group_of(threadIdx.x);
        return reinterpret_cast<typename Reduction::Result*>(static_cast<char*>(division_.partials) +
                                                             list * parts() * partial_bytes);
    }

    const Division& division_;
    int lane_;
    int tile_;
    int part_;
    bool exists_;
    I outer_;
    I column_;
};

}  // namespace fluxnn::detail::cuda
