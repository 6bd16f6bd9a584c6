// Pooling layers on (N, C, spatial...), with 1, 2 or 3 spatial axes. Their ops are in pooling.hpp.
#pragma once

#include <fluxnn/pooling.hpp>
#include <fluxnn/walk.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn {

/// The largest element of each window, never the padding. The first of tied elements gets the gradient.
class MaxPool : public Windowed {
public:
    explicit MaxPool(const Extents& window, const MaxPoolOptions& options = {});
    /// Takes `MaxPool({2, 2})`, which could otherwise mean a copy.
    explicit MaxPool(std::initializer_list<Integer> window) : MaxPool(Extents(window)) {}

    Tensor operator()(const Tensor& x) const;
    bool ceil_mode() const { return window_.ceil_mode(); }
    std::string describe() const;
    std::string geometry() const { return window_text(); }
    FLUXNN_LAYER(MaxPool)
};

/// The mean of each window. Ceil mode's overhang is never counted.
class MeanPool : public Windowed {
public:
    explicit MeanPool(const Extents& window, const MeanPoolOptions& options = {});
    explicit MeanPool(std::initializer_list<Integer> window) : MeanPool(Extents(window)) {}

    Tensor operator()(const Tensor& x) const;
    bool ceil_mode() const { return window_.ceil_mode(); }
    bool count_include_pad() const { return count_include_pad_; }
    std::string describe() const;
    std::string geometry() const;
    FLUXNN_LAYER(MeanPool)

private:
    bool count_include_pad_;
};

using LPPoolOptions = MaxPoolOptions;

/// (the sum of x^p over each window)^(1/p), without the padding. A window whose sum is 0 passes no gradient.
class LPPool : public Windowed {
public:
    LPPool(const Extents& window, double p, const LPPoolOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    std::string geometry() const;
    FLUXNN_LAYER(LPPool)

private:
    double p_;
};

/// Pools any input to this size, with PyTorch's bins.
class AdaptiveMaxPool {
public:
    explicit AdaptiveMaxPool(const Extents& output);
    explicit AdaptiveMaxPool(std::initializer_list<Integer> output) : AdaptiveMaxPool(Extents(output)) {}

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(AdaptiveMaxPool)

private:
    Ints output_;
};

/// Likewise, with the mean.
class AdaptiveMeanPool {
public:
    explicit AdaptiveMeanPool(const Extents& output);
    explicit AdaptiveMeanPool(std::initializer_list<Integer> output) : AdaptiveMeanPool(Extents(output)) {}

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(AdaptiveMeanPool)

private:
    Ints output_;
};

/// Pools every spatial axis to length 1.
struct GlobalMaxPool {
    Tensor operator()(const Tensor& x) const;
    std::string describe() const { return "GlobalMaxPool()"; }
    FLUXNN_LAYER(GlobalMaxPool)
};

/// Likewise, with the mean.
struct GlobalMeanPool {
    Tensor operator()(const Tensor& x) const;
    std::string describe() const { return "GlobalMeanPool()"; }
    FLUXNN_LAYER(GlobalMeanPool)
};

}  // namespace fluxnn
