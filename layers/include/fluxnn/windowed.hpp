#pragma once

#include <fluxnn/window.hpp>

#include <string>

namespace fluxnn {

/// The base of the layers with a sliding window: the convolutions, MaxPool, MeanPool and LPPool. Their constructors
/// resolve every option to integers, but for a SamePad with `per_call`.
class Windowed {
public:
    /// The window's length on each spatial axis, before dilation.
    const Ints& kernel() const { return window_.kernel(); }
    /// The step between windows on each spatial axis.
    const Ints& stride() const { return window_.stride(); }
    /// The padding, as (before, after) for each spatial axis in turn. If it depends on the input, it is the largest.
    const Ints& pad() const { return window_.pad(); }
    /// The padding of an input of shape (N, C, spatial...), as (before, after) for each spatial axis in turn. Another
    /// rank is a `ShapeError`.
    Ints pad_for(const Shape& input) const { return window_.pad_for(input); }
    /// The step between the window's taps on each spatial axis.
    const Ints& dilation() const { return window_.dilation(); }

protected:
    /// Keeps a window whose options are already resolved.
    explicit Windowed(const Window& window) : window_(window) {}
    /// The kernel, stride, padding, dilation and ceil mode as text: the part of `geometry()` that every such layer has.
    std::string window_text() const;

    Window window_;  ///< the layer's window, with its options resolved
};

}  // namespace fluxnn
