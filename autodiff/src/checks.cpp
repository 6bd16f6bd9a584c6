#include <fluxnn/internal/checks.hpp>

#include <cmath>

namespace fluxnn::detail {
namespace {

void require(bool in_range, std::string_view range, std::string_view caller, std::string_view role, double value) {
    if (!in_range || !std::isfinite(value)) {
        throw ArgumentError(caller, text(role, " must be ", range, ", got ", value));
    }
}

}  // namespace

Index checked_axis(std::string_view caller, Index axis, Index rank) {
    if (axis < -rank || axis >= rank) {
        throw ArgumentError(caller, text("axis ", axis, " is out of range for ", rank, rank == 1 ? " axis" : " axes"));
    }
    return axis < 0 ? axis + rank : axis;
}

Index class_axis(std::string_view caller, std::optional<Index> axis, Index rank) {
    if (!axis && rank == 3) {
        throw ArgumentError(caller,
                            "with three axes, say which has the classes: {.axis = -1} for (N, T, classes), or "
                            "{.axis = 1} for (N, classes, T)");
    }
    return checked_axis(caller, axis.value_or(1), rank);
}

Ints checked_axes(std::string_view caller, const Ints& axes, Index rank) {
    Ints result;
    for (const Index given : axes) {
        const Index axis = checked_axis(caller, given, rank);
        if (std::ranges::count(result, axis) > 0) {
            throw ArgumentError(caller, text("axis ", axis, " comes twice in ", axes));
        }
        result.push_back(axis);
    }
    return result;
}

void check_dtype(std::string_view caller, std::string_view role, const Tensor& x, DType dtype) {
    if (x.dtype() != dtype) {
        throw ArgumentError(
            caller, text("expected ", role, " to be ", dtype, ", got ", x.dtype(), ". Convert it with cast<T>(x)."));
    }
}

void check_index_dtype(std::string_view caller, const Tensor& index) {
    if (index.dtype() == DType::boolean) {
        throw ArgumentError(caller,
                            "expected an index of int64 positions, got a bool mask. To choose by a mask, use "
                            "where(mask, a, b), or list the positions at which it is true.");
    }
    check_dtype(caller, "the index", index, DType::int64);
}

void check_floating(std::string_view caller, const Tensor& x) {
    if (!is_floating(x.dtype())) {
        throw ArgumentError(caller,
                            text("expected float32 or float64, got ", x.dtype(), ". Convert it with cast<float>(x)."));
    }
}

void check_numbers(std::string_view caller, const Tensor& x) {
    if (x.dtype() == DType::boolean) {
        throw ArgumentError(caller, "expected numbers, got bool. Convert it with cast<T>(x).");
    }
}

void check_same_dtype(std::string_view caller, const Tensor& a, const Tensor& b) {
    if (!b.is_none() && a.dtype() != b.dtype()) {
        throw ArgumentError(caller, text("cannot mix ", a.dtype(), " and ", b.dtype(),
                                         ". Convert a tensor with cast<T>(x), or a model with f32 or f64."));
    }
}

void check_shape(std::string_view caller, std::string_view role, const Tensor& x, const Shape& shape) {
    if (!x.is_none() && x.shape() != shape) {
        throw ShapeError(caller, text("expected ", role, " to have shape ", shape, ", got shape ", x.shape()));
    }
}

void check_at_least(std::string_view caller, std::string_view role, Index value, Index least) {
    if (value < least) {
        throw ArgumentError(caller, text(role, " must be at least ", least, ", got ", value));
    }
}

void check_can_make(std::string_view caller, Index count, std::string_view things, Index most) {
    if (count > most) {
        throw ArgumentError(caller, text("cannot make ", count, ' ', things, ": the limit is ", most));
    }
}

Device common_device(std::string_view caller, Device device, const Tensor& x) {
    if (x.is_none() || x.device() == device || device == Device::shape_only()) {
        return device;
    }
    if (x.device() != Device::shape_only()) {
        throw DeviceError(
            caller, text("cannot mix tensors on ", device, " and on ", x.device(), ". Move one with to(x, device)."));
    }
    return x.device();
}

Shape broadcast_shape(std::string_view caller, const Shape& a, const Shape& b) {
    const bool a_is_longer = a.size() >= b.size();
    Shape result = a_is_longer ? a : b;
    const Shape& shorter = a_is_longer ? b : a;
    for (Index back = 1; back <= shorter.size(); ++back) {
        if (result[-back] == 1) {
            result[-back] = shorter[-back];
        } else if (shorter[-back] != 1 && shorter[-back] != result[-back]) {
            throw ShapeError(caller, text("shapes ", a, " and ", b,
                                          " do not broadcast: counted from the end, lengths must be equal or 1"));
        }
    }
    return result;
}

void check_finite(std::string_view caller, std::string_view role, double value) {
    require(true, "finite", caller, role, value);
}

void check_not_negative(std::string_view caller, std::string_view role, double value) {
    require(value >= 0, "finite and at least 0", caller, role, value);
}

void check_positive(std::string_view caller, std::string_view role, double value) {
    require(value > 0, "finite and above 0", caller, role, value);
}

void check_fraction(std::string_view caller, std::string_view role, double value) {
    require(value >= 0 && value <= 1, "between 0 and 1", caller, role, value);
}

}  // namespace fluxnn::detail
