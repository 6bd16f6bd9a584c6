// The checks that ops, layers and losses share. Each throws in the name of `caller`.
#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/tensor.hpp>

#include <functional>
#include <optional>

namespace fluxnn::detail {

/// The axis counted from the front.
Index checked_axis(std::string_view caller, Index axis, Index rank);
/// The same for a list, in which none may come twice.
Ints checked_axes(std::string_view caller, const Ints& axes, Index rank);
/// The same for the axis of the classes, which is 1 unless given. Three axes have no default: sequences come both ways.
Index class_axis(std::string_view caller, std::optional<Index> axis, Index rank);

void check_dtype(std::string_view caller, std::string_view role, const Tensor& x, DType dtype);
/// An index is int64. A mask is refused without the advice to cast it, which would pick rows 0 and 1.
void check_index_dtype(std::string_view caller, const Tensor& index);
void check_floating(std::string_view caller, const Tensor& x);
/// Refuses bool.
void check_numbers(std::string_view caller, const Tensor& x);
/// Passes a "none" `x`.
void check_shape(std::string_view caller, std::string_view role, const Tensor& x, const Shape& shape);
void check_at_least(std::string_view caller, std::string_view role, Index value, Index least);
/// For a count of `things` that could exhaust the memory.
void check_can_make(std::string_view caller, Index count, std::string_view things, Index most);

template <class Signature>
void check_function(std::string_view caller, const std::function<Signature>& function) {
    if (!function) {
        throw ArgumentError(caller, "the function is empty");
    }
}

// The ranges of floating options. All four refuse NaN and infinity.

void check_finite(std::string_view caller, std::string_view role, double value);
void check_not_negative(std::string_view caller, std::string_view role, double value);
void check_positive(std::string_view caller, std::string_view role, double value);
/// From 0 to 1, both included.
void check_fraction(std::string_view caller, std::string_view role, double value);

/// The device of a result that is on `device` so far and also depends on `x`, which may be none.
Device common_device(std::string_view caller, Device device, const Tensor& x);

/// Passes a "none" `b`.
void check_same_dtype(std::string_view caller, const Tensor& a, const Tensor& b);

/// The device of a result, from inputs that have one element type. All but the first may be none.
template <class... Others>
Device check_alike(std::string_view caller, const Tensor& first, const Others&... others) {
    Device device = first.device();
    ((check_same_dtype(caller, first, others), device = common_device(caller, device, others)), ...);
    return device;
}

Shape broadcast_shape(std::string_view caller, const Shape& a, const Shape& b);

/// Returns `f()`, with `caller` named in any error of the ops that it is composed of.
template <class F>
auto in_name_of(std::string_view caller, const F& f) {
    try {
        return f();
    } catch (Error& error) {
        error.blame(caller);
        throw;
    }
}

}  // namespace fluxnn::detail
