#pragma once

#include <fluxnn/internal/shared_code.hpp>

namespace fluxnn::detail {

/// Step i of a shuffle puts i in this place, from 0 to i, and moves what was there to place i.
FLUXNN_SHARED Index shuffle_target(double uniform, Index i) {
    return static_cast<Index>(uniform * static_cast<double>(i + 1));
}

}  // namespace fluxnn::detail
