#pragma once

#include <fluxnn/window.hpp>

#include <string>

namespace fluxnn {

/// A layer with a sliding window. Its constructor resolves every option to integers, but for a SamePad with `per_call`.
class Windowed {
public:
    const Ints& kernel() const { return window_.kernel(); }
    const Ints& stride() const { return window_.stride(); }
    /// (before, after) for each spatial axis in turn. If it depends on the input, it is the largest.
    const Ints& pad() const { return window_.pad(); }
    /// The padding of an input of shape (N, C, spatial...).
    Ints pad_for(const Shape& input) const { return window_.pad_for(input); }
    const Ints& dilation() const { return window_.dilation(); }

protected:
    explicit Windowed(const Window& window) : window_(window) {}
    /// The part of `geometry()` that every such layer has.
    std::string window_text() const;

    Window window_;
};

}  // namespace fluxnn
