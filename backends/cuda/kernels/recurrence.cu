// A recurrent cell's steps. Each is a product and one kernel for the gates. If the weight is small enough to stay in
// L1, a thread block takes each sample through all its steps instead, in one launch.
#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {
namespace {

template <class T>
FLUXNN_SHARED T sigmoid(T x) {
    return apply<UnaryOp::sigmoid>(x);
}
template <class T>
FLUXNN_SHARED T relu(T x) {
    return apply<UnaryOp::relu>(x);
}
template <class T>
FLUXNN_SHARED T like(T /*other*/, int value) {
    return T(value);
}
using std::tanh;

#include <fluxnn/internal/cell_gates-inl.hpp>

/// What both directions share. A turn counts the steps in the order of the forward pass.
struct Sequences {
    Sequences(const op::Recur& how, const OpCall& call, const Tensor& given_lengths)
        : cell(how.cell),
          reverse(how.reverse),
          samples(call.inputs[op::Recur::inputs].shape()[0]),
          steps(call.inputs[op::Recur::inputs].shape()[1]),
          gates(call.inputs[op::Recur::weight].shape()[0]),
          width(call.inputs[op::Recur::weight].shape()[1]),
          saved_width(saved_gates(cell) * width),
          lengths(elements<Index>(given_lengths)) {}

    FLUXNN_SHARED Index time_of(Index turn) const { return reverse ? steps - 1 - turn : turn; }
    FLUXNN_SHARED Index row_of(Index sample, Index turn) const { return sample * steps + time_of(turn); }
    FLUXNN_SHARED bool has_ended(Index sample, Index turn) const {
        return lengths != nullptr && time_of(turn) >= lengths[sample];
    }
    bool suit_blocks() const { return gates <= threads_per_block && gates * width <= 16384; }

    CellKind cell;
    bool reverse;
    Index samples;
    Index steps;
    Index gates;  ///< values in all of a step's gates
    Index width;
    Index saved_width;
    const Index* lengths;
};

/// One unit's value in each gate of a row, which may be null.
template <class T>
class Gates {
public:
    FLUXNN_SHARED Gates(T* rows, Index start, Index width)
        : first_(rows != nullptr ? rows + start : nullptr), width_(width) {}

    FLUXNN_SHARED T operator[](int gate) const { return first_ != nullptr ? first_[gate * width_] : T(0); }

    template <class... Values>
    FLUXNN_SHARED void put(Values... values) const {
        Index gate = 0;
        if (first_ != nullptr) {
            ((first_[width_ * gate++] = values), ...);
        }
    }

private:
    T* first_;
    Index width_;
};

template <class T>
struct BiasedGates {
    Gates<T> products;
    Gates<T> bias;

    FLUXNN_SHARED T operator[](int gate) const { return products[gate] + bias[gate]; }
};

template <class T>
struct Forward : Sequences {
    T* inputs;
    T* bias;
    T* first_hidden;
    T* first_memory;
    T* outputs;
    T* hidden;
    T* memory;
    T* saved;
    T* previous;
    T* products;  ///< of the state and the weight

    /// The rows that are multiplied by the weight before a stage. Here the stages are the turns.
    FLUXNN_SHARED const T* factors(Index sample, Index turn) const {
        return (turn == 0 ? first_hidden : hidden) + sample * width;
    }

    FLUXNN_SHARED void step(Index sample, Index unit, Index turn) const {
        const Index row = row_of(sample, turn);
        const Index own = sample * width + unit;
        T h = factors(sample, turn)[unit];
        T c = Gates<T>(turn == 0 ? first_memory : memory, own, 0)[0];
        Gates<T>(previous, row * width + unit, 0).put(h);
        const bool goes_on = !has_ended(sample, turn);
        if (goes_on) {
            const BiasedGates<T> recurrent{{products, sample * gates + unit, width}, {bias, unit, width}};
            cell_forward(cell, Gates<T>(inputs, row * gates + unit, width), recurrent,
                         Gates<T>(saved, row * saved_width + unit, width), h, c);
        }
        outputs[row * width + unit] = goes_on ? h : T(0);
        hidden[own] = h;
        Gates<T>(memory, own, 0).put(c);
    }
};

/// Its stages are the turns from last to first, and one more that only adds the last product to `d_hidden`.
template <class T>
struct Backward : Sequences {
    T* d_outputs;
    T* d_last_hidden;
    T* d_last_memory;
    T* saved;
    T* previous;
    T* d_inputs;
    T* d_recurrent;  ///< `d_inputs`, but for a GRU
    T* d_hidden;     ///< between stages, the part that does not pass through the weight
    T* d_memory;
    T* products;

    FLUXNN_SHARED const T* factors(Index sample, Index stage) const {
        return stage == 0 ? nullptr : d_recurrent + row_of(sample, steps - stage) * gates;
    }

    FLUXNN_SHARED void step(Index sample, Index unit, Index stage) const {
        const Index own = sample * width + unit;
        T dh = stage == 0 ? Gates<T>(d_last_hidden, own, 0)[0] : d_hidden[own] + products[own];
        T dc = Gates<T>(stage == 0 ? d_last_memory : d_memory, own, 0)[0];
        if (const Index turn = steps - 1 - stage; turn >= 0 && has_ended(sample, turn)) {
            for (Index at = row_of(sample, turn) * gates + unit, end = at + gates; at < end; at += width) {
                d_inputs[at] = d_recurrent[at] = 0;
            }
        } else if (turn >= 0) {
            const Index row = row_of(sample, turn);
            dh += d_outputs[row * width + unit];
            cell_backward(cell, Gates<T>(saved, row * saved_width + unit, width),
                          Gates<T>(previous, row * width + unit, 0), Gates<T>(d_inputs, row * gates + unit, width),
                          Gates<T>(d_recurrent, row * gates + unit, width), dh, dc);
        }
        d_hidden[own] = dh;
        Gates<T>(d_memory, own, 0).put(dc);
    }
};

template <class Pass>
struct OneStage {
    Pass pass;
    Divisor width;
    Index stage;

    __device__ void operator()(Index sample) const {
        const Index unit = width.peel(sample);
        pass.step(sample, unit, stage);
    }
};

template <class T, class Pass>
struct AllStages {
    Pass pass;
    Index stages;
    const T* matrix;  ///< row-major (depth, columns)
    Index depth;
    Index columns;
    Lanes lanes;  ///< with a group for each column

    __device__ void operator()() const {
        const Index sample = blockIdx.x;
        const int column = lanes.group_of(threadIdx.x);
        const int lane = lanes.lane_of(threadIdx.x);
        for (Index stage = 0; stage < stages; ++stage) {
            const T* factors = pass.factors(sample, stage);
            T share = 0;
            for (int i = lane; factors != nullptr && column < columns && i < depth; i += lanes.count()) {
                share += factors[i] * matrix[i * columns + column];
            }
            if (const T total = add_up(lanes, share); lane == 0 && column < columns) {
                pass.products[sample * columns + column] = total;
            }
            __syncthreads();
            if (threadIdx.x < pass.width) {
                pass.step(sample, threadIdx.x, stage);
            }
            __syncthreads();
        }
    }
};

/// Before each stage, `products` becomes `factors(stage)` times `matrix`, unless those are none.
template <class T, class Pass>
void run_stages(const Pass& pass, Index stages, const Tensor& products, const Tensor& matrix,
                const std::function<Tensor(Index)>& factors) {
    const Device device = matrix.device();
    if (pass.suit_blocks()) {
        const Tensor rows = dense(matrix);
        const Index columns = matrix.shape()[1];
        const Lanes lanes(threads_per_block / std::bit_ceil(static_cast<unsigned>(columns)), Lanes::most_side_by_side);
        launch_blocks(device, pass.samples,
                      AllStages<T, Pass>{pass, stages, elements<T>(rows), matrix.shape()[0], columns, lanes});
        return;
    }
    for (Index stage = 0; stage < stages; ++stage) {
        if (const Tensor left = factors(stage); !left.is_none()) {
            run_general(op::Matmul{}, products, {left, matrix});
        }
        launch(device, pass.samples * pass.width, 1, OneStage<Pass>{pass, Divisor(pass.width), stage});
    }
}

}  // namespace

void run_op(const op::Recur& how, const OpCall& call) {
    const Operands& in = call.inputs;
    const Operands& out = call.outputs;
    const Sequences sequences(how, call, in[op::Recur::lengths]);
    const Tensor hidden =
        out[op::Recur::last_hidden].is_none() ? empty_like(in[op::Recur::hidden]) : out[op::Recur::last_hidden];
    const Tensor memory = out[op::Recur::last_memory].is_none() && !in[op::Recur::memory].is_none()
                              ? empty_like(in[op::Recur::memory])
                              : out[op::Recur::last_memory];
    const Tensor products = empty({sequences.samples, sequences.gates}, hidden.dtype(), hidden.device());
    with_floating_type(hidden.dtype(), [&]<class T>(T) {
        const auto at = elements<T>;
        const Forward<T> pass{sequences,
                              at(in[op::Recur::inputs]),
                              at(in[op::Recur::bias]),
                              at(in[op::Recur::hidden]),
                              at(in[op::Recur::memory]),
                              at(out[op::Recur::outputs]),
                              at(hidden),
                              at(memory),
                              at(out[op::Recur::saved]),
                              at(out[op::Recur::states_before]),
                              at(products)};
        run_stages<T>(pass, pass.steps, products, transposed_view(in[op::Recur::weight]),
                      [&](Index turn) { return turn == 0 ? in[op::Recur::hidden] : hidden; });
    });
}

void run_op(const op::RecurGradient& how, const OpCall& call) {
    const Operands& in = call.inputs;
    const Operands& out = call.outputs;
    const Sequences sequences(how.forward, call, in[op::RecurGradient::lengths]);
    const Tensor& d_recurrent = out[op::RecurGradient::d_recurrent].is_none() ? out[op::RecurGradient::d_inputs]
                                                                              : out[op::RecurGradient::d_recurrent];
    const Tensor products = empty_like(out[op::RecurGradient::d_first_hidden]);
    const auto factors = [&](Index stage) {
        const Index gates = sequences.gates;
        return stage == 0 ? Tensor()
                          : strided_view(d_recurrent, {sequences.samples, gates}, {sequences.steps * gates, 1},
                                         sequences.time_of(sequences.steps - stage) * gates);
    };
    with_floating_type(products.dtype(), [&]<class T>(T) {
        const auto at = elements<T>;
        const Backward<T> pass{sequences,
                               at(in[op::RecurGradient::d_outputs]),
                               at(in[op::RecurGradient::d_hidden]),
                               at(in[op::RecurGradient::d_memory]),
                               at(in[op::RecurGradient::saved]),
                               at(in[op::RecurGradient::states_before]),
                               at(out[op::RecurGradient::d_inputs]),
                               at(d_recurrent),
                               at(out[op::RecurGradient::d_first_hidden]),
                               at(out[op::RecurGradient::d_first_memory]),
                               at(products)};
        run_stages<T>(pass, pass.steps + 1, products, in[op::RecurGradient::weight], factors);
    });
}

}  // namespace fluxnn::detail::cuda
