#pragma once

#include <fluxnn/padding.hpp>

#include <optional>
#include <string_view>

namespace fluxnn {

/// The lengths of a kernel or window. It must be a list, because its length is the layer's rank.
struct Extents {
    /// A braced list with a length for each spatial axis, as in `{3, 3}`.
    Extents(std::initializer_list<Integer> list) : lengths(list) {}
    /// A vector with a length for each spatial axis.
    template <WholeNumber T>
    Extents(const std::vector<T>& list) : lengths(list) {}
    /// A list with a length for each spatial axis.
    Extents(const Ints& list) : lengths(list) {}

    Ints lengths;  ///< one for each spatial axis, in the order (D, H, W)
};

/// A sliding window with its options resolved: one integer for each spatial axis, and two in `pad`. Only a SamePad with
/// `per_call` stays a rule.
class Window {
public:
    /// Tells a model's walk that there is no parameter inside.
    using holds_no_parameters = void;

    /// Resolves the options for a kernel of 1 to 3 axes. It throws an ArgumentError, in the name of `caller`, for
    /// anything that no input could satisfy.
    Window(std::string_view caller, const Ints& kernel, const Ints& stride, const Padding& pad, const Ints& dilation,
           bool ceil_mode = false);

    /// The number of spatial axes, from 1 to 3.
    std::int64_t rank() const { return kernel_.size(); }
    /// The number of taps on each spatial axis.
    const Ints& kernel() const { return kernel_; }
    /// How far the window moves from one output to the next, on each spatial axis.
    const Ints& stride() const { return stride_; }
    /// How far apart the taps lie, on each spatial axis.
    const Ints& dilation() const { return dilation_; }
    /// The padding, as (before, after) for each axis in turn. If it depends on the input, it is the largest.
    const Ints& pad() const { return pad_; }
    /// The padding of an input (N, C, spatial...). Another rank is a ShapeError.
    Ints pad_for(const Shape& input) const;
    /// Where the odd element goes, if the padding depends on the input.
    std::optional<Side> per_call() const { return per_call_; }
    /// Whether the output's lengths are rounded up, not down.
    bool ceil_mode() const { return ceil_mode_; }
    /// How many elements the window covers on a spatial axis, from the first tap to the last.
    std::int64_t span(std::int64_t axis) const { return dilation_[axis] * (kernel_[axis] - 1) + 1; }

private:
    Ints resolve(std::string_view caller, const Padding& pad) const;

    Ints kernel_;
    Ints stride_;
    Ints dilation_;
    Ints pad_;
    bool ceil_mode_;
    std::optional<Side> per_call_;
};

}  // namespace fluxnn
