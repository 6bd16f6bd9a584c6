// numpy.pad. Like NumPy, it goes axis by axis, so later axes fill the corners from what earlier ones added.
#include <fluxnn/pad.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_form(std::string_view caller, std::string_view option, Index size, Index axes) {
    if (size != 1 && size != 2 && size != 2 * axes) {
        throw ArgumentError(caller, text(option, " takes one number, or (before, after) once or for each of the ", axes,
                                         " axes; got ", size, " numbers"));
    }
}

/// Entry `side` of (before, after, before, ...), from any of the three forms.
template <class List>
auto on_side(const List& list, Index side) {
    return list[side % std::ssize(list)];
}

/// The elements that the negative widths leave, and what is then to be added on each side of every axis.
struct Cropped {
    Cropped(const Tensor& x, Index first_axis, const Ints& widths) : kept(x), added(Ints::filled(2 * x.rank(), 0)) {
        Shape result = x.shape();
        for (Index axis = first_axis; axis < x.rank(); ++axis) {
            const Index before = on_side(widths, 2 * (axis - first_axis));
            const Index after = on_side(widths, 2 * (axis - first_axis) + 1);
            const Index begin = std::max<Index>(-before, 0);
            const Index end = x.shape()[axis] - std::max<Index>(-after, 0);
            if (begin > end) {
                throw ShapeError("pad", text("cannot crop ", begin + x.shape()[axis] - end, " elements from axis ",
                                             axis, " of shape ", x.shape()));
            }
            kept = slice(kept, axis, begin, end);
            added[2 * axis] = std::max<Index>(before, 0);
            added[2 * axis + 1] = std::max<Index>(after, 0);
            result[axis] += before + after;
        }
        element_count(result);  // refuses a huge result before any axis is filled
    }

    template <class Fill>
    Tensor filled_by(const Fill& fill) const {
        Tensor y = kept;
        for (Index axis = 0; axis < kept.rank(); ++axis) {
            if (added[2 * axis] + added[2 * axis + 1] > 0) {
                y = fill(y, axis, added[2 * axis], added[2 * axis + 1]);
            }
        }
        return y;
    }

    Tensor kept;
    Ints added;
};

Tensor copy_elements(const Tensor& x, Index axis, Index before, Index after, PadMode mode) {
    const Index length = x.shape()[axis];
    const Shape shape = with_length(Ints::filled(x.rank(), 1), axis, before + length + after);
    const Tensor positions =
        emitted("pad map", op::IndexMap{length, before, mode}, empty(shape, DType::int64, x.device()));
    return gather(x, axis, positions, IndexCheck::never);
}

/// From the end value, on the outside, towards the edge element.
Tensor ramp(const Tensor& edge, Index axis, Index width, double end, bool is_after) {
    const Tensor steps = along_axis(arange(width, options_of(edge)), axis, edge);
    return (is_after ? width - 1 - steps : steps) * ((edge - end) / width) + end;
}

Tensor statistic(const Tensor& nearest, Index axis, PadMode mode) {
    constexpr ReduceOptions keep{.keepdims = true};
    switch (mode) {
        case PadMode::maximum: return max(nearest, {axis}, keep);
        case PadMode::minimum: return min(nearest, {axis}, keep);
        case PadMode::mean: return mean(nearest, {axis}, keep);
        default: return median(nearest, axis, keep);
    }
}

/// What goes on one side of an axis, for the modes that do not copy elements.
Tensor border(const Tensor& x, Index axis, Index width, Index side, const PadOptions& options) {
    const bool is_after = side % 2 == 1;
    const Shape shape = with_length(x.shape(), axis, width);
    if (options.mode == PadMode::constant || width == 0) {
        return broadcast_to(full({}, on_side(options.value.list, side), options_of(x)), shape);
    }
    const bool ramps = options.mode == PadMode::linear_ramp;
    const Index wanted = ramps ? 1 : on_side(options.stat_length, side);
    const Index count = wanted == 0 ? x.shape()[axis] : std::min(wanted, x.shape()[axis]);
    Tensor nearest = is_after ? slice(x, axis, -count) : slice(x, axis, 0, count);
    // NumPy works these out in float64 for integers, then rounds a ramp down and a statistic to the nearest.
    const bool rounds = !is_floating(x.dtype()) && options.mode != PadMode::maximum && options.mode != PadMode::minimum;
    nearest = rounds ? f64(nearest) : nearest;
    const Tensor values = ramps ? ramp(nearest, axis, width, on_side(options.value.list, side).as<double>(), is_after)
                                : statistic(nearest, axis, options.mode);
    return broadcast_to(rounds ? cast(ramps ? floor(values) : round(values), x.dtype()) : values, shape);
}

}  // namespace

void detail::check_pad(std::string_view caller, std::int64_t axes, const Ints& widths, const PadOptions& options) {
    check_form(caller, "widths", widths.size(), axes);
    check_form(caller, "value", std::ssize(options.value.list), axes);
    check_form(caller, "stat_length", options.stat_length.size(), axes);
    per_axis(caller, "a width", widths, widths.size(), -max_window_value);
    per_axis(caller, "stat_length", options.stat_length, options.stat_length.size(), 0);
    if (options.mode > PadMode::median) {
        throw ArgumentError(caller, "the mode is not a PadMode");
    }
}

Tensor detail::pad_from(const Tensor& x, std::int64_t first_axis, const Ints& widths, const PadOptions& options) {
    check_pad("pad", x.rank() - first_axis, widths, options);
    const Cropped cropped(x, first_axis, widths);
    if (options.mode == PadMode::constant && options.value.list.size() == 1) {
        return surround(cropped.kept, cropped.added, options.value.list[0]);
    }
    const Tensor padded = cropped.filled_by([&](const Tensor& y, Index axis, Index before, Index after) {
        if (options.mode != PadMode::constant && y.shape()[axis] == 0) {
            throw ShapeError("pad", text("axis ", axis, " of shape ", y.shape(), " is empty, so ", options.mode,
                                         " has nothing to fill from"));
        }
        if (options.mode >= PadMode::edge && options.mode <= PadMode::wrap) {
            return copy_elements(y, axis, before, after, options.mode);
        }
        const Index side = 2 * (axis - first_axis);
        return cat({border(y, axis, before, side, options), y, border(y, axis, after, side + 1, options)}, axis);
    });
    return padded.id() == cropped.kept.id() ? deepcopy(padded) : padded;
}

Tensor pad(const Tensor& x, const Ints& widths, const PadOptions& options) { return pad_from(x, 0, widths, options); }

Tensor detail::pad_with(const Tensor& x, const Ints& widths, const PadFunction& fill) {
    check_pad("pad", x.rank(), widths, {});
    check_function("pad", fill);
    return Cropped(x, 0, widths).filled_by([&](const Tensor& y, Index axis, Index before, Index after) {
        Tensor filled = fill(y, axis, before, after);
        check_shape("pad", "the function's result", filled,
                    with_length(y.shape(), axis, before + y.shape()[axis] + after));
        check_alike("pad", filled, y);
        return filled;
    });
}

}  // namespace fluxnn
