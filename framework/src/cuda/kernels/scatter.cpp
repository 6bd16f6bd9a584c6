// Scatter without atomics, so that it repeats: the indices are sorted, and a group of lanes combines each run of equal
// ones.
#include "cuda/kernels/rows.hpp"
#include "cuda/tuned_kernels.hpp"
#include "kernels/dispatch.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// A loop over the cells of `first` in its memory order, which gives the starts of their lines in all the operands and,
/// as the last offset, their positions along `axis`.
template <class... Others>
StridedLoop<sizeof...(Others) + 2> cells_of(Index axis, const Tensor& first, const Others&... others) {
    const Shape& shape = first.shape();
    std::array strides{first.strides(), broadcast_strides(others, shape)..., Ints::filled(shape.size(), 0)};
    std::for_each(strides.begin() + 1, strides.end(), [&](Ints& steps) { steps[axis] = 0; });
    strides.back()[axis] = 1;
    StridedLoop<sizeof...(Others) + 2> loop(shape, strides);
    for (auto& step : loop.steps) {
        step[0] -= step.back() * first.strides()[axis];
    }
    return loop;
}

/// Sorts short lines in one launch: each index counts those that go before it.
struct SortByCounting {
    Lines<3> cells;  ///< a line for each index: those of the indices and of the order, and its own position
    Offsets<2> steps;
    const Index* indices;
    Index* order;

    FLUXNN_KERNEL void operator()(const Team& team) const {
        const auto count_earlier = [&](int thread) {
            int earlier = 0;
            cells.for_each_cell(team, thread, [&](const Offsets<3>& at, Index i) {
                const Index own = indices[at[0] + at[2] * steps[0]];
                const Index other = indices[at[0] + i * steps[0]];
                earlier += other < own || (other == own && i < at[2]) ? 1 : 0;
            });
            return earlier;
        };
        add_up(team, cells.lanes, count_earlier, [&](int group, int earlier) {
            cells.with_line(team, group, [&](const Offsets<3>& at) { order[at[1] + earlier * steps[1]] = at[2]; });
        });
    }
};

Tensor sorted_order(const Tensor& index, Index axis) {
    constexpr Index most_comparisons = Index{1} << 25;
    Tensor order = empty(index.shape(), DType::int64, index.device());
    const Index length = index.shape()[axis];
    if (index.size() > most_comparisons / length) {
        backend_of(index).argsort(order, index, axis, false);
        return order;
    }
    Lines<3> cells(cells_of(axis, index, order), length, 1);
    cells.lanes = Lanes(ceil_div(length, 32), true);
    launch_teams(
        index.device(), cells.teams(),
        SortByCounting{
            cells, {index.strides()[axis], order.strides()[axis]}, elements<Index>(index), elements<Index>(order)});
    return order;
}

/// There is a group for each value, in sorted order. Only those work at which a run starts.
template <class T>
struct CombineRuns {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

    struct Part {
        Total total;
        bool exists;
    };

    Lines<5> cells;  ///< the lines of the values, the results, the indices and the order, and the position
    Offsets<4> steps;
    const T* values;
    T* results;
    const Index* indices;
    const Index* order;
    Index targets;
    BinaryOp op;
    Fault* fault;

    FLUXNN_KERNEL Total combined(Total a, Total b) const {
        return op == BinaryOp::add        ? apply<BinaryOp::add>(a, b)
               : op == BinaryOp::multiply ? apply<BinaryOp::multiply>(a, b)
               : op == BinaryOp::maximum  ? apply<BinaryOp::maximum>(a, b)
                                          : apply<BinaryOp::minimum>(a, b);
    }

    FLUXNN_KERNEL Index source(const Offsets<5>& at, Index rank) const { return order[at[3] + rank * steps[3]]; }
    FLUXNN_KERNEL Index target(const Offsets<5>& at, Index rank) const {
        return indices[at[2] + source(at, rank) * steps[2]];
    }

    /// Calls `body(at, index)` if a run starts at the group's value.
    template <class Body>
    FLUXNN_KERNEL void with_run(const Team& team, int group, const Body& body) const {
        cells.with_line(team, group, [&](const Offsets<5>& at) {
            if (const Index own = target(at, at[4]); at[4] == 0 || target(at, at[4] - 1) != own) {
                body(at, own);
            }
        });
    }

    FLUXNN_KERNEL Index end_of_run(const Offsets<5>& at, Index own) const {
        Index low = at[4] + 1;
        for (Index high = low < cells.length && target(at, low) == own ? cells.length : low; low < high;) {
            const Index middle = (low + high) / 2;
            target(at, middle) == own ? low = middle + 1 : high = middle;
        }
        return low;
    }

    FLUXNN_KERNEL void operator()(const Team& team) const {
        const Lanes lanes = cells.lanes;
        const auto join = [&](const Part& a, const Part& b) {
            return !b.exists ? a : !a.exists ? b : Part{combined(a.total, b.total), true};
        };
        const auto share = [&](int thread) {
            Part part{0, false};
            with_run(team, lanes.group_of(thread), [&](const Offsets<5>& at, Index own) {
                team.stride(at[4] + lanes.lane_of(thread), end_of_run(at, own), lanes.count(), [&](Index rank) {
                    part = join(part, {values[at[0] + source(at, rank) * steps[0]], true});
                });
            });
            return part;
        };
        team.fold(lanes, share, join, [&](int group, const Part& run) {
            with_run(team, group, [&](const Offsets<5>& at, Index own) {
                if (own >= 0 && own < targets) {
                    T& cell = results[at[1] + own * steps[1]];
                    cell = static_cast<T>(combined(cell, run.total));
                } else {
                    raise_fault(fault, Fault::bad_index, own, targets);
                }
            });
        });
    }
};

void scatter(BinaryOp op, Index axis, const OpCall& call, Fault* fault) {
    const Tensor& results = call.outputs[0];
    const Tensor& values = call.inputs[0];
    const Index length = values.shape()[axis];
    Shape shape = call.inputs[1].shape();
    shape[axis] = length;
    const Tensor index = strided_view(call.inputs[1], shape, broadcast_strides(call.inputs[1], shape));
    const Tensor order = sorted_order(index, axis);
    Lines<5> cells(cells_of(axis, values, results, index, order), length, 0);
    // Runs are this long on average, if every target is hit.
    cells.lanes = Lanes(std::min<Index>(ceil_div(length, 2 * results.shape()[axis]), 32), false);
    const Offsets<4> steps{values.strides()[axis], results.strides()[axis], index.strides()[axis],
                           order.strides()[axis]};
    with_type(results.dtype(), [&]<class T>(T) {
        launch_teams(results.device(), cells.teams(),
                     CombineRuns<T>{cells, steps, elements<T>(values), elements<T>(results), elements<Index>(index),
                                    elements<Index>(order), results.shape()[axis], op, fault});
    });
}

}  // namespace

void run_op(const op::ScatterAdd& how, const OpCall& call, Fault* fault) {
    scatter(BinaryOp::add, how.axis, call, fault);
}

}  // namespace fluxnn::detail::cuda
