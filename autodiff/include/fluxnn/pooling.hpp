/// \file
/// The pooling ops, over the spatial axes of (N, C, spatial...). Their layers are in pool.hpp.
#pragma once

#include <fluxnn/tensor.hpp>
#include <fluxnn/window.hpp>

namespace fluxnn {

/// How a maximum pool slides its window.
struct MaxPoolOptions {
    Ints stride{};           ///< one integer, or one for each spatial axis; the window, unless given
    Padding pad = 0;         ///< widths or a rule, shorter than the dilated window. It never gives the maximum
    Ints dilation = 1;       ///< between the window's taps: one integer, or one for each spatial axis
    bool ceil_mode = false;  ///< rounds the output length up
};

/// How a mean pool slides its window, and what it divides by.
struct MeanPoolOptions {
    Ints stride{};                  ///< one integer, or one for each spatial axis; the window, unless given
    Padding pad = 0;                ///< zeros: widths or a rule, shorter than the dilated window
    Ints dilation = 1;              ///< between the window's taps: one integer, or one for each spatial axis
    bool ceil_mode = false;         ///< rounds the output length up. The overhang never counts in the divisor
    bool count_include_pad = true;  ///< declared padding counts in the divisor
};

/// The maximum of each window over the spatial axes of (N, C, spatial...). It never sees the padding, propagates NaN,
/// and gives the gradient to the first of tied elements.
Tensor maxpool(const Tensor& x, const Extents& window, const MaxPoolOptions& options = {});
/// The mean of each window over the spatial axes of (N, C, spatial...). By default, padding counts as zeros.
Tensor meanpool(const Tensor& x, const Extents& window, const MeanPoolOptions& options = {});

/// Pools (N, C, spatial...) to (N, C, output...) by maxima. On an axis of n positions, output i of m takes the
/// positions [floor(i n / m), ceil((i + 1) n / m)).
Tensor adaptive_maxpool(const Tensor& x, const Extents& output);
/// Pools (N, C, spatial...) to (N, C, output...) by means. On an axis of n positions, output i of m takes the positions
/// [floor(i n / m), ceil((i + 1) n / m)).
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
