// Sending values to elements, where those that meet are combined.
#include <fluxnn/indexing.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Where values go. The index has their rank, and their length on the axis.
struct Route {
    Index axis;
    Saved index;
    Index length;
    bool checked;

    /// What each value's element holds.
    Tensor read(const Tensor& result) const { return take(result, *index); }
    Tensor take(const Tensor& x, const Tensor& places) const {
        return gather(x, axis, places, checked ? IndexCheck::never : IndexCheck::later);
    }
    Tensor add(const Tensor& values) const { return added_up(values, axis, *index, length, checked); }
    /// How many values each element gets, in a shape that broadcasts to the elements.
    Tensor counts() const { return add(broadcast_to(ones({}, options_of(*index)), (*index).shape())); }
    /// Without a rule.
    Tensor combine(BinaryOp op, const Tensor& values, Scalar start) const {
        const Tensor result = empty(with_length(values.shape(), axis, length), values.dtype(),
                                    common_device("scatter", values.device(), *index), values.layout());
        return emitted("scatter", op::Scatter{axis, checked, op, {start}}, result, {values, *index});
    }
};

Route checked_route(ScatterOp op, const Tensor& values, Index axis, const Tensor& given, Index length) {
    if (op > ScatterOp::replace) {
        throw ArgumentError("scatter", "the op is not a ScatterOp");
    }
    if (op <= ScatterOp::multiply) {
        check_numbers("scatter", values);
    }
    axis = checked_axis("scatter", axis, values.rank());
    check_index_dtype("scatter", given);
    check_at_least("scatter", "length", length, values.size() > 0 ? 1 : 0);
    common_device("scatter", values.device(), given);
    const Tensor index = given.rank() == 1 ? along_axis(given, axis, values) : given;
    const auto fits = [](Index own, Index wanted) { return own == 1 || own == wanted; };
    if (!std::ranges::equal(index.shape(), values.shape(), fits) || index.shape()[axis] != values.shape()[axis]) {
        throw ShapeError("scatter",
                         text("an index of shape ", given.shape(), " does not give a position to each of the ",
                              values.shape()[axis], " slices on axis ", axis, " of values of shape ", values.shape()));
    }
    return {axis, index, length, has_data(values) && check_indices(index, length)};
}

/// What an element holds before any value comes.
Scalar start_of(ScatterOp op, DType dtype) {
    if (op != ScatterOp::max && op != ScatterOp::min) {
        return op == ScatterOp::multiply ? 1 : 0;
    }
    const bool lowest = op == ScatterOp::max;
    switch (dtype) {
        case DType::int64: return lowest ? std::numeric_limits<Index>::min() : std::numeric_limits<Index>::max();
        case DType::uint8: return lowest ? 0 : 255;
        case DType::boolean: return !lowest;
        default: return (lowest ? -1 : 1) * std::numeric_limits<double>::infinity();
    }
}

Tensor means(const Tensor& values, const Route& route) {
    const Tensor counts = maximum(route.counts(), 1);
    if (is_floating(values.dtype())) {
        return route.add(values) / cast(counts, values.dtype());
    }
    return cast(floor_divide(route.add(cast<Index>(values)), counts), values.dtype());
}

Tensor products(const Tensor& values, const Route& route) {
    const Tensor y = route.combine(BinaryOp::multiply, values, 1);
    return record_unary("scatter", y, values, [route, values = Saved(values)](In dy) {
        // A derivative is the product of the element's other values. Zeros cannot be divided out of it, so they are
        // kept apart, and a lone one stays a factor for the sake of second derivatives.
        const Tensor is_zero = *values == 0;
        const auto of_others = [&](const Tensor& x) { return route.read(route.add(x)) - x; };
        const Tensor other_zeros = of_others(cast<Index>(is_zero));
        const Tensor lone_zero = where(other_zeros == 1, of_others(where(is_zero, *values, 0)), 0);
        const Tensor factors = where(is_zero, 1, *values);
        const Tensor derivatives =
            route.read(products(factors, route)) / factors * where(other_zeros == 0, 1, lone_zero);
        return route.read(dy) * derivatives;
    });
}

Tensor extremes(BinaryOp op, const Tensor& values, const Route& route, Scalar start) {
    const Tensor y = route.combine(op, values, start);
    return record_unary("scatter", y, values, [route, values = Saved(values), y = Saved(y)](In dy) {
        const Tensor chosen = (*values == route.read(*y)) | isnan(*values);
        const Tensor ties = maximum(route.add(cast(chosen, dy.dtype())), 1);
        return where(chosen, route.read(dy / ties), 0);
    });
}

/// Each element's last value, or `otherwise`.
Tensor last_values(const Tensor& values, const Route& route, const Operand& otherwise) {
    const Tensor& index = *route.index;
    const Tensor places = along_axis(arange(index.shape()[route.axis], options_of(index)), route.axis, index);
    const Tensor last = route.combine(BinaryOp::maximum, broadcast_to(places, index.shape()), -1);
    return where(last < 0, otherwise, route.take(values, maximum(last, 0)));
}

Tensor scattered(ScatterOp op, const Tensor& values, const Route& route) {
    const Scalar start = start_of(op, values.dtype());
    if (values.size() == 0) {
        return full(with_length(values.shape(), route.axis, route.length), start, options_of(values));
    }
    switch (op) {
        case ScatterOp::add: return route.add(values);
        case ScatterOp::mean: return means(values, route);
        case ScatterOp::multiply: return products(values, route);
        case ScatterOp::max: return extremes(BinaryOp::maximum, values, route, start);
        case ScatterOp::min: return extremes(BinaryOp::minimum, values, route, start);
        default: return last_values(values, route, 0);
    }
}

}  // namespace

Tensor scatter(ScatterOp op, const Tensor& values, std::int64_t axis, const Tensor& index, std::int64_t length) {
    return in_name_of("scatter", [&] { return scattered(op, values, checked_route(op, values, axis, index, length)); });
}

Tensor scatter_into(ScatterOp op, const Tensor& x, const Tensor& values, std::int64_t axis, const Tensor& index,
                    ScatterOptions options) {
    return in_name_of("scatter_into", [&] {
        axis = checked_axis("scatter_into", axis, x.rank());
        check_alike("scatter_into", x, values);
        const Index length = x.shape()[axis];
        if (values.rank() != x.rank() || with_length(values.shape(), axis, length) != x.shape()) {
            throw ShapeError("scatter_into", text("values of shape ", values.shape(), " may differ from shape ",
                                                  x.shape(), " on axis ", axis, " only"));
        }
        const Route route = checked_route(op, values, axis, index, length);
        if (values.size() == 0) {
            return deepcopy(x);
        }
        if (op == ScatterOp::replace) {
            return last_values(values, route, x);
        }
        if (!options.include_self) {
            return where(route.counts() > 0, scattered(op, values, route), x);
        }
        const Tensor own = broadcast_to(along_axis(arange(length, options_of(index)), axis, x),
                                        with_length((*route.index).shape(), axis, length));
        return scattered(op, cat({x, values}, axis), {axis, cat({own, *route.index}, axis), length, route.checked});
    });
}

}  // namespace fluxnn
