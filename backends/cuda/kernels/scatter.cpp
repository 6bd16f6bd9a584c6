// Scatter without atomics, so that it repeats: the indices are sorted, and each run of equal ones is combined in order.
#include "cuda/kernels/rows.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// A loop over the elements of `leader`. Its offsets are those of the element, of the starts of its line along `axis`
/// in the `others`, and last its position on that line.
template <class... Others>
StridedLoop<sizeof...(Others) + 2> places_of(Index axis, const Tensor& leader, const Others&... others) {
    const Shape& shape = leader.shape();
    std::array strides{leader.strides(), broadcast_strides(others, shape)..., Ints::filled(shape.size(), 0)};
    std::for_each(strides.begin() + 1, strides.end(), [&](Ints& steps) { steps[axis] = 0; });
    strides.back()[axis] = 1;
    return {shape, strides};
}

/// Sorts short lines in one launch: each index counts those that go before it.
struct SortByCounting {
    Lines<4> places;  ///< each index, the starts of its lines of indices and of the order, and its position
    Offsets<2> steps;
    const Index* indices;
    Index* order;

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        const auto count_earlier = [&](int thread) {
            int earlier = 0;
            places.for_each_element(block, thread, [&](const Offsets<4>& at, Index i) {
                const Index own = indices[at[0]];
                const Index other = indices[at[1] + i * steps[0]];
                earlier += other < own || (other == own && i < at[3]) ? 1 : 0;
            });
            return earlier;
        };
        add_up(block, places.lanes, count_earlier, [&](int group, int earlier) {
            places.with_line(block, group, [&](const Offsets<4>& at) { order[at[2] + earlier * steps[1]] = at[3]; });
        });
    }
};

Tensor sorted_order(const Tensor& index, Index axis) {
    constexpr Index most_comparisons = Index{1} << 25;
    Tensor order = empty(index.shape(), DType::int64, index.device());
    const Index length = index.shape()[axis];
    if (index.size() > most_comparisons / length) {
        run_general(op::Argsort{axis, false}, order, index);
        return order;
    }
    Lines<4> places(places_of(axis, index, index, order), length, 1);
    places.lanes = Lanes(ceil_div(length, 32), true);
    launch_blocks(
        index.device(), places.blocks(),
        SortByCounting{
            places, {index.strides()[axis], order.strides()[axis]}, elements<Index>(index), elements<Index>(order)});
    return order;
}

/// The sorted lines are cut into pieces, so that no thread is left a long run, such as a padding token makes. The first
/// launch has an item for each piece, and combines its head: the rest of a run that began before it. The second has an
/// item for each value, and those at which a run starts take in the rest of their piece and then the heads.
template <class T>
struct CombineRuns {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    enum : std::uint8_t { in_values = 1, in_indices, in_order, in_heads, in_results, position };
    using Place = Offsets<position + 1>;

    GridLoop<position + 1> places;
    Place steps;
    const T* values;
    const Index* indices;
    const Index* order;
    Total* heads;
    T* results;  ///< null in the first launch
    Index length;
    Index targets;
    int piece_bits;
    BinaryOp op;
    Fault* fault;

    FLUXNN_KERNEL Index offset(const Place& at, int operand, Index i) const { return at[operand] + i * steps[operand]; }
    FLUXNN_KERNEL Index source(const Place& at, Index rank) const { return order[offset(at, in_order, rank)]; }
    FLUXNN_KERNEL Total value(const Place& at, Index rank) const {
        return values[offset(at, in_values, source(at, rank))];
    }
    FLUXNN_KERNEL Index target(const Place& at, Index rank) const {
        return indices[offset(at, in_indices, source(at, rank))];
    }
    FLUXNN_KERNEL bool goes_to(const Place& at, Index rank, Index own) const {
        return rank >= 0 && rank < length && target(at, rank) == own;
    }

    FLUXNN_KERNEL Total rest_of_piece(const Place& at, Index rank, Index own) const {
        Total total = value(at, rank);
        for (Index next = rank + 1; next >> piece_bits == rank >> piece_bits && goes_to(at, next, own); ++next) {
            total = combined(op, total, value(at, next));
        }
        return total;
    }

    FLUXNN_KERNEL void operator()(Index item) const {
        const Place at = places.offsets(item);
        const Index rank = results == nullptr ? at[position] << piece_bits : at[position];
        const Index own = target(at, rank);
        const bool starts_a_run = !goes_to(at, rank - 1, own);
        if (results == nullptr && !starts_a_run) {
            heads[offset(at, in_heads, at[position])] = rest_of_piece(at, rank, own);
        }
        if (results == nullptr || !starts_a_run) {
            return;
        }
        if (own < 0 || own >= targets) {
            raise_fault(fault, Fault::bad_index, own, targets);
            return;
        }
        Total total = rest_of_piece(at, rank, own);
        for (Index piece = (rank >> piece_bits) + 1; goes_to(at, piece << piece_bits, own); ++piece) {
            total = combined(op, total, heads[offset(at, in_heads, piece)]);
        }
        T& result = results[offset(at, in_results, own)];
        result = static_cast<T>(combined<Total>(op, result, total));
    }
};

template <class T>
void scatter_as(BinaryOp op, Index axis, const OpCall& call, Fault* fault) {
    const Tensor& results = call.outputs[0];
    const Tensor& values = call.inputs[0];
    const Index length = values.shape()[axis];
    Shape shape = call.inputs[1].shape();
    shape[axis] = length;
    const Tensor index = strided_view(call.inputs[1], shape, broadcast_strides(call.inputs[1], shape));
    const Tensor order = sorted_order(index, axis);

    // Pieces as long as the root of the length make both serial loops short.
    const int piece_bits = std::max(5, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length))) / 2);
    const Index piece = Index{1} << piece_bits;
    const Index pieces = ceil_div(length, piece);
    shape = values.shape();
    shape[axis] = pieces;
    const Tensor heads =
        empty(shape, std::is_floating_point_v<T> ? DType::float64 : values.dtype(), values.device(), values.layout());
    const auto run_over = [&](const Tensor& leader, T* to, Index cost) {
        launch(values.device(), leader.size(), cost,
               CombineRuns<T>{GridLoop(places_of(axis, leader, values, index, order, heads, results)),
                              {0, values.strides()[axis], index.strides()[axis], order.strides()[axis],
                               heads.strides()[axis], results.strides()[axis], 0},
                              elements<T>(values),
                              elements<Index>(index),
                              elements<Index>(order),
                              elements<typename CombineRuns<T>::Total>(heads),
                              to,
                              length,
                              results.shape()[axis],
                              piece_bits,
                              op,
                              fault});
    };
    if (pieces > 1) {
        run_over(heads, nullptr, piece);
    }
    run_over(values, elements<T>(results), std::min(length, piece + pieces));
}

}  // namespace

void run_op(const op::ScatterAdd& how, const OpCall& call, Fault* fault) {
    with_type(call.outputs[0].dtype(), [&]<class T>(T) { scatter_as<T>(BinaryOp::add, how.axis, call, fault); });
}

void run_op(const op::Scatter& how, const OpCall& call, Fault* fault) {
    run_general(how.start, call.outputs);
    with_type(call.outputs[0].dtype(), [&]<class T>(T) { scatter_as<T>(how.combine, how.axis, call, fault); });
}

}  // namespace fluxnn::detail::cuda
