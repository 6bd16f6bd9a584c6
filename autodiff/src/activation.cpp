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
    const auto found = std::ranges::find(names, function, &Named::first);
    return found != names.end() ? found->second : "<function>";
}

Tensor detail::finish_activation(const Activation& activation, Tensor y) {
    if (activation.is(identity) || activation.is(relu)) {
        return y;
    }
    return activation(y);
}

Tensor EpilogueRule::operator()(Backward& back) const {
    const char* name = relu_ ? "bias and relu" : "bias";
    back.dy = in_layout(back.dy, layout_);
    const Tensor& dy = back.dy;
    if (is_recording() || !has_data(dy)) {
        Tensor dz = relu_ ? in_layout(activation_gradient(BinaryOp::relu_gradient, dy, *y_), layout_) : dy;
        back.give(bias_input_, [&] { return sum(dz, axes_except(dz.rank(), axis_)); });
        return dz;
    }
    const AxisSet others = AxisSet::below(dy.rank()).without(axis_);
    Tensor dz = !relu_ || back.owns_dy() ? dy : empty(dy.shape(), dy.dtype(), dy.device(), layout_);
    Tensor dbias = back.wants(bias_input_) ? empty({dy.shape()[axis_]}, dy.dtype(), dy.device()) : Tensor();
    if (relu_ && !dbias.is_none() && (dy.strides()[axis_] == 1 || dbias.size() == 1)) {
        emit(name, op::Evaluate{BuiltinFormula::relu_gradient_and_sum, others}, {dz, dbias}, {dy, *y_});
    } else {
        if (relu_) {
            emit(name, op::Binary{BinaryOp::relu_gradient}, dz, {dy, *y_});
        }
        if (!dbias.is_none()) {
            emit(name, op::Reduce{ReduceOp::sum, others}, dbias, dz);
        }
    }
    back.give(bias_input_, [&] { return std::move(dbias); });
    back.dy = {};
    return dz;
}

}  // namespace fluxnn
