// Pooling layers on (N, C, spatial...), with 1, 2 or 3 spatial axes. Their ops are in pooling.hpp.
#pragma once

#include <fluxnn/pooling.hpp>
#include <fluxnn/walk.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn {

/// The largest element of each window, never the padding. The first of tied elements gets the gradient.
///
/// ```cpp
/// const MaxPool pool({2, 2});
/// const Tensor y = pool(randn({2, 3, 8, 8}));  // {2, 3, 4, 4}
/// ```
class MaxPool : public Windowed {
public:
    /// Makes a pool with 1 to 3 window lengths. The stride is the window, unless given.
    explicit MaxPool(const Extents& window, const MaxPoolOptions& options = {});
    /// Makes a pool whose stride is its window. It takes `MaxPool({2, 2})`, which could otherwise mean a copy.
    explicit MaxPool(std::initializer_list<Integer> window) : MaxPool(Extents(window)) {}

    /// The maximum of each window of (N, C, spatial...). A NaN in a window gives NaN.
    Tensor operator()(const Tensor& x) const;
    /// Whether output lengths are rounded up, so that the last window may overhang.
    bool ceil_mode() const { return window_.ceil_mode(); }
    /// The constructor call that the layer prints as, with its resolved padding.
    std::string describe() const;
    /// The window with its options, as text that a checkpoint stores and that loading compares.
    std::string geometry() const { return window_text(); }
    FLUXNN_LAYER(MaxPool)
};

/// The mean of each window. Ceil mode's overhang is never counted.
///
/// ```cpp
/// const MeanPool pool({3, 3}, {.stride = 2, .pad = 1});
/// const Tensor y = pool(randn({2, 3, 8, 8}));  // {2, 3, 4, 4}
/// ```
class MeanPool : public Windowed {
public:
    /// Makes a pool with 1 to 3 window lengths. The stride is the window, unless given.
    explicit MeanPool(const Extents& window, const MeanPoolOptions& options = {});
    /// Makes a pool whose stride is its window. It takes `MeanPool({2, 2})`, which could otherwise mean a copy.
    explicit MeanPool(std::initializer_list<Integer> window) : MeanPool(Extents(window)) {}

    /// The mean of each window of (N, C, spatial...).
    Tensor operator()(const Tensor& x) const;
    /// Whether output lengths are rounded up, so that the last window may overhang.
    bool ceil_mode() const { return window_.ceil_mode(); }
    /// Whether declared padding counts in the divisor.
    bool count_include_pad() const { return count_include_pad_; }
    /// The constructor call that the layer prints as, with its resolved padding.
    std::string describe() const;
    /// The window with its options, as text that a checkpoint stores and that loading compares.
    std::string geometry() const;
    FLUXNN_LAYER(MeanPool)

private:
    bool count_include_pad_;
};

/// The options of LPPool's constructor: `stride`, `pad`, `dilation` and `ceil_mode`.
using LPPoolOptions = MaxPoolOptions;

/// The sum of `x^p` over each window, to the power `1/p`, without the padding. A window whose sum is 0 passes no
/// gradient.
///
/// ```cpp
/// const LPPool pool({2, 2}, 2.0);
/// const Tensor y = pool(randn({2, 3, 8, 8}));  // {2, 3, 4, 4}
/// ```
class LPPool : public Windowed {
public:
    /// Makes a pool with 1 to 3 window lengths. A `p` that is not positive and finite is an `ArgumentError`.
    LPPool(const Extents& window, double p, const LPPoolOptions& options = {});

    /// The sum of `x^p` over each window of (N, C, spatial...), to the power `1/p`. No absolute value is taken.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as, with its resolved padding.
    std::string describe() const;
    /// The window with its options and `p`, as text that a checkpoint stores and that loading compares.
    std::string geometry() const;
    FLUXNN_LAYER(LPPool)

private:
    double p_;
};

/// Pools any input to a fixed spatial size by the maximum, with PyTorch's bins.
///
/// ```cpp
/// const AdaptiveMaxPool pool({4, 4});
/// const Tensor y = pool(randn({2, 3, 9, 13}));  // {2, 3, 4, 4}
/// ```
class AdaptiveMaxPool {
public:
    /// Makes a pool whose output has these 1 to 3 spatial lengths.
    explicit AdaptiveMaxPool(const Extents& output);
    /// Makes a pool whose output has the braced spatial lengths, as in `AdaptiveMaxPool({4, 4})`.
    explicit AdaptiveMaxPool(std::initializer_list<Integer> output) : AdaptiveMaxPool(Extents(output)) {}

    /// Pools (N, C, spatial...). Output i of m is the maximum of the positions `[floor(i n / m), ceil((i + 1) n / m))`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(AdaptiveMaxPool)

private:
    Ints output_;
};

/// Pools any input to a fixed spatial size by the mean, with PyTorch's bins.
///
/// ```cpp
/// const AdaptiveMeanPool pool({4, 4});
/// const Tensor y = pool(randn({2, 3, 9, 13}));  // {2, 3, 4, 4}
/// ```
class AdaptiveMeanPool {
public:
    /// Makes a pool whose output has these 1 to 3 spatial lengths.
    explicit AdaptiveMeanPool(const Extents& output);
    /// Makes a pool whose output has the braced spatial lengths, as in `AdaptiveMeanPool({4, 4})`.
    explicit AdaptiveMeanPool(std::initializer_list<Integer> output) : AdaptiveMeanPool(Extents(output)) {}

    /// Pools (N, C, spatial...). Output i of m is the mean of the positions `[floor(i n / m), ceil((i + 1) n / m))`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(AdaptiveMeanPool)

private:
    Ints output_;
};

/// Pools every spatial axis to length 1 by the maximum.
///
/// ```cpp
/// const GlobalMaxPool pool{};
/// const Tensor y = pool(randn({2, 3, 8, 8}));  // {2, 3, 1, 1}
/// ```
struct GlobalMaxPool {
    /// Each channel's maximum in (N, C, spatial...), whose 1 to 3 spatial axes stay, at length 1.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const { return "GlobalMaxPool()"; }
    FLUXNN_LAYER(GlobalMaxPool)
};

/// Pools every spatial axis to length 1 by the mean.
///
/// ```cpp
/// const GlobalMeanPool pool{};
/// const Tensor y = pool(randn({2, 3, 8, 8}));  // {2, 3, 1, 1}
/// ```
struct GlobalMeanPool {
    /// Each channel's mean in (N, C, spatial...), whose 1 to 3 spatial axes stay, at length 1.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const { return "GlobalMeanPool()"; }
    FLUXNN_LAYER(GlobalMeanPool)
};

}  // namespace fluxnn
