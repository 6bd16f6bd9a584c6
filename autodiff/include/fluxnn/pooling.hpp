// The pooling ops, over the spatial axes of (N, C, spatial...). Their layers are in pool.hpp.
#pragma once

#include <fluxnn/tensor.hpp>
#include <fluxnn/window.hpp>

namespace fluxnn {

struct MaxPoolOptions {
    Ints stride{};  ///< the window, unless given
    Padding pad = 0;
    Ints dilation = 1;
    bool ceil_mode = false;  ///< rounds the output length up
};

struct MeanPoolOptions {
    Ints stride{};
    Padding pad = 0;
    Ints dilation = 1;
    bool ceil_mode = false;
    bool count_include_pad = true;  ///< declared padding counts in the divisor
};

/// Never sees the padding, propagates NaN, and gives the gradient to the first of tied elements.
Tensor maxpool(const Tensor& x, const Extents& window, const MaxPoolOptions& options = {});
Tensor meanpool(const Tensor& x, const Extents& window, const MeanPoolOptions& options = {});

/// Output i of m takes the positions [floor(i n / m), ceil((i + 1) n / m)).
Tensor adaptive_maxpool(const Tensor& x, const Extents& output);
Tensor adaptive_meanpool(const Tensor& x, const Extents& output);

namespace detail {

/// Resolves a pool's options, and refuses padding as long as the window.
Window pool_window(std::string_view caller, const Ints& window, const Ints& stride, const Padding& pad,
                   const Ints& dilation, bool ceil_mode);
template <class Options>
Window pool_window(std::string_view caller, const Extents& window, const Options& options) {
    return pool_window(caller, window.lengths, options.stride, options.pad, options.dilation, options.ceil_mode);
}
/// The checked output lengths of an adaptive pool.
Ints adaptive_output(std::string_view caller, const Ints& output);

Tensor maxpool(const Tensor& x, const Window& window);
Tensor meanpool(const Tensor& x, const Window& window, bool count_include_pad);

}  // namespace detail
}  // namespace fluxnn
