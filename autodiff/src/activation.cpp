#include <fluxnn/activations.hpp>
#include <fluxnn/softmax.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

Tensor identity(const Tensor& x) { return x; }

Activation::Activation(TensorFunction function) : function_(function) {
    if (function == nullptr) {
        throw ArgumentError("Activation", "the function is null. For no activation, pass identity.");
    }
}

std::string_view detail::function_name(TensorFunction function) {
    using Named = std::pair<TensorFunction, std::string_view>;
    static constexpr auto names = std::to_array<Named>({
        {identity, "identity"},
        {relu, "relu"},
        {tanh, "tanh"},
        {sigmoid, "sigmoid"},
        {softmax, "softmax"},
        {logsoftmax, "logsoftmax"},
        {flatten, "flatten"},
        {abs, "abs"},
        {exp, "exp"},
        {log, "log"},
        {sqrt, "sqrt"},
        {glu, "glu"},
        {normalise, "normalise"},
        {transpose, "transpose"},
        {sin, "sin"},
        {cos, "cos"},
        {square, "square"},
        {relu6, "relu6"},
        {leakyrelu, "leakyrelu"},
        {rrelu, "rrelu"},
        {trelu, "trelu"},
        {elu, "elu"},
        {celu, "celu"},
        {selu, "selu"},
        {softplus, "softplus"},
        {mish, "mish"},
        {logcosh, "logcosh"},
        {logsigmoid, "logsigmoid"},
        {hardsigmoid, "hardsigmoid"},
        {swish, "swish"},
        {hardswish, "hardswish"},
        {hardtanh, "hardtanh"},
        {tanhshrink, "tanhshrink"},
        {lisht, "lisht"},
        {softsign, "softsign"},
        {softshrink, "softshrink"},
        {gelu, "gelu"},
        {gelu_erf, "gelu_erf"},
    });
    const auto* const found = std::ranges::find(names, function, &Named::first);
    return found != names.end() ? found->second : "<function>";
}

FusedActivation detail::fused_part(const Activation& activation) {
    return activation.is(relu)      ? FusedActivation::relu
           : activation.is(tanh)    ? FusedActivation::tanh
           : activation.is(sigmoid) ? FusedActivation::sigmoid
                                    : FusedActivation::identity;
}

Tensor detail::finish_activation(const Activation& activation, Tensor y) {
    if (activation.is(identity) || fused_part(activation) != FusedActivation::identity) {
        return y;
    }
    return activation(y);
}

Tensor EpilogueRule::operator()(Backward& back) const {
    back.dy = in_layout(back.dy, layout_);
    const bool activated = activation_ != FusedActivation::identity;
    if (is_recording() || !has_data(back.dy)) {
        Tensor dz = activated ? in_layout(activation_gradient(activation_, back.dy, *y_), layout_) : back.dy;
        back.give(bias_input_, [&] { return sum(dz, axes_except(dz.rank(), axis_)); });
        return dz;
    }
    const bool in_place = !activated || back.owns_dy();
    const Tensor& dy = back.dy;
    Tensor dz = in_place ? dy : empty(dy.shape(), dy.dtype(), dy.device(), layout_);
    Tensor dbias = back.wants(bias_input_) ? empty({dy.shape()[axis_]}, dy.dtype(), dy.device()) : Tensor();
    if (activated || !dbias.is_none()) {
        emit("bias and activation", op::EpilogueGradient{activation_, axis_}, {activated ? dz : Tensor(), dbias},
             {dy, *y_});
    }
    back.give(bias_input_, [&] { return std::move(dbias); });
    back.dy = {};
    return dz;
}

}  // namespace fluxnn
