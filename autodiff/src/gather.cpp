#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_index(std::string_view caller, const Tensor& x, const Tensor& index) {
    check_index_dtype(caller, index);
    if (index.rank() != x.rank()) {
        throw ShapeError(caller, text("expected an index with the ", x.rank(), " axes of shape ", x.shape(),
                                      ", got shape ", index.shape()));
    }
}

/// Which positions of an axis an op takes or adds to.
struct Picked {
    Index axis;
    Saved index;
    bool checked;

    void add_to(const Tensor& target, const Tensor& values) const {
        emit("scatter_add", op::ScatterAdd{axis, checked}, target, {values, *index, target});
    }
};

Tensor scattered(const Tensor& values, const Picked& picked, Index length);

Tensor gathered(const Tensor& x, const Picked& picked) {
    const Tensor& index = *picked.index;
    const Shape result = broadcast_shape("gather", with_length(x.shape(), picked.axis, 1), index.shape());
    Tensor y = empty(result, x.dtype(), common_device("gather", x.device(), index), x.layout());
    emit("gather", op::Gather{picked.axis, picked.checked}, y, {x, index});
    return record("gather", std::move(y), {x}, [picked, shape = x.shape(), layout = x.layout()](Backward& back) {
        const Index length = shape[picked.axis];
        if (!has_data(back.dy) || with_length(back.dy.shape(), picked.axis, length) != shape) {
            back.give(0, [&] { return sum_to(scattered(back.dy, picked, length), shape); });
        } else {
            back.give_part(
                shape, layout, [picked](In whole, In part) { picked.add_to(whole, part); },
                [picked](In whole) { return gathered(whole, picked); });
        }
    });
}

Tensor scattered(const Tensor& values, const Picked& picked, Index length) {
    Tensor y = empty(with_length(values.shape(), picked.axis, length), values.dtype(),
                     common_device("scatter_add", values.device(), *picked.index), values.layout());
    emit("fill", op::Fill{0}, y);
    picked.add_to(y, values);
    return record_unary("scatter_add", std::move(y), values,
                        [picked, shape = values.shape()](In dy) { return broadcast_to(gathered(dy, picked), shape); });
}

}  // namespace

Tensor detail::gather(const Tensor& x, std::int64_t axis, const Tensor& index, IndexCheck check) {
    axis = checked_axis("gather", axis, x.rank());
    check_index("gather", x, index);
    const Index length = x.shape()[axis];
    const bool takes_any = element_count(broadcast_shape("gather", with_length(x.shape(), axis, 1), index.shape())) > 0;
    if (length == 0 && takes_any) {
        throw ShapeError("gather", text("axis ", axis, " of shape ", x.shape(), " has nothing to take"));
    }
    const bool has_values = takes_any && common_device("gather", x.device(), index) != Device::shape_only();
    const bool checked =
        check == IndexCheck::never || (check == IndexCheck::now && has_values && check_indices(index, length));
    return gathered(x, {axis, index, checked});
}

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index) {
    return detail::gather(x, axis, index, IndexCheck::now);
}

Tensor detail::added_up(const Tensor& values, Index axis, const Tensor& index, Index length, bool checked) {
    return scattered(values, {axis, index, checked}, length);
}

Tensor scatter_add(const Tensor& values, std::int64_t axis, const Tensor& index, std::int64_t length) {
    axis = checked_axis("scatter_add", axis, values.rank());
    check_numbers("scatter_add", values);
    check_index("scatter_add", values, index);
    check_at_least("scatter_add", "length", length, values.size() > 0 ? 1 : 0);
    if (broadcast_shape("scatter_add", values.shape(), index.shape()) != values.shape()) {
        throw ShapeError("scatter_add", text("an index of shape ", index.shape(),
                                             " does not broadcast to the values' shape ", values.shape()));
    }
    common_device("scatter_add", values.device(), index);
    return scattered(values, {axis, index, has_data(values) && check_indices(index, length)}, length);
}

}  // namespace fluxnn
