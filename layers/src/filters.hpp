// What Conv and ConvTranspose share.
#pragma once

#include <fluxnn/dense.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn::detail {

inline void check_groups(std::string_view caller, Index groups, Index channels) {
    check_at_least(caller, "the number of channels", channels, 1);
    check_at_least(caller, "groups", groups, 1);
    if (channels % groups != 0) {
        throw ArgumentError(caller, text(groups, " groups do not divide ", channels, " channels"));
    }
}

/// (whole, grouped / groups, kernel...).
inline Shape filter_shape(std::string_view caller, Index whole, Index grouped, Index groups, const Ints& kernel) {
    check_groups(caller, groups, whole);
    check_groups(caller, groups, grouped);
    Shape shape = kernel;
    shape.insert(0, grouped / groups);
    shape.insert(0, whole);
    return shape;
}

inline Ints kernel_of(std::string_view caller, const Tensor& weight) {
    if (weight.rank() < 3 || weight.size() == 0) {
        throw ShapeError(
            caller, text("expected a weight with two channel axes and then the kernel, got shape ", weight.shape()));
    }
    return weight.shape().from(2);
}

inline Tensor flipped_if(bool flip, const Tensor& weight) {
    return flip ? reverse(weight, axes_from(2, weight.rank())) : weight;
}

/// `check_bias`, beside the option that says whether one is `wanted`.
inline void check_given_bias(std::string_view caller, const Tensor& weight, const Tensor& bias, Index length,
                             bool wanted) {
    check_bias(caller, weight, bias, length);
    if (!wanted && !bias.is_none()) {
        throw ArgumentError(caller, "a bias was given beside .bias = false");
    }
}

}  // namespace fluxnn::detail
