#include <fluxnn/internal/even_padding.hpp>

namespace fluxnn::detail {
namespace {

/// Whether a padded input of this length has room for the axis's windows and for no more.
bool gives_output(const AxisGeometry& axis, Index padded) {
    return padded >= axis.span() && (padded - axis.span()) / axis.stride + 1 == axis.output;
}

/// The same windows with even padding, on an input that has absorbed the rest.
AxisGeometry evened(const AxisGeometry& axis) {
    AxisGeometry even = axis;
    const Index padded = axis.before + axis.input + axis.after;
    if (gives_output(axis, axis.input + 2 * axis.before)) {
        even.after = axis.before;  // the difference lies past the last window
    } else if (axis.after >= 0 && gives_output(axis, padded)) {
        even.before = even.after = std::min(axis.before, axis.after);
        even.input = padded - 2 * even.before;
    } else {
        // A transposed convolution's outpad can leave room for more windows than there are.
        even.before = even.after = 0;
        even.input = (axis.output - 1) * axis.stride + axis.span();
    }
    return even;
}

void place_among_zeros(const Tensor& whole, const Tensor& part, const Ints& starts) {
    Ints widths;
    for (Index axis = 0; axis < whole.rank(); ++axis) {
        widths.push_back(starts[axis]);
        widths.push_back(whole.shape()[axis] - starts[axis] - part.shape()[axis]);
    }
    if (!has_data(part)) {
        emit("even padding", op::Fill{0}, whole);
    } else if (part.size() == whole.size()) {
        emit("even padding", op::Copy{}, whole, part);
    } else {
        emit("even padding", op::PadConstant{widths, {0}}, whole, part);
    }
}

}  // namespace

ConvCall ConvCall::of(const op::Convolve& how, const OpCall& call) {
    const Tensor& image = call.inputs[op::Convolve::image];
    const Tensor& filters = call.inputs[op::Convolve::weight];
    switch (how.pass) {
        case ConvPass::forward: return {how.pass, image, filters, call.result(), how.geometry};
        case ConvPass::data: return {how.pass, call.result(), filters, image, how.geometry};
        default: return {how.pass, image, call.result(), call.inputs[op::Convolve::filter_dy], how.geometry};
    }
}

bool has_even_padding(const Geometry& window) {
    return std::ranges::all_of(window.axes, [](const AxisGeometry& axis) { return evened(axis) == axis; });
}

void with_even_padding(const ConvCall& call, FunctionRef<void(const ConvCall&)> run) {
    const Geometry& given = call.geometry.window;
    ConvCall even = call;
    Geometry& window = even.geometry.window;
    bool same_input = true;
    for (int i = 0; i < given.rank; ++i) {
        window.axes[i] = evened(given.axes[i]);
        same_input &= window.axes[i].input == given.axes[i].input && window.axes[i].before == given.axes[i].before;
    }
    if (same_input) {
        run(even);
        return;
    }
    const Tensor& x = call.x;
    even.x = empty(window.input_shape(x.shape()[0], x.shape()[1]), x.dtype(), x.device(), call.layout());
    Tensor in_x = x;  // the elements that both inputs have
    Tensor in_copy = even.x;
    Ints starts = Ints::filled(x.rank(), 0);
    for (int i = 0; i < given.rank; ++i) {
        const Index start = starts[i + 2] = given.axes[i].before - window.axes[i].before;
        const Index count = std::clamp<Index>(window.axes[i].input - start, 0, given.axes[i].input);
        in_x = sliced_view(in_x, i + 2, 0, count);
        in_copy = sliced_view(in_copy, i + 2, start, count);
    }
    if (call.pass == ConvPass::data) {
        run(even);
        place_among_zeros(x, in_copy, Ints::filled(x.rank(), 0));
    } else {
        place_among_zeros(even.x, in_x, starts);
        run(even);
    }
}

}  // namespace fluxnn::detail
