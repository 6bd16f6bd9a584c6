#include "general/arithmetic.hpp"
#include "general/general_backend.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class T>
void finish_in_place(const Tensor& y, const Epilogue& epilogue, Index axis) {
    T* values = elements<T>(y);
    const T* bias = elements<T>(epilogue.bias);
    const FusedActivation activation = epilogue.activation;
    launch_elements(y.device(), element_loop(y, bias != nullptr ? along(epilogue.bias, y, axis) : y),
                    [=] FLUXNN_KERNEL(Offsets<2> at) {
                        values[at[0]] = activate(activation, values[at[0]] + (bias != nullptr ? bias[at[1]] : T(0)));
                    });
}

}  // namespace

void GeneralBackend::apply_epilogue(const Tensor& y, const Epilogue& epilogue, Index axis) {
    if (!epilogue.bias.is_none() || epilogue.activation != FusedActivation::identity) {
        with_floating_type(y.dtype(), [&]<class T>(T) { finish_in_place<T>(y, epilogue, axis); });
    }
}

template <>
void GeneralBackend::run(const op::EpilogueGradient& how, const OpCall& call) {
    const Tensor& dz = call.outputs[0];
    const Tensor& dbias = call.outputs[1];
    const Tensor& dy = call.inputs[0];
    if (how.activation != FusedActivation::identity) {
        binary(dz, gradient_op(how.activation), dy, call.inputs[1]);
    }
    if (!dbias.is_none()) {
        reduce(along(dbias, dy, how.axis), ReduceOp::sum, dz.is_none() ? dy : dz);
    }
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
