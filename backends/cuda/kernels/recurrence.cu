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
        : reverse(how.reverse),
          samples(call.inputs[op::Recur::inputs].shape()[0]),
          steps(call.inputs[op::Recur::inputs].shape()[1]),
          gates(call.inputs[op::Recur::weight].shape()[0]),
          width(call.inputs[op::Recur::weight].shape()[1]),
          lengths(elements<Index>(given_lengths)) {}

    FLUXNN_SHARED Index time_of(Index turn) const { return reverse ? steps - 1 - turn : turn; }
    FLUXNN_SHARED Index row_of(Index sample, Index turn) const { return sample * steps + time_of(turn); }
    FLUXNN_SHARED bool has_ended(Index sample, Index turn) const {
        return lengths != nullptr && time_of(turn) >= lengths[sample];
    }
    bool suit_blocks() const { return gates <= threads_per_block && gates * width <= 16384; }

    bool reverse;
    Index samples;
    Index steps;
    Index gates;  ///< values in all of a step's gates
    Index width;
    const Index* lengths;
};

constexpr int gates_of(CellKind cell) { return cell == CellKind::lstm ? 4 : cell == CellKind::gru ? 3 : 1; }

/// One unit's value in each of a row's gates, in registers.
template <class T, int count>
struct Gates {
    mutable std::array<T, count> values{};

    /// Zeros if there are no rows.
    __device__ static Gates load(const T* rows, Index row, Index width, Index unit) {
        Gates gates;
#pragma unroll
        for (int i = 0; i < count && rows != nullptr; ++i) {
            gates.values[i] = rows[(row * count + i) * width + unit];
        }
        return gates;
    }

    __device__ void store(T* rows, Index row, Index width, Index unit) const {
#pragma unroll
        for (int i = 0; i < count && rows != nullptr; ++i) {
            rows[(row * count + i) * width + unit] = values[i];
        }
    }

    // The cells' code also names the gates of other cells, in branches that are not taken.
    __device__ T operator[](int gate) const { return values[gate % count]; }
    template <class... Values>
    __device__ void put(Values... given) const {
        int gate = 0;
        ((values[gate++ % count] = given), ...);
    }
};

/// What one unit of one sample carries from stage to stage: its state, or that state's gradient.
template <class T>
struct Carried {
    Gates<T, 1> hidden;
    Gates<T, 1> memory;
};

// A pass can `load` what a stage reads of the whole sequence's arrays. Its `step` then takes a unit's products with the
// weight, and gives its factors for the next ones.

template <class T, CellKind cell>
struct Forward : Sequences {
    using Products = Gates<T, gates_of(cell)>;
    using Factors = Gates<T, 1>;

    T* inputs;
    T* bias;
    T* first_hidden;
    T* first_memory;
    T* outputs;
    T* last_hidden;
    T* last_memory;
    T* saved;
    T* previous;

    struct Loaded {
        Products inputs;
        Products bias;
        bool has_ended;
    };

    __device__ static Factors first_factors(const Carried<T>& state) { return state.hidden; }

    /// Here the stages are the turns.
    __device__ Loaded load(Index sample, Index unit, Index turn) const {
        return {Products::load(inputs, row_of(sample, turn), width, unit), Products::load(bias, 0, width, unit),
                has_ended(sample, turn)};
    }

    __device__ Factors step(Index sample, Index unit, Index turn, const Loaded& given, Products products,
                            Carried<T>& state) const {
        const Index row = row_of(sample, turn);
        state.hidden.store(previous, row, width, unit);
        if (!given.has_ended) {
#pragma unroll
            for (int i = 0; i < gates_of(cell); ++i) {
                products.values[i] += given.bias[i];
            }
            const Gates<T, saved_gates(cell)> kept;
            cell_forward(cell, given.inputs, products, kept, state.hidden.values[0], state.memory.values[0]);
            kept.store(saved, row, width, unit);
        }
        outputs[row * width + unit] = given.has_ended ? T(0) : state.hidden[0];
        return state.hidden;
    }
};

/// Its stages are the turns from last to first, and one more that only adds the last product. Between them it carries
/// the part of the gradient that does not pass through the weight.
template <class T, CellKind cell>
struct Backward : Sequences {
    using Products = Gates<T, 1>;
    using Factors = Gates<T, gates_of(cell)>;
    using Saved = Gates<T, saved_gates(cell)>;

    T* d_outputs;
    T* first_hidden;  ///< these four are gradients, and first and last in the order of the stages
    T* first_memory;
    T* last_hidden;
    T* last_memory;
    T* saved;
    T* previous;
    T* d_inputs;
    T* d_recurrent;  ///< only a GRU has it. For the others it is `d_inputs`

    struct Loaded {
        Saved saved;
        Products previous;
        Products d_output;
        bool has_ended;
    };

    __device__ static Factors first_factors(const Carried<T>& /*state*/) { return {}; }

    __device__ Loaded load(Index sample, Index unit, Index stage) const {
        const Index turn = std::max<Index>(steps - 1 - stage, 0);
        const Index row = row_of(sample, turn);
        return {Saved::load(saved, row, width, unit),
                Products::load(cell == CellKind::gru ? previous : nullptr, row, width, unit),
                Products::load(d_outputs, row, width, unit), has_ended(sample, turn)};
    }

    __device__ Factors step(Index sample, Index unit, Index stage, const Loaded& given, const Products& products,
                            Carried<T>& state) const {
        T& dh = state.hidden.values[0];
        dh += products[0];
        const Factors of_inputs;
        const Factors of_state;
        if (stage == steps) {
            return of_state;
        }
        if (!given.has_ended) {
            dh += given.d_output[0];
            cell_backward(cell, given.saved, Saved{{given.previous[0]}}, of_inputs, of_state, dh,
                          state.memory.values[0]);
        }
        const Index row = row_of(sample, steps - 1 - stage);
        of_inputs.store(d_inputs, row, width, unit);
        of_state.store(d_recurrent, row, width, unit);
        return cell == CellKind::gru ? of_state : of_inputs;
    }
};

template <class T, class Pass>
__device__ Carried<T> load_state(const Pass& pass, bool is_first, Index sample, Index unit) {
    return {Gates<T, 1>::load(is_first ? pass.first_hidden : pass.last_hidden, sample, pass.width, unit),
            Gates<T, 1>::load(is_first ? pass.first_memory : pass.last_memory, sample, pass.width, unit)};
}

template <class T, class Pass>
__device__ void store_state(const Pass& pass, const Carried<T>& state, Index sample, Index unit) {
    state.hidden.store(pass.last_hidden, sample, pass.width, unit);
    state.memory.store(pass.last_memory, sample, pass.width, unit);
}

template <class T, class Pass>
struct OneStage {
    Pass pass;
    Divisor width;
    Index stage;
    const T* products;  ///< null for zeros

    __device__ void operator()(Index sample) const {
        const Index unit = width.peel(sample);
        Carried<T> state = load_state<T>(pass, stage == 0, sample, unit);
        pass.step(sample, unit, stage, pass.load(sample, unit, stage),
                  Pass::Products::load(products, sample, pass.width, unit), state);
        store_state(pass, state, sample, unit);
    }
};

/// The first threads each keep a unit's state in registers. All of them share in the product, through shared memory.
template <class T, class Pass>
struct AllStages {
    Pass pass;
    Index stages;
    const T* matrix;  ///< row-major (depth, columns)
    int depth;
    int columns;
    Lanes lanes;  ///< with a group for each column

    __device__ void operator()() const {
        __shared__ std::array<T, threads_per_block> factors;
        __shared__ std::array<T, threads_per_block> products;
        const Index sample = blockIdx.x;
        const int unit = threadIdx.x;
        const bool has_unit = unit < pass.width;
        const int column = lanes.group_of(threadIdx.x);
        const int lane = lanes.lane_of(threadIdx.x);
        const int end = column < columns ? depth : 0;
        Carried<T> state;
        if (has_unit) {
            state = load_state<T>(pass, true, sample, unit);
            Pass::first_factors(state).store(factors.data(), 0, pass.width, unit);
        }
        for (Index stage = 0; stage < stages; ++stage) {
            const auto given = has_unit ? pass.load(sample, unit, stage) : typename Pass::Loaded();
            __syncthreads();
            T share = 0;
#pragma unroll 8
            for (int i = lane; i < end; i += lanes.count()) {
                share = std::fma(factors[i], matrix[i * columns + column], share);
            }
            if (const T total = add_up(lanes, share); lane == 0) {
                products[column] = total;
            }
            __syncthreads();
            if (has_unit) {
                pass.step(sample, unit, stage, given, Pass::Products::load(products.data(), 0, pass.width, unit), state)
                    .store(factors.data(), 0, pass.width, unit);
            }
        }
        if (has_unit) {
            store_state(pass, state, sample, unit);
        }
    }
};

/// Calls `body(T(), cell)`, with the cell as a std::integral_constant.
template <class Body>
void with_cell(DType dtype, CellKind cell, const Body& body) {
    with_floating_type(dtype, [&](auto zero) {
        with_constant(
            cell, [&](auto kind) { body(zero, kind); },
            std::make_integer_sequence<int, static_cast<int>(CellKind::gru) + 1>());
    });
}

/// Each stage's products are `factors(stage)` times `matrix`, or zeros if those are none.
template <class T, class Pass>
void run_stages(const Pass& pass, Index stages, const Tensor& matrix, const std::function<Tensor(Index)>& factors) {
    const Device device = matrix.device();
    if (pass.suit_blocks()) {
        const Tensor rows = dense(matrix);
        const auto depth = static_cast<int>(matrix.shape()[0]);
        const auto columns = static_cast<int>(matrix.shape()[1]);
        const Lanes lanes(threads_per_block >> ceil_log2(columns), Lanes::most_side_by_side);
        launch_blocks(device, pass.samples, AllStages<T, Pass>{pass, stages, elements<T>(rows), depth, columns, lanes});
        return;
    }
    const Tensor products = empty({pass.samples, matrix.shape()[1]}, matrix.dtype(), device);
    for (Index stage = 0; stage < stages; ++stage) {
        const Tensor left = factors(stage);
        if (!left.is_none()) {
            run_general(op::Matmul{}, products, {left, matrix});
        }
        launch(device, pass.samples * pass.width, 1,
               OneStage<T, Pass>{pass, Divisor(pass.width), stage, left.is_none() ? nullptr : elements<T>(products)});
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
    with_cell(hidden.dtype(), how.cell, [&]<class T, class Cell>(T, Cell) {
        const auto at = elements<T>;
        const Forward<T, Cell::value> pass{sequences,
                                           at(in[op::Recur::inputs]),
                                           at(in[op::Recur::bias]),
                                           at(in[op::Recur::hidden]),
                                           at(in[op::Recur::memory]),
                                           at(out[op::Recur::outputs]),
                                           at(hidden),
                                           at(memory),
                                           at(out[op::Recur::saved]),
                                           at(out[op::Recur::states_before])};
        run_stages<T>(pass, pass.steps, transposed_view(in[op::Recur::weight]),
                      [&](Index turn) { return turn == 0 ? in[op::Recur::hidden] : hidden; });
    });
}

void run_op(const op::RecurGradient& how, const OpCall& call) {
    const Operands& in = call.inputs;
    const Operands& out = call.outputs;
    const Sequences sequences(how.forward, call, in[op::RecurGradient::lengths]);
    const Tensor& d_recurrent = out[op::RecurGradient::d_recurrent].is_none() ? out[op::RecurGradient::d_inputs]
                                                                              : out[op::RecurGradient::d_recurrent];
    const auto factors = [&](Index stage) {
        const Index gates = sequences.gates;
        return stage == 0 ? Tensor()
                          : strided_view(d_recurrent, {sequences.samples, gates}, {sequences.steps * gates, 1},
                                         sequences.time_of(sequences.steps - stage) * gates);
    };
    with_cell(d_recurrent.dtype(), how.forward.cell, [&]<class T, class Cell>(T, Cell) {
        const auto at = elements<T>;
        const Backward<T, Cell::value> pass{sequences,
                                            at(in[op::RecurGradient::d_outputs]),
                                            at(in[op::RecurGradient::d_hidden]),
                                            at(in[op::RecurGradient::d_memory]),
                                            at(out[op::RecurGradient::d_first_hidden]),
                                            at(out[op::RecurGradient::d_first_memory]),
                                            at(in[op::RecurGradient::saved]),
                                            at(in[op::RecurGradient::states_before]),
                                            at(out[op::RecurGradient::d_inputs]),
                                            at(out[op::RecurGradient::d_recurrent])};
        run_stages<T>(pass, pass.steps + 1, in[op::RecurGradient::weight], factors);
    });
}

}  // namespace fluxnn::detail::cuda
