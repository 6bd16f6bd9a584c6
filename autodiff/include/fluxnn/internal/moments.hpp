#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

struct Moments {
    Tensor mean;
    Tensor variance;  ///< divided by n
};

/// Of a floating tensor, over axes that are counted from the front. The results keep them, at length 1.
Moments moments(const Tensor& x, const Ints& axes);

/// Layer normalisation over these axes. The weight and the bias may be none.
Tensor standardised(const Tensor& x, const Ints& axes, const Tensor& weight, const Tensor& bias, double eps);
/// Divides by the root mean square over these axes. The weight may be none.
Tensor rms_normalised(const Tensor& x, const Ints& axes, const Tensor& weight, double eps);

/// The square root, with the derivative 0 at 0 that a norm has.
Tensor norm_from_squares(const Tensor& sum);

}  // namespace fluxnn::detail
