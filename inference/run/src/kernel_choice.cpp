#include "kernel_choice.hpp"

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/perform.hpp>

namespace fluxnn::detail {
namespace {

Tensor room_for(const Tensor& like, Layout layout = Layout::channels_first) {
    return empty(like.shape(), like.dtype(), Device::cpu(), layout);
}

Tensor dense_bias(const Tensor& bias) { return bias.is_none() ? bias : dense(bias); }

bool has_scale_for_each_output(const Weight& weight) {
    return weight.scales.is_none() ||
           (weight.scales.shape()[0] == weight.outputs() && weight.scales.size() == weight.outputs());
}

bool is_plain_forward(const op::Convolve& how) { return how.pass == ConvPass::forward && how.geometry.groups == 1; }

bool stays_inside(const Geometry& window) {
    return std::ranges::all_of(window.axes, [](const AxisGeometry& axis) {
        return axis.before == 0 && (axis.output - 1) * axis.stride + axis.span() <= axis.input;
    });
}

bool has_little_padding(const Geometry& window) {
    return std::ranges::all_of(window.axes,
                               [](const AxisGeometry& axis) { return axis.before + axis.after <= 2 * axis.input + 8; });
}

}  // namespace

void KernelChoice::note_sign(const Node& node) {
    const auto* convolve = node.as<op::Convolve>();
    const auto is_rectified = [&](const Tensor& x) {
        return x.is_none() || rectified.contains(x.data().storage.get());
    };
    if (node.op == Op(op::Unary{UnaryOp::relu}) || (convolve != nullptr && convolve->relu) ||
        (is_any_of<op::Pool, op::Reshape, op::Permute, op::Slice, op::Concatenate>(node.op) &&
         std::ranges::all_of(node.inputs, is_rectified))) {
        rectified.insert(node.outputs[0].data().storage.get());
    }
}

op::WeightUse KernelChoice::use_of(const Weight& weight, bool of_bytes) const {
    constexpr Index least_side = 32;  // a smaller product spends more time on rounding than it saves
    if (weight.precision == Precision::exact || std::min(weight.outputs(), weight.depth) < least_side ||
        !has_scale_for_each_output(weight)) {
        return {&weight.widened()};
    }
    return {&weight, of_bytes && weight.precision == Precision::int8 ? op::Rounding::to_bytes
                     : weight.precision == model.precision           ? op::Rounding::to_its_precision
                                                                     : op::Rounding::none};
}

Tensor KernelChoice::product(const Node& node, const std::vector<Tensor>& inputs, const Weight& weight) const {
    const auto& how = *node.as<op::Matmul>();
    const Tensor& a = inputs[op::Matmul::a];
    if (weight.outputs() == 1 && a.shape()[0] > 1) {
        return {};  // dot products fill their vectors
    }
    return emitted(node.name, op::WeightProduct{.use = use_of(weight, how.of_bytes), .relu = how.relu},
                   room_for(node.outputs[0]),
                   {a.strides()[1] == 1 ? a : dense(a), dense_bias(inputs[op::Matmul::bias])});
}

Tensor KernelChoice::convolution(const Node& node, const std::vector<Tensor>& inputs, const Weight& weight) const {
    const auto& how = *node.as<op::Convolve>();
    const Geometry& window = how.geometry.window;
    const Tensor& x = inputs[op::Convolve::image];
    const Tensor bias = dense_bias(inputs[op::Convolve::bias]);
    const Tensor& y = node.outputs[0];
    if (!is_plain_forward(how)) {
        return {};
    }
    op::WeightUse use = use_of(weight, false);
    const auto multiply = [&](const Tensor& from, Layout layout, bool along_time) {
        return emitted(node.name, op::WeightProduct{use, window, how.relu, along_time}, room_for(y, layout),
                       {from, bias});
    };
    if (weight.depth == 1 && bias.is_none() && !how.relu && std::ranges::all_of(window.axes, is_pointwise)) {
        model.shared.adopt(weight.values());
        return emitted(node.name, op::Binary{BinaryOp::multiply},  // which a formula can take in
                       room_for(y, planar ? Layout::channels_first : Layout::channels_last),
                       {x, along(weight.values(), y, 1)});
    }
    if (planar && window.rank == 1 && window.axes[0].stride == 1 && stays_inside(window) &&
        use.weight->precision == Precision::exact) {
        const bool along_time = y.shape()[2] > 1;
        return multiply(along_time && x.strides()[2] != 1 ? dense(x) : x, Layout::channels_first, along_time);
    }
    const AxisGeometry& first = window.axes[0];
    const bool suits_winograd =
        first.kernel == 3 && first.stride == 1 && first.output >= 24 && std::min(x.shape()[1], weight.outputs()) >= 40;
    const bool has_few_outputs = weight.outputs() < 8 && first.output >= 256;
    const bool is_int8 = use.rounding != op::Rounding::none && weight.precision == Precision::int8;
    // A stream's rounding must not depend on where its blocks end.
    if (is_int8 && window.rank > 1 && !model.stream && x.shape()[1] % 8 == 0 && has_little_padding(window) &&
        backend(Device::cpu()).convolves_bytes(rectified.contains(node.inputs[0].data().storage.get()))) {
        use.rounding = op::Rounding::as_images;
        return multiply(dense(x, Layout::channels_last), Layout::channels_last, false);
    }
    const bool suits = window.taps() == 1 || (window.rank == 1 && !suits_winograd && !has_few_outputs);
    const bool has_kernel = (is_int8 && window.rank == 1) || (stays_inside(window) && suits);
    if (!has_kernel) {
        return {};
    }
    return multiply(x.strides()[1] == 1 || x.shape()[1] == 1 ? x : dense(x, Layout::channels_last),
                    Layout::channels_last, false);
}

Tensor KernelChoice::rows(const Node& node, const Tensor& index, const Weight& weight) const {
    const bool suits = weight.precision != Precision::exact && node.as<op::Gather>()->axis == 0 &&
                       weight.shape.size() == 2 && index.shape()[1] == 1 &&
                       node.outputs[0].shape()[1] == weight.depth && has_scale_for_each_output(weight);
    return suits ? emitted(node.name, op::WeightRows{&weight}, room_for(node.outputs[0]), dense(index)) : Tensor();
}

std::optional<std::vector<Tensor>> KernelChoice::operator()(const Node& node, std::vector<Tensor>& inputs) {
    note_sign(node);
    if (const auto* random = node.as<op::Random>()) {
        op::Random own = *random;
        own.draw.state = {0, draws};
        draws += node.outputs[0].size() > 0 ? 1 : 0;
        return perform(node.name, own, {generator}, node.outputs);
    }
    const std::size_t place = node.as<op::Gather>() ? 0 : 1;
    const Weight* weight = place < inputs.size() ? model.weight_of(inputs[place]) : nullptr;
    if (weight == nullptr) {
        return std::nullopt;
    }
    if (backend(Device::cpu()).fuses() && node.outputs[0].size() > 0) {
        if (const auto* recur = node.as<op::Recur>()) {
            inputs[place] = {};
            return perform(node.name, op::Recur{recur->cell, recur->reverse, use_of(*weight, false)}, inputs,
                           node.outputs);
        }
        const Tensor y = node.as<op::Matmul>()     ? product(node, inputs, *weight)
                         : node.as<op::Convolve>() ? convolution(node, inputs, *weight)
                                                   : rows(node, inputs[1], *weight);
        if (!y.is_none()) {
            return std::vector{y};
        }
    }
    inputs[place] = weight->values();
    model.shared.adopt(inputs[place]);
    return std::nullopt;
}

bool suits_planes(const Graph& graph) {
    constexpr Index most_channels = 16;
    constexpr Index least_frames = 16;
    const auto is_narrow = [](const Node& node) {
        const auto* how = node.as<op::Convolve>();
        if (how == nullptr) {
            return !is_any_of<op::Pool, op::Matmul, op::Recur, op::Attend, op::Loop>(node.op);
        }
        const AxisGeometry& time = how->geometry.window.axes[0];
        return is_plain_forward(*how) && how->geometry.window.rank == 1 && time.stride == 1 &&
               time.output >= least_frames && node.outputs[0].shape()[1] <= most_channels;
    };
    return std::ranges::all_of(graph.nodes, is_narrow);
}

}  // namespace fluxnn::detail
