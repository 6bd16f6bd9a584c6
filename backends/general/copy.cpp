// Fill, and a copy that converts the type and broadcasts: float32 (3) into float64 (2, 3).
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class T>
void fill_with(const Tensor& out, T value) {
    T* to = elements<T>(out);
    launch_elements(out.device(), element_loop(out), [=] FLUXNN_KERNEL(Offsets<1> at) { to[at[0]] = value; });
}

template <class To, class From>
void copy_as(const Tensor& out, const Tensor& x) {
    To* to = elements<To>(out);
    const From* from = elements<From>(x);
    launch_elements(out.device(), element_loop(out, x),
                    [=] FLUXNN_KERNEL(Offsets<2> at) { to[at[0]] = convert<To>(from[at[1]]); });
}

}  // namespace

void run_plain(const op::Fill& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    if (out.dtype() == DType::boolean) {
        fill_with<std::uint8_t>(out, how.value.as<bool>() ? 1 : 0);
    } else {
        with_type(out.dtype(), [&]<class T>(T) { fill_with(out, how.value.as<T>()); });
    }
}

void run_plain(const op::Copy& /*how*/, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor& x = call.inputs[0];
    with_type(x.dtype(), [&]<class From>(From) {
        if (out.dtype() == DType::boolean) {
            copy_as<bool, From>(out, x);
        } else {
            with_type(out.dtype(), [&]<class To>(To) { copy_as<To, From>(out, x); });
        }
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
