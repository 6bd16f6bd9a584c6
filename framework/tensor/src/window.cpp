#include <fluxnn/error.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn {

using namespace detail;

std::ostream& operator<<(std::ostream& out, PadMode mode) {
    constexpr std::array names{"constant",    "edge",    "reflect", "symmetric", "wrap",
                               "linear_ramp", "maximum", "minimum", "mean",      "median"};
    return out << "PadMode::" << names.at(static_cast<std::size_t>(mode));
}

Window::Window(std::string_view caller, const Ints& kernel, const Ints& stride, const Padding& pad,
               const Ints& dilation, bool ceil_mode)
    : ceil_mode_(ceil_mode) {
    if (kernel.empty() || kernel.size() > max_spatial_rank) {
        throw ArgumentError(caller, text("expected a kernel with 1, 2 or 3 axes, got ", kernel));
    }
    if (ceil_mode && pad.is_rule()) {
        throw ArgumentError(caller, "ceil_mode goes with integer padding only: a rule already fixes the output length");
    }
    kernel_ = per_axis(caller, "kernel", kernel, kernel.size(), 1);
    stride_ = per_axis(caller, "stride", stride, rank(), 1);
    dilation_ = per_axis(caller, "dilation", dilation, rank(), 1);
    if (const auto* same = std::get_if<SamePad>(&pad.value); same != nullptr && same->per_call) {
        if (!same->input.empty()) {
            throw ArgumentError(caller, "SamePad takes .input or .per_call, but not both");
        }
        per_call_ = same->extra;
    }
    pad_ = per_side(caller, "pad", resolve(caller, pad), rank(), 0);
}

Ints Window::pad_for(const Shape& input) const {
    check_spatial_rank("pad_for", input, rank());
    if (!per_call_) {
        return pad_;
    }
    // Only the remainder counts, and a length may be past the limit of an option.
    Ints lengths;
    for (Index axis = 0; axis < rank(); ++axis) {
        lengths.push_back((std::max<Index>(input[axis + 2], 1) - 1) % stride_[axis] + 1);
    }
    return resolve("pad_for", SamePad{*per_call_, lengths});
}

Ints Window::resolve(std::string_view caller, const Padding& pad) const {
    if (const auto* widths = std::get_if<Ints>(&pad.value)) {
        return *widths;
    }
    const auto* same = std::get_if<SamePad>(&pad.value);
    const bool sized = same != nullptr && !same->input.empty();
    const Ints input = sized ? per_axis(caller, "SamePad's input", same->input, rank(), 1) : Ints();
    Ints widths;
    for (Index axis = 0; axis < rank(); ++axis) {
        const Index unread = sized ? (input[axis] - 1) % stride_[axis] : 0;
        const Index total = std::max<Index>(0, span(axis) - 1 - unread);
        const Index before = same == nullptr ? total : same->extra == Side::after ? total / 2 : total - total / 2;
        widths.push_back(before);
        widths.push_back(total - before);
    }
    return widths;
}

namespace detail {
namespace {

void check_range(std::string_view caller, std::string_view option, const Ints& values, Index least) {
    for (const Index value : values) {
        if (value < least || value > max_window_value) {
            throw ArgumentError(caller, text(option, " must be at ", value < least ? "least " : "most ",
                                             value < least ? least : max_window_value, ", got ", value));
        }
    }
}

AxisGeometry axis_of(const Window& window, const Ints& pad, Index i) {
    return {.kernel = window.kernel()[i],
            .stride = window.stride()[i],
            .dilation = window.dilation()[i],
            .before = pad[2 * i],
            .after = pad[2 * i + 1]};
}

Shape image_shape(const Geometry& geometry, Index batch, Index channels, Index AxisGeometry::*length) {
    Shape shape{batch, channels};
    for (int axis = 0; axis < geometry.rank; ++axis) {
        shape.push_back(geometry.axes[axis].*length);
    }
    return shape;
}

}  // namespace

Ints per_axis(std::string_view caller, std::string_view option, const Ints& values, Index rank, Index least) {
    if (values.size() != 1 && values.size() != rank) {
        throw ArgumentError(caller,
                            text(option, " takes one integer, or one for each axis (", rank, "), got ", values));
    }
    check_range(caller, option, values, least);
    return values.size() == rank ? values : Ints::filled(rank, values[0]);
}

Ints per_side(std::string_view caller, std::string_view option, const Ints& values, Index rank, Index least) {
    if (values.size() != 1 && values.size() != rank && values.size() != 2 * rank) {
        throw ArgumentError(caller, text(option, " takes one integer, one for each axis (", rank,
                                         ") or (before, after) for each axis (", 2 * rank, "), got ", values));
    }
    check_range(caller, option, values, least);
    Ints sides;
    for (Index side = 0; side < 2 * rank; ++side) {
        sides.push_back(values[side * values.size() / (2 * rank)]);
    }
    return sides;
}

Shape Geometry::input_shape(Index batch, Index channels) const {
    return image_shape(*this, batch, channels, &AxisGeometry::input);
}

Shape Geometry::output_shape(Index batch, Index channels) const {
    return image_shape(*this, batch, channels, &AxisGeometry::output);
}

std::string_view axis_names(Index spatial_rank) {
    return spatial_rank == 1 ? "(N, C, W)" : spatial_rank == 2 ? "(N, C, H, W)" : "(N, C, D, H, W)";
}

void check_spatial_rank(std::string_view caller, const Shape& shape, Index spatial_rank) {
    if (shape.size() != spatial_rank + 2) {
        throw ShapeError(
            caller,
            text("expected ", spatial_rank + 2, " axes, ", axis_names(spatial_rank), ", got shape ", shape, '.',
                 shape.size() < spatial_rank + 2 ? " Add a missing batch or channel axis with unsqueeze(x, axis)."
                                                 : ""));
    }
}

Geometry window_geometry(std::string_view caller, const Window& window, const Shape& input) {
    check_spatial_rank(caller, input, window.rank());
    const Ints pad = window.pad_for(input);
    Geometry geometry{static_cast<int>(window.rank())};
    for (Index i = 0; i < window.rank(); ++i) {
        AxisGeometry& axis = geometry.axes[i];
        axis = axis_of(window, pad, i);
        axis.input = input[i + 2];
        const Index padded = axis.input + axis.before + axis.after;
        const Index room = padded - axis.span() + (window.ceil_mode() ? axis.stride - 1 : 0);
        axis.output = room < 0 ? 0 : room / axis.stride + 1;
        if (window.ceil_mode() && (axis.output - 1) * axis.stride >= axis.input + axis.before) {
            --axis.output;
        }
        if (axis.output < 1) {
            throw ShapeError(
                caller, text("the kernel spans ", axis.span(), " elements on axis ", i + 2, ", but shape ", input,
                             " has only ", padded, " there with its padding. Use more padding or a larger input."));
        }
    }
    return geometry;
}

Geometry transposed_geometry(std::string_view caller, const Window& window, const Ints& outpad, const Shape& input) {
    check_spatial_rank(caller, input, window.rank());
    Geometry geometry{static_cast<int>(window.rank())};
    for (Index i = 0; i < window.rank(); ++i) {
        AxisGeometry& axis = geometry.axes[i];
        axis = axis_of(window, window.pad(), i);
        axis.output = input[i + 2];
        axis.input = element_count({axis.output - 1, axis.stride}) + axis.span() - axis.before - axis.after + outpad[i];
        if (axis.input < 1) {
            throw ShapeError(caller, text("the padding leaves no output on axis ", i + 2, " of shape ", input,
                                          ". Use less padding or a larger input."));
        }
    }
    return geometry;
}

}  // namespace detail
}  // namespace fluxnn
