#pragma once

#include <fluxnn/window.hpp>

#include <string>

namespace fluxnn {

/// A layer with a sliding window. Its constructor resolves every option to integers.
class Windowed {
public:
    const Ints& kernel() const { return window_.kernel(); }
    const Ints& stride() const { return window_.stride(); }
    /// (before, after) for each spatial axis in turn.
    const Ints& pad() const { return window_.pad(); }
    const Ints& dilation() const { return window_.dilation(); }

protected:
    explicit Windowed(const Window& window) : window_(window) {}
    /// The part of `geometry()` that every such layer has.
    std::string window_text() const;

    Window window_;
};

}  // namespace fluxnn
