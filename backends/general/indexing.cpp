// Gather and scatter along an axis. Gathering [a, b, c] by [2, 0] gives [c, a], and scatter-add is its gradient.
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// The element of an axis that a position, perhaps outside it, copies.
FLUXNN_SHARED Index mapped_index(Index position, Index length, PadMode mode) {
    if (position >= 0 && position < length) {
        return position;
    }
    if (mode == PadMode::wrap) {
        return floor_mod(position, length);
    }
    if (mode == PadMode::edge || length == 1) {
        return position < 0 ? 0 : length - 1;
    }
    const Index repeated_edge = mode == PadMode::symmetric ? 1 : 0;
    const Index period = 2 * (length - 1 + repeated_edge);
    const Index phase = floor_mod(position, period);
    return phase < length ? phase : period - repeated_edge - phase;
}

template <class T>
void gather_as(const Tensor& out, const Tensor& x, Index axis, const Tensor& index, Fault* fault) {
    T* to = elements<T>(out);
    const T* from = elements<T>(x);
    const auto* positions = elements<Index>(index);
    const Index length = x.shape()[axis];
    const Index step = x.strides()[axis];
    Ints line_strides = broadcast_strides(x, out.shape());
    line_strides[axis] = 0;
    const StridedLoop<3> loop(out.shape(), {out.strides(), line_strides, broadcast_strides(index, out.shape())});
    launch_elements(out.device(), loop, [=] FLUXNN_KERNEL(Offsets<3> at) {
        const Index position = positions[at[2]];
        if (position >= 0 && position < length) {
            to[at[0]] = from[at[1] + position * step];
        } else {
            to[at[0]] = 0;
            raise_fault(fault, Fault::bad_index, position, length);
        }
    });
}

template <class T>
void scatter_as(BinaryOp op, Index axis, const OpCall& call, Fault* fault) {
    const Tensor& out = call.outputs[0];
    const Tensor& values = call.inputs[op::ScatterAdd::values];
    const Tensor& index = call.inputs[op::ScatterAdd::index];
    T* to = elements<T>(out);
    const T* from = elements<T>(values);
    const auto* positions = elements<Index>(index);
    const Index length = out.shape()[axis];
    const Index count = values.shape()[axis];
    const Offsets<3> step{out.strides()[axis], values.strides()[axis], broadcast_strides(index, values.shape())[axis]};
    const auto lines = line_loop(axis, out, values, index);
    launch(out.device(), lines.count, 2 * count, [=] FLUXNN_KERNEL(Index item) {
        const Offsets<3> at = lines.offsets(item);
        for (Index i = 0; i < count; ++i) {
            const Index position = positions[at[2] + i * step[2]];
            if (position >= 0 && position < length) {
                T& element = to[at[0] + position * step[0]];
                element = combined(op, element, from[at[1] + i * step[1]]);
            } else {
                raise_fault(fault, Fault::bad_index, position, length);
            }
        }
    });
}

}  // namespace

void run_plain(const op::IndexMap& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    auto* to = elements<Index>(out);
    if (how.before == 0 && how.length == out.size()) {
        launch(out.device(), out.size(), 1, [=] FLUXNN_KERNEL(Index i) { to[i] = i; });
        return;
    }
    launch(out.device(), out.size(), 4,
           [=] FLUXNN_KERNEL(Index i) { to[i] = mapped_index(i - how.before, how.length, how.mode); });
}

void run_plain(const op::Gather& how, const OpCall& call, Fault* fault) {
    const Tensor& x = call.inputs[0];
    with_type(x.dtype(), [&]<class T>(T) { gather_as<T>(call.outputs[0], x, how.axis, call.inputs[1], fault); });
}

void run_plain(const op::ScatterAdd& how, const OpCall& call, Fault* fault) {
    with_type(call.outputs[0].dtype(), [&]<class T>(T) { scatter_as<T>(BinaryOp::add, how.axis, call, fault); });
}

void run_plain(const op::Scatter& how, const OpCall& call, Fault* fault) {
    run_general(how.start, call.outputs);
    with_type(call.outputs[0].dtype(), [&]<class T>(T) { scatter_as<T>(how.combine, how.axis, call, fault); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
