// Ops that give the same elements another shape.
#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Shape with_free_length(const Tensor& x, Shape shape) {
    std::int64_t* const free = std::ranges::find(shape, -1);
    if (std::ranges::any_of(shape, [&](const std::int64_t& length) { return length < 0 && &length != free; })) {
        throw ArgumentError("reshape", text("lengths cannot be negative, but for a single -1; got ", shape));
    }
    const Shape wanted = shape;
    if (free != shape.end()) {
        *free = 1;
        const Index others = element_count(shape);
        if (others == 0) {
            throw ShapeError("reshape", text("the -1 in ", wanted, " could be any length"));
        }
        *free = x.size() / others;
    }
    if (element_count(shape) != x.size()) {
        throw ShapeError("reshape",
                         text("cannot arrange the ", x.size(), " elements of shape ", x.shape(), " as ", wanted));
    }
    return shape;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
    const Shape resolved = with_free_length(x, shape);
    Tensor y = resolved == x.shape() && has_data(x) ? alias(x) : reshaped(x, resolved);
    return record_unary("reshape", std::move(y), x, [shape = x.shape()](In dy) { return reshape(dy, shape); });
}

Tensor flatten(const Tensor& x) {
    if (x.rank() == 0) {
        throw ShapeError("flatten", "expected a batch axis, got a single number");
    }
    return reshape(x, {x.shape()[0], element_count(x.shape().from(1))});
}

Tensor permutedims(const Tensor& x, const Ints& order) {
    if (order.size() != x.rank()) {
        throw ArgumentError(
            "permutedims", text("expected an order for the ", x.rank(), " axes of shape ", x.shape(), ", got ", order));
    }
    const Ints axes = checked_axes("permutedims", order, x.rank());
    return record_unary("permutedims", permuted_view(x, axes), x, [axes](In dy) {
        Ints inverse = axes;
        for (Index i = 0; i < axes.size(); ++i) {
            inverse[axes[i]] = i;
        }
        return permutedims(dy, inverse);
    });
}

Tensor transpose(const Tensor& x) {
    if (x.rank() < 2) {
        throw ShapeError("transpose", text("expected at least 2 axes, got shape ", x.shape()));
    }
    return record_unary("transpose", transposed_view(x), x, [](In dy) { return transpose(dy); });
}

Tensor unsqueeze(const Tensor& x, std::int64_t axis) {
    return reshape(x, with_axis(x.shape(), checked_axis("unsqueeze", axis, x.rank() + 1), 1));
}

Tensor squeeze(const Tensor& x, std::int64_t axis) {
    axis = checked_axis("squeeze", axis, x.rank());
    if (x.shape()[axis] != 1) {
        throw ShapeError("squeeze", text("expected length 1 on axis ", axis, ", got shape ", x.shape()));
    }
    return reshape(x, without_axis(x.shape(), axis));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
    if (broadcast_shape("broadcast_to", x.shape(), shape) != shape) {
        throw ShapeError("broadcast_to", text("cannot stretch shape ", x.shape(), " to ", shape));
    }
    return record_unary("broadcast_to", broadcast_view(x, shape), x,
                        [shape = x.shape()](In dy) { return sum_to(dy, shape); });
}

}  // namespace fluxnn
