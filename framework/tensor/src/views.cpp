// Shapes, strides, and the tensors made by giving memory new ones.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/other_threads.hpp>
#include <fluxnn/internal/spare_blocks.hpp>
#include <fluxnn/internal/text.hpp>

#include <numeric>

namespace fluxnn::detail {
namespace {

constinit std::atomic<std::uint64_t> next_id = 1;

/// Returns `view`. On shapes there is no memory to share, so an op says how it follows from `x`.
template <class View>
Tensor viewed(const char* name, const View& how, Tensor view, const Tensor& x) {
    if (is_on_shapes(view)) [[unlikely]] {
        view = view.device() == Device::shape_only() ? view : empty(view.shape(), view.dtype(), Device::shape_only());
        emit(name, how, view, x);
    }
    return view;
}

/// The axis that is `depth` steps from the innermost in memory.
Index axis_at_depth(Index depth, Index rank, Layout layout) {
    if (layout == Layout::channels_first || rank < 3 || depth == rank - 1) {
        return rank - 1 - depth;
    }
    return depth == 0 ? 1 : rank - depth;
}

Layout layout_of_strides(const Shape& shape, const Ints& strides) {
    bool spatial = false;
    for (Index axis = 2; axis < shape.size(); ++axis) {
        if (shape[axis] > 1) {
            if (strides[1] == 0 || strides[1] > std::abs(strides[axis])) {
                return Layout::channels_first;
            }
            spatial = true;
        }
    }
    return spatial ? Layout::channels_last : Layout::channels_first;
}

/// The strides that show the elements of `x`, in row-major order, under another shape; if there are any.
std::optional<Ints> reshaped_strides(const Tensor& x, const Shape& shape) {
    Ints strides = shape;
    Index source = x.rank();
    Index run_left = 1;  // what the new axes have not yet used of a run of evenly spaced elements
    Index step = 1;
    for (Index axis = shape.size() - 1; axis >= 0; --axis) {
        while (run_left % shape[axis] != 0) {
            --source;
            if (run_left == 1) {
                step = x.strides()[source];
            } else if (x.shape()[source] != 1 && x.strides()[source] != step * run_left) {
                return std::nullopt;
            }
            run_left *= x.shape()[source];
        }
        strides[axis] = step;
        step *= shape[axis];
        run_left /= shape[axis];
    }
    return strides;
}

}  // namespace

Tensor make_tensor(std::shared_ptr<Storage> storage, Index offset, const Shape& shape, const Ints& strides, DType dtype,
                   Device device, Layout layout) {
    const Index size = element_count(shape);
    // On shapes, only a graph's operands have a storage, which is their name.
    return Tensor(std::allocate_shared<TensorData>(
        Recycling<TensorData>(), size > 0 || device == Device::shape_only() ? std::move(storage) : nullptr, offset,
        shape, strides, size, next_id.fetch_add(1, std::memory_order_relaxed), OtherThreadsWatch::this_thread(), device,
        dtype, shape.size() < 3 ? Layout::channels_first : layout));
}

std::uint64_t next_tensor_id() { return next_id.load(std::memory_order_relaxed); }

Index element_count(const Shape& shape) {
    constexpr Index max_elements = Index{1} << 48;
    if (shape.size() > max_rank) {
        throw ShapeError("Tensor", text("shape ", shape, " has more than ", max_rank, " axes"));
    }
    Index extent = 1;  // of the non-empty axes, since strides are products of those
    bool empty = false;
    for (const Index length : shape) {
        if (length < 0) {
            throw ShapeError("Tensor", text("shape ", shape, " has a negative length"));
        }
        empty = empty || length == 0;
        if (__builtin_mul_overflow(extent, std::max<Index>(length, 1), &extent) || extent > max_elements) {
            throw ShapeError("Tensor", text("shape ", shape, " is too large: the limit is 2^48 elements"));
        }
    }
    return empty ? 0 : extent;
}

Ints dense_strides(const Shape& shape, Layout layout) {
    Ints strides = shape;
    Index step = 1;
    for (Index depth = 0; depth < shape.size(); ++depth) {
        const Index axis = axis_at_depth(depth, shape.size(), layout);
        strides[axis] = step;
        step *= std::max<Index>(shape[axis], 1);
    }
    return strides;
}

bool is_dense(const Tensor& x, Layout layout) {
    const TensorData& data = x.data();
    Index step = 1;
    for (Index depth = 0; data.size > 0 && depth < data.shape.size(); ++depth) {
        const Index axis = axis_at_depth(depth, data.shape.size(), layout);
        if (data.shape[axis] != 1 && data.strides[axis] != step) {
            return false;
        }
        step *= data.shape[axis];
    }
    return true;
}

Tensor wrap_storage(std::shared_ptr<Storage> storage, const Shape& shape, DType dtype, Device device, Layout layout) {
    return make_tensor(std::move(storage), 0, shape, dense_strides(shape, layout), dtype, device, layout);
}

Tensor strided_view(const Tensor& x, const Shape& shape, const Ints& strides, Index offset) {
    const TensorData& data = x.data();
    return make_tensor(data.storage, data.offset + offset, shape, strides, data.dtype, data.device,
                       layout_of_strides(shape, strides));
}

Tensor alias(const Tensor& x) {
    const TensorData& data = x.data();
    Tensor y = make_tensor(data.storage, data.offset, data.shape, data.strides, data.dtype, data.device, data.layout);
    return viewed("copy", op::Copy{}, std::move(y), x);
}

Tensor with_layout(const Tensor& x, Layout layout) {
    if (!is_dense(x, layout)) {
        return copy_of(x, x.dtype(), layout);
    }
    const TensorData& data = x.data();
    Tensor y = make_tensor(data.storage, data.offset, data.shape, dense_strides(data.shape, layout), data.dtype,
                           data.device, layout);
    return viewed("copy", op::Copy{}, std::move(y), x);
}

Tensor permuted_view(const Tensor& x, const Ints& order) {
    Shape shape;
    Ints strides;
    for (const Index axis : order) {
        shape.push_back(x.shape()[axis]);
        strides.push_back(x.strides()[axis]);
    }
    return viewed("permutedims", op::Permute{order}, strided_view(x, shape, strides), x);
}

Tensor transposed_view(const Tensor& x) {
    if (is_on_shapes(x)) {
        Ints order = x.shape();
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[-1], order[-2]);
        return permuted_view(x, order);
    }
    Shape shape = x.shape();
    Ints strides = x.strides();
    std::swap(shape[-1], shape[-2]);
    std::swap(strides[-1], strides[-2]);
    return strided_view(x, shape, strides);
}

Tensor sliced_view(const Tensor& x, Index axis, Index start, Index count, Index step) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    shape[axis] = count;
    strides[axis] *= count > 1 ? step : 1;
    return viewed("slice", op::Slice{axis, start, step}, strided_view(x, shape, strides, start * x.strides()[axis]), x);
}

Tensor broadcast_view(const Tensor& x, const Shape& shape) {
    return viewed("broadcast_to", op::Broadcast{}, strided_view(x, shape, broadcast_strides(x, shape)), x);
}

Ints broadcast_strides(const Tensor& x, const Shape& shape) {
    const TensorData& data = x.data();
    Ints strides = shape;
    for (Index back = 1; back <= shape.size(); ++back) {
        strides[-back] = back <= data.shape.size() && data.shape[-back] != 1 ? data.strides[-back] : 0;
    }
    return strides;
}

Tensor along(const Tensor& vector, const Tensor& like, Index axis) {
    Shape shape = Ints::filled(like.rank(), 1);
    shape[axis] = vector.size();
    return reshaped(vector, shape);
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
    if (is_on_shapes(x)) {
        return emitted("reshape", op::Reshape{}, empty(shape, x.dtype(), x.device()), x);
    }
    if (!is_dense(x)) {
        if (const auto strides = reshaped_strides(x, shape)) {
            return strided_view(x, shape, *strides);
        }
    }
    return strided_view(dense(x), shape, dense_strides(shape));
}

}  // namespace fluxnn::detail
