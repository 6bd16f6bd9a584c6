// Other element types, devices and layouts, for tensors and models.
#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

// On a tensor these are differentiable, and share its memory if there is nothing to change.

/// A float becomes an integer by dropping its fraction and saturating.
Tensor cast(const Tensor& x, DType dtype);
template <Element T>
Tensor cast(const Tensor& x) {
    return cast(x, dtype_of<T>);
}
Tensor f32(const Tensor& x);
Tensor f64(const Tensor& x);
Tensor to(const Tensor& x, Device device);
Tensor cpu(const Tensor& x);
Tensor gpu(const Tensor& x);
Tensor channels_last(const Tensor& x);
Tensor channels_first(const Tensor& x);
/// Always new memory.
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

// On a model they always make an independent one, in which shared parameters stay shared.

template <Model M>
[[nodiscard]] M deepcopy(const M& model) {
    return detail::converted(model, {}, {});
}

template <Model M>
[[nodiscard]] M to(const M& model, Device device) {
    return detail::converted(model, device, {});
}

template <Model M>
[[nodiscard]] M cpu(const M& model) {
    return to(model, Device::cpu());
}

template <Model M>
[[nodiscard]] M gpu(const M& model) {
    return to(model, Device::cuda());
}

template <Model M>
[[nodiscard]] M f32(const M& model) {
    return detail::converted(model, {}, DType::float32);
}

template <Model M>
[[nodiscard]] M f64(const M& model) {
    return detail::converted(model, {}, DType::float64);
}

}  // namespace fluxnn
