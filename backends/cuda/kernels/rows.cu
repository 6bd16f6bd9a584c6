// Softmax, cross-entropy and argmax, with a group of lanes for each row.
#include "cuda/kernels/packs.cuh"
#include "cuda/stream.hpp"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// One thread's share of a row. Packs of more than one value lie along memory.
template <std::size_t N>
struct Row {
    Offsets<N> starts;
    int first;
    int end;  ///< 0 for a group that has no row
    int step;
    bool leads;  ///< it is the one thread that writes what the group has found

    /// Calls `body(i)` with the start of each pack.
    template <class Body>
    __device__ void for_each_pack(const Body& body) const {
#pragma unroll 2
        for (int i = first; i < end; i += step) {
            body(i);
        }
    }
};

/// Rows along one axis of N operands.
template <std::size_t N>
struct Rows {
    /// The lanes suit the first operand, whose elements are `step` apart.
    Rows(const StridedLoop<N>& starts, Index row_length, Index step, int pack_size)
        : loop(starts), length(static_cast<int>(row_length)) {
        // More turns for each thread mean fewer to fold, once there are enough threads.
        const Index turns = std::clamp<Index>(starts.count * row_length / pack_size / 65536, 1, 8);
        const Index side_by_side = step == 1 ? 1 : std::min<Index>(starts.count, Lanes::most_side_by_side);
        lanes =
            Lanes(std::min(ceil_div(row_length / pack_size, turns), threads_per_block / side_by_side), side_by_side);
    }

    Index blocks() const { return ceil_div(loop.count(), lanes.groups()); }

    __device__ Row<N> own(int pack_size) const { return own(pack_size, blockIdx.x); }

    __device__ Row<N> own(int pack_size, Index block) const {
        const Index row = block * lanes.groups() + lanes.group_of(threadIdx.x);
        const bool exists = row < loop.count();
        const int lane = lanes.lane_of(threadIdx.x);
        return {loop.offsets(exists ? row : 0), lane * pack_size, exists ? length : 0, lanes.count() * pack_size,
                exists && lane == 0};
    }

    GridLoop<N> loop;
    int length;
    Lanes lanes;
};

/// One operand's rows.
template <class T, int size>
struct Packs {
    Packs(const Tensor& x, Index axis) : values(elements<T>(x)), step(step_along(x, axis)) {}

    __device__ Pack<T, size>& operator()(Index start, int i) const {
        return Pack<T, size>::at(values + start + (size == 1 ? i * step : i));
    }

    T* values;
    Index step;
};

/// The logits are the first operand of the rows.
template <class T, int size, std::size_t N>
__device__ Normaliser<T> normalise(Lanes lanes, const Row<N>& row, const Packs<T, size>& logits) {
    const auto for_each_logit = [&](const auto& visit) {
        row.for_each_pack([&](int i) {
            const Pack<T, size> pack = logits(row.starts[0], i);
#pragma unroll
            for (const T logit : pack.values) {
                visit(logit);
            }
        });
    };
    const auto larger = [](T a, T b) { return apply<BinaryOp::maximum>(a, b); };
    Normaliser<T> norm{-infinity<T>()};
    for_each_logit([&](T logit) { norm.largest = larger(norm.largest, logit); });
    norm.largest = fold(lanes, norm.largest, larger);
    T ones = 0;  // how many logits are the largest
    Sum<T> others;
    for_each_logit([&](T logit) {
        const T shifted = norm.shifted(logit);
        ones += shifted == 0 ? 1 : 0;
        others.add(shifted == 0 ? 0 : std::exp(shifted));
    });
    const Pack<T, 2> all = add_up(lanes, Pack<T, 2>{ones, others.total()});
    norm.excess = all[1] + (all[0] > 0 ? all[0] - 1 : 0);
    return norm;
}

template <class T, int size>
struct Softmax {
    Rows<2> rows;
    Packs<T, size> logits;
    Packs<T, size> results;
    bool logarithm;

    __device__ void operator()() const {
        const Row<2> row = rows.own(size);
        const Normaliser<T> norm = normalise(rows.lanes, row, logits);
        const T constant = logarithm ? norm.log_total() : 1 / (1 + norm.excess);
        row.for_each_pack([&](int i) {
            const Pack<T, size> pack = logits(row.starts[0], i);
            results(row.starts[1], i) =
                logarithm ? pack.of([&](int j) { return norm.shifted(pack[j]) - constant; })
                          : pack.of([&](int j) { return std::exp(norm.shifted(pack[j])) * constant; });
        });
    }
};

template <class T, int size>
struct CrossEntropy {
    Rows<4> rows;  ///< of the logits, the derivatives, the losses and the classes
    Packs<T, size> logits;
    Packs<T, size> derivatives;
    T* losses;
    const Index* classes;
    bool ignores;
    Index ignored;
    Fault* fault;

    __device__ void operator()() const {
        const Row<4> row = rows.own(size);
        const Index target = classes[row.starts[3]];
        const Normaliser<T> norm = normalise(rows.lanes, row, logits);
        const bool is_ignored = ignores && target == ignored;
        const bool counts = !is_ignored && target >= 0 && target < rows.length;
        if (row.leads) {
            losses[row.starts[2]] =
                counts ? norm.log_total() - norm.shifted(logits.values[row.starts[0] + target * logits.step]) : T(0);
            if (!counts && !is_ignored) {
                raise_fault(fault, Fault::bad_class, target, rows.length);
            }
        }
        if (derivatives.values == nullptr) {
            return;
        }
        const T share = 1 / (1 + norm.excess);
        row.for_each_pack([&](int i) {
            const Pack<T, size> pack = logits(row.starts[0], i);
            derivatives(row.starts[1], i) = pack.of([&](int j) {
                const T p = std::exp(norm.shifted(pack[j])) * share;
                return !counts ? T(0) : i + j == static_cast<int>(target) ? norm.less_one(p) : p;
            });
        });
    }
};

template <class T>
struct ArgExtreme {
    struct Best {
        T value;
        int place;  ///< -1 before the first
    };

    Rows<2> rows;
    Packs<T, 1> values;
    Index* places;
    bool largest;
    Divisor parts;  ///< the blocks that share a few long rows. The last of them to end compares their results
    Best* partials;
    unsigned* tickets;

    __device__ bool is_better(T a, T b) const { return is_nan(a) ? !is_nan(b) : largest ? a > b : a < b; }

    __device__ void operator()() const {
        const auto better = [&](const Best& a, const Best& b) {
            const bool second_wins = is_better(b.value, a.value) || (!is_better(a.value, b.value) && b.place < a.place);
            return a.place < 0 || (b.place >= 0 && second_wins) ? b : a;
        };
        int tile = blockIdx.x;
        const int part = parts.peel(tile);
        const auto part_count = static_cast<int>(parts.value());
        Row<2> row = rows.own(1, tile);
        const int lane = row.first;
        row.first += part * row.step;
        row.step *= part_count;
        Best best{0, -1};
        row.for_each_pack([&](int i) { best = better(best, Best{values(row.starts[0], i)[0], i}); });
        best = fold(rows.lanes, best, better);
        if (part_count > 1) {
            Best* of_row = partials + (tile * rows.lanes.groups() + rows.lanes.group_of(threadIdx.x)) * part_count;
            if (lane == 0) {
                of_row[part] = best;
            }
            if (!is_last(tickets + tile, part_count)) {
                return;
            }
            for (int other = lane; other < part_count; other += rows.lanes.count()) {
                best = better(best, of_row[other]);
            }
            best = fold(rows.lanes, best, better);
        }
        if (row.leads) {
            places[row.starts[1]] = best.place;
        }
    }
};

/// Calls `body(T(), size)` for the packs that the logits and their results allow.
template <class Body>
void with_packs(const Tensor& logits, const Tensor& results, Index axis, const Body& body) {
    with_floating_type(logits.dtype(), [&]<class T>(T zero) {
        PackRule(logits.shape()[axis]).on(logits, axis).on(results, axis).template with_size<T>([&](auto size) {
            body(zero, size);
        });
    });
}

}  // namespace

void run_op(const op::Softmax& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor& y = call.outputs[0];
    if (x.shape()[how.axis] > most_for_int) {
        return run_plain(how, call);
    }
    with_packs(x, y, how.axis, [&]<class T, class Size>(T, Size) {
        const Rows<2> rows(line_loop(how.axis, x, y), x.shape()[how.axis], x.strides()[how.axis], Size::value);
        launch_blocks(x.device(), rows.blocks(),
                      Softmax<T, Size::value>{rows, {x, how.axis}, {y, how.axis}, how.logarithm});
    });
}

void run_op(const op::CrossEntropy& how, const OpCall& call, Fault* fault) {
    const Tensor& logits = call.inputs[op::CrossEntropy::logits];
    const Tensor& derivatives = call.outputs[op::CrossEntropy::derivatives];
    if (logits.shape()[how.axis] > most_for_int) {
        return run_plain(how, call, fault);
    }
    with_packs(logits, derivatives, how.axis, [&]<class T, class Size>(T, Size) {
        const Rows<4> rows(class_lines(how, call), logits.shape()[how.axis], logits.strides()[how.axis], Size::value);
        launch_blocks(logits.device(), rows.blocks(),
                      CrossEntropy<T, Size::value>{rows,
                                                   {logits, how.axis},
                                                   {derivatives, how.axis},
                                                   elements<T>(call.outputs[op::CrossEntropy::loss]),
                                                   elements<Index>(call.inputs[op::CrossEntropy::classes]),
                                                   how.ignored.has_value(),
                                                   how.ignored.value_or(0),
                                                   fault});
    });
}

void run_op(const op::ArgExtreme& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    if (x.shape()[how.axis] > most_for_int) {
        return run_plain(how, call);
    }
    const Tensor places = with_kept_axes(call.outputs[0], x, AxisSet::of({how.axis}));
    const Rows<2> rows(line_loop(how.axis, x, places), x.shape()[how.axis], x.strides()[how.axis], 1);
    constexpr Index enough_blocks = 256;
    constexpr Index turns_worth_a_part = 16;
    const Index parts = std::max<Index>(
        std::min<Index>(enough_blocks / rows.blocks(), rows.length / rows.lanes.count() / turns_worth_a_part), 1);
    with_type(x.dtype(), [&]<class T>(T) {
        using Best = ArgExtreme<T>::Best;
        const Shape room{parts, rows.blocks(), rows.lanes.groups(), sizeof(Best)};
        const Tensor partials = parts > 1 ? empty(room, DType::uint8, x.device()) : Tensor();
        launch_blocks(x.device(), rows.blocks() * parts,
                      ArgExtreme<T>{rows,
                                    {x, how.axis},
                                    elements<Index>(places),
                                    how.largest,
                                    Divisor(parts),
                                    elements<Best>(partials),
                                    Stream::of(x.device()).tickets()});
    });
}

}  // namespace fluxnn::detail::cuda
