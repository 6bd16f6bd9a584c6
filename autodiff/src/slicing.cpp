// Ops that take tensors apart and put them together.
#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Evenly spaced elements of one axis.
struct Run {
    Index axis;
    Index first;
    Index count;
    Index step = 1;

    Tensor view(const Tensor& x) const { return sliced_view(x, axis, first, count, step); }
};

Tensor take(const Tensor& x, const Run& run);

/// The adjoint of `take`: zeros of `shape`, with `part` in the run's elements.
Tensor place(const Tensor& part, const Run& run, const Shape& shape) {
    const Tensor y = empty(shape, part.dtype(), part.device(), part.layout());
    emit("place", op::SliceGradient{{run.axis, run.first, run.step}}, y, part);
    return record_unary("place", y, part, [run](In dy) { return take(dy, run); });
}

Tensor take(const Tensor& x, const Run& run) {
    return record("slice", run.view(x), {x}, [run, shape = x.shape(), layout = x.layout()](Backward& back) {
        // In place, so that taking an axis apart costs its length and not the square of it.
        const auto add_to = [run](const Tensor& whole, const Tensor& part) {
            const Tensor elements = run.view(whole);
            emit("add", op::Binary{BinaryOp::add}, elements, {elements, part});
        };
        if (has_data(back.dy)) {
            back.give_part(shape, layout, add_to, [run](In whole) { return take(whole, run); });
        } else {
            back.give(0, [&] { return place(back.dy, run, shape); });
        }
    });
}

void check_some(std::string_view caller, const std::vector<Tensor>& parts) {
    if (parts.empty()) {
        throw ArgumentError(caller, "expected at least one tensor");
    }
}

/// Views hold no elements, so nothing else stops a list of them from outgrowing the memory.
constexpr Index max_parts = Index{1} << 24;

}  // namespace

Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end, std::int64_t step) {
    axis = checked_axis("slice", axis, x.rank());
    check_at_least("slice", "step", step, 1);
    const Index length = x.shape()[axis];
    const Index first = begin < 0 ? begin + length : begin;
    const Index last = end == to_end ? length : end < 0 ? end + length : end;
    if (first < 0 || first > last || last > length) {
        throw ShapeError("slice", text("[", begin, ", ", end == to_end ? length : end, ") does not lie on axis ", axis,
                                       " of shape ", x.shape()));
    }
    return take(x, {axis, first, first == last ? 0 : (last - first - 1) / step + 1, step});
}

Tensor selectdim(const Tensor& x, std::int64_t axis, std::int64_t index) {
    axis = checked_axis("selectdim", axis, x.rank());
    const Index length = x.shape()[axis];
    if (index < -length || index >= length) {
        throw ShapeError("selectdim",
                         text("position ", index, " does not lie on axis ", axis, " of shape ", x.shape()));
    }
    return squeeze(take(x, {axis, index < 0 ? index + length : index, 1}), axis);
}

Tensor reverse(const Tensor& x, const Ints& axes) {
    const Tensor y =
        emitted("reverse", op::Reverse{AxisSet::of(checked_axes("reverse", axes, x.rank()))}, empty_like(x), x);
    return record_unary("reverse", y, x, [axes](In dy) { return reverse(dy, axes); });
}

Tensor cat(const std::vector<Tensor>& parts, std::int64_t axis) {
    check_some("cat", parts);
    const Tensor& first = parts.front();
    axis = checked_axis("cat", axis, first.rank());
    Shape shape = first.shape();
    Device device = first.device();
    Layout layout = Layout::channels_first;
    std::vector<Run> runs;
    Index total = 0;
    for (const Tensor& part : parts) {
        shape[axis] = part.rank() == first.rank() ? part.shape()[axis] : 0;
        if (part.shape() != shape) {
            throw ShapeError(
                "cat", text("shapes ", first.shape(), " and ", part.shape(), " may differ on axis ", axis, " only"));
        }
        check_same_dtype("cat", first, part);
        device = common_device("cat", device, part);
        layout = part.layout() == Layout::channels_last ? part.layout() : layout;
        runs.push_back({axis, total, shape[axis]});
        total = element_count({total + shape[axis]});
    }
    shape[axis] = total;
    const Tensor y = emitted("cat", op::Concatenate{axis}, empty(shape, first.dtype(), device, layout), parts);
    return record("cat", y, parts, [runs = std::move(runs)](Backward& back) {
        for (std::size_t i = 0; i < runs.size(); ++i) {
            back.give(i, [&] { return take(back.dy, runs[i]); });
        }
    });
}

Tensor stack(const std::vector<Tensor>& parts, std::int64_t axis) {
    check_some("stack", parts);
    axis = checked_axis("stack", axis, parts.front().rank() + 1);
    std::vector<Tensor> slabs;
    for (const Tensor& part : parts) {
        check_shape("stack", "every part", part, parts.front().shape());
        slabs.push_back(unsqueeze(part, axis));
    }
    return cat(slabs, axis);
}

std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis) {
    axis = checked_axis("chunk", axis, x.rank());
    const Index length = x.shape()[axis];
    if (count < 1 || count > std::max<Index>(length, length == 0 ? 1024 : 1)) {
        throw ArgumentError("chunk",
                            text("cannot cut axis ", axis, " of shape ", x.shape(), " into ", count, " parts"));
    }
    check_can_make("chunk", count, "parts", max_parts);
    const Index size = ceil_div(length, count);
    std::vector<Tensor> parts;
    parts.reserve(count);
    for (Index i = 0; i < count; ++i) {
        parts.push_back(slice(x, axis, std::min(i * size, length), std::min((i + 1) * size, length)));
    }
    return parts;
}

std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t axis) {
    axis = checked_axis("split", axis, x.rank());
    const Index length = x.shape()[axis];
    std::vector<Tensor> parts;
    Index first = 0;
    for (const Index size : sizes) {
        if (size < 0 || size > length - first) {
            break;
        }
        parts.push_back(take(x, {axis, first, size}));
        first += size;
    }
    if (parts.size() < sizes.size() || first < length) {
        throw ShapeError("split",
                         text("the sizes (", comma_list(sizes), ") do not fill axis ", axis, " of shape ", x.shape()));
    }
    return parts;
}

Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes) {
    const Ints checked = checked_axes("roll", axes, x.rank());
    if (shifts.size() != axes.size() || axes.empty()) {
        throw ArgumentError("roll", text("expected a shift for each of one or more axes, got ", shifts, " for ", axes));
    }
    Tensor y = x;
    for (Index i = 0; i < axes.size(); ++i) {
        const Index length = x.shape()[checked[i]];
        const Index cut = length - floor_mod(shifts[i], std::max<Index>(length, 1));
        y = cat({slice(y, checked[i], cut), slice(y, checked[i], 0, cut)}, checked[i]);
    }
    return y;
}

std::vector<Tensor> unstack(const Tensor& x, std::int64_t axis) {
    const Index count = x.shape()[checked_axis("unstack", axis, x.rank())];
    check_can_make("unstack", count, "parts", max_parts);
    std::vector<Tensor> parts(count);
    for (Index i = 0; i < std::ssize(parts); ++i) {
        parts[i] = selectdim(x, axis, i);
    }
    return parts;
}

Tensor detail::surround(const Tensor& x, const Ints& widths, Scalar value) {
    Shape shape = x.shape();
    std::vector<Run> runs;
    for (Index axis = 0; axis < x.rank(); ++axis) {
        shape[axis] += widths[2 * axis] + widths[2 * axis + 1];
        if (shape[axis] != x.shape()[axis]) {
            runs.push_back({axis, widths[2 * axis], x.shape()[axis]});
        }
    }
    const Tensor y =
        emitted("pad", op::PadConstant{widths, {value}}, empty(shape, x.dtype(), x.device(), x.layout()), x);
    return record_unary("pad", y, x, [runs](In dy) {
        Tensor middle = dy;
        for (const Run& run : runs) {
            middle = take(middle, run);
        }
        return middle;
    });
}

}  // namespace fluxnn
