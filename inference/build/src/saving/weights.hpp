// A known value as the weight of a product, a convolution, a recurrence or an embedding.
#pragma once

#include <fluxnn/internal/weight.hpp>

#include "saving/constant_pool.hpp"

namespace fluxnn::detail {

/// `axis` is that of the output channels. One that was made of 8-bit integers stays so, in any precision.
std::shared_ptr<const Weight> weight_of(Known& known, Precision precision, Index axis);

}  // namespace fluxnn::detail
