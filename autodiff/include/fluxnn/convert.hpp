/// \file
/// Other element types, devices and layouts, for tensors and models.
#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

/// `x` with another element type, differentiably, or its own memory if it has that type. A float becomes an integer by
/// dropping its fraction and saturating.
Tensor cast(const Tensor& x, DType dtype);
/// `x` with the element type T, differentiably, or its own memory if it has that type. A float becomes an integer by
/// dropping its fraction and saturating.
template <Element T>
Tensor cast(const Tensor& x) {
    return cast(x, dtype_of<T>);
}
/// `x` as float32, differentiably. It shares the memory of a tensor that is float32 already.
Tensor f32(const Tensor& x);
/// `x` as float64, differentiably. It shares the memory of a tensor that is float64 already.
Tensor f64(const Tensor& x);
/// `x` on this device, differentiably. It shares the memory of a tensor that is there already.
Tensor to(const Tensor& x, Device device);
/// `x` on the CPU, differentiably. It shares the memory of a tensor that is there already.
Tensor cpu(const Tensor& x);
/// `x` on GPU 0, differentiably. It shares the memory of a tensor that is there already. No GPU is a DeviceError.
Tensor gpu(const Tensor& x);
/// `x` with its memory in the order (N, spatial..., C), copied only if need be. Axes, values and gradients stay.
Tensor channels_last(const Tensor& x);
/// `x` with its memory in row-major order, copied only if need be. Axes, values and gradients stay.
Tensor channels_first(const Tensor& x);
/// A copy of `x` that always has new memory. Gradients pass through it.
Tensor deepcopy(const Tensor& x);

namespace detail {

/// Gives a model its own tensors and modes, keeping its ties. Only floating tensors take `dtype`.
void make_independent(ModelRef model, std::optional<Device> device, std::optional<DType> dtype);

template <Model M>
// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy is what gets converted
M converted(M model, std::optional<Device> device, std::optional<DType> dtype) {
    static_assert(!holds_references<M>, "a converted model must own its parts: use std::tuple{a, b}, not std::tie");
    make_independent(model, device, dtype);
    return model;
}

}  // namespace detail

/// An independent copy of a model, with its own tensors and modes. Parameters that were shared within it stay shared.
template <Model M>
[[nodiscard]] M deepcopy(const M& model) {
    return detail::converted(model, {}, {});
}

/// An independent copy of a model on this device, even if it is there already. Shared parameters stay shared.
template <Model M>
[[nodiscard]] M to(const M& model, Device device) {
    return detail::converted(model, device, {});
}

/// An independent copy of a model on the CPU, even if it is there already. Shared parameters stay shared.
template <Model M>
[[nodiscard]] M cpu(const M& model) {
    return to(model, Device::cpu());
}

/// An independent copy of a model on GPU 0, in which shared parameters stay shared. No GPU is a DeviceError.
template <Model M>
[[nodiscard]] M gpu(const M& model) {
    return to(model, Device::cuda());
}

/// An independent copy of a model whose floating tensors are float32. Shared parameters stay shared.
template <Model M>
[[nodiscard]] M f32(const M& model) {
    return detail::converted(model, {}, DType::float32);
}

/// An independent copy of a model whose floating tensors are float64. Shared parameters stay shared.
template <Model M>
[[nodiscard]] M f64(const M& model) {
    return detail::converted(model, {}, DType::float64);
}

}  // namespace fluxnn
