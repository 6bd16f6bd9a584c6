// Scatter without atomics, so that it repeats: the indices are sorted, and each run of equal ones is combined in order.
#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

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

/// The values of a run, as a scatter's op combines them.
template <class T>
class RunTotal {
public:
    __device__ RunTotal(BinaryOp op, T first) : op_(op), value_(first) {}

    __device__ void take(T x) {
        if (is_sum()) {
            others_.add(x);
        } else {
            value_ = combined(op_, value_, x);
        }
    }
    __device__ T value() const { return is_sum() ? value_ + others_.total() : value_; }

private:
    __device__ bool is_sum() const { return std::is_floating_point_v<T> && op_ == BinaryOp::add; }

    BinaryOp op_;
    T value_;
    Sum<T> others_;
};

/// The sorted lines are cut into pieces, so that no thread is left a long run, such as a padding token makes. The first
/// launch has an item for each piece, and combines its head: the rest of a run that began before it. The second has an
/// item for each value, and those at which a run starts take in the rest of their piece and then the heads.
template <class T>
struct CombineRuns {
    enum : std::uint8_t { in_values = 1, in_indices, in_order, in_heads, in_results, position };
    using Place = Offsets<position + 1>;

    GridLoop<position + 1> places;
    Place steps;
    const T* values;
    const Index* indices;
    const Index* order;
    T* heads;
    T* results;  ///< null in the first launch
    Index length;
    Index targets;
    int piece_bits;
    BinaryOp op;
    Fault* fault;

    __device__ Index offset(const Place& at, int operand, Index i) const { return at[operand] + i * steps[operand]; }
    __device__ Index source(const Place& at, Index rank) const { return order[offset(at, in_order, rank)]; }
    __device__ T value(const Place& at, Index rank) const { return values[offset(at, in_values, source(at, rank))]; }
    __device__ Index target(const Place& at, Index rank) const {
        return indices[offset(at, in_indices, source(at, rank))];
    }
    __device__ bool goes_to(const Place& at, Index rank, Index own) const {
        return rank >= 0 && rank < length && target(at, rank) == own;
    }

    /// Of the numbers from `first` to before `end`, the first whose rank, after this shift, is past the run. The loads
    /// of the run's values then need not wait for each other.
    __device__ Index end_of_run(const Place& at, Index own, Index first, Index end, int shift) const {
        const auto is_in_run = [&](Index number) { return goes_to(at, number << shift, own); };
        return first < end && is_in_run(first) ? first_not(first + 1, end, is_in_run) : first;
    }

    __device__ RunTotal<T> rest_of_piece(const Place& at, Index rank, Index own) const {
        RunTotal<T> total(op, value(at, rank));
        const Index end = end_of_run(at, own, rank + 1, ((rank >> piece_bits) + 1) << piece_bits, 0);
#pragma unroll 8
        for (Index next = rank + 1; next < end; ++next) {
            total.take(value(at, next));
        }
        return total;
    }

    __device__ void operator()(Index item) const {
        const Place at = places.offsets(item);
        const Index rank = results == nullptr ? at[position] << piece_bits : at[position];
        const Index own = target(at, rank);
        const bool starts_a_run = !goes_to(at, rank - 1, own);
        if (results == nullptr && !starts_a_run) {
            heads[offset(at, in_heads, at[position])] = rest_of_piece(at, rank, own).value();
        }
        if (results == nullptr || !starts_a_run) {
            return;
        }
        if (own < 0 || own >= targets) {
            raise_fault(fault, Fault::bad_index, own, targets);
            return;
        }
        RunTotal<T> total = rest_of_piece(at, rank, own);
        const Index next = (rank >> piece_bits) + 1;
        const Index end = end_of_run(at, own, next, (length >> piece_bits) + 1, piece_bits);
#pragma unroll 4
        for (Index piece = next; piece < end; ++piece) {
            total.take(heads[offset(at, in_heads, piece)]);
        }
        T& result = results[offset(at, in_results, own)];
        result = combined(op, result, total.value());
    }
};

template <class T>
void scatter_as(BinaryOp op, Index axis, const OpCall& call, Fault* fault) {
    const Tensor& results = call.outputs[0];
    const Tensor& values = call.inputs[0];
    const Index length = values.shape()[axis];
    const Shape shape = with_length(call.inputs[1].shape(), axis, length);
    const Tensor index = strided_view(call.inputs[1], shape, broadcast_strides(call.inputs[1], shape));
    const Tensor order = order_of_indices(index, axis, results.shape()[axis]);

    // Pieces as long as the root of the length make both serial loops short.
    const int piece_bits = std::max(5, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length))) / 2);
    const Index piece = Index{1} << piece_bits;
    const Index pieces = ceil_div(length, piece);
    const Tensor heads =
        empty(with_length(values.shape(), axis, pieces), values.dtype(), values.device(), values.layout());
    const auto run_over = [&](const Tensor& leader, T* to, Index cost) {
        launch(values.device(), leader.size(), cost,
               CombineRuns<T>{GridLoop(places_of(axis, leader, values, index, order, heads, results)),
                              {0, values.strides()[axis], index.strides()[axis], order.strides()[axis],
                               heads.strides()[axis], results.strides()[axis], 0},
                              elements<T>(values),
                              elements<Index>(index),
                              elements<Index>(order),
                              elements<T>(heads),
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
