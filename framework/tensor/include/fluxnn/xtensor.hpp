#pragma once

#include <fluxnn/array_expression.hpp>

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#endif

// From version 19, Clang finds that two of an older xtensor's specialisations fit its shapes. This one fits better.
#if defined(__clang__) && __clang_major__ >= 19
template <class X, class T, std::size_t N>
struct xt::rebind_container<X, xt::svector<T, N>> {
    using type = xt::svector<X, N>;
};
#endif

namespace fluxnn {
namespace detail {

/// The first element of a host tensor of this type, or an error that says why it cannot be viewed.
const void* viewable_memory(const Tensor& x, DType dtype);

}  // namespace detail

/// Evaluates an expression into a new host tensor. Other integer types than uint8 become int64.
template <class Expression>
Tensor from_xtensor(const xt::xexpression<Expression>& expression) {
    return detail::evaluated(expression.derived_cast());
}

/// A row-major copy, from any device, layout and element type.
template <Element T>
xt::xarray<T, xt::layout_type::row_major> to_xtensor(const Tensor& x) {
    const std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
    auto result =
        detail::allocating("to_xtensor", [&] { return xt::xarray<T, xt::layout_type::row_major>::from_shape(shape); });
    x.copy_to(std::span(result.data(), result.size()));
    return result;
}

/// A read-only view of a host tensor in any layout, without a copy. It is valid while the tensor's memory is.
template <Element T>
auto xtensor_view(const Tensor& x) {
    const T* first = static_cast<const T*>(detail::viewable_memory(x, dtype_of<T>));
    std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
    std::vector<std::ptrdiff_t> strides(x.rank());
    for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
        strides[axis] = x.shape()[axis] == 1 ? 0 : x.strides()[axis];  // xtensor broadcasts by a zero stride
    }
    return xt::adapt(+first, static_cast<std::size_t>(x.size()), xt::no_ownership(), std::move(shape),
                     std::move(strides));
}

}  // namespace fluxnn
