#pragma once

#include <fluxnn/fluxnn.hpp>

namespace tabular {

using namespace fluxnn;

/// From rows (N, features) to one logit for each class, or to one number.
inline Chain make_model(std::int64_t features, std::int64_t outputs) {
    return Chain{Dense({features, 64}, relu), Dense({64, 64}, relu), Dense({64, outputs})};
}

}  // namespace tabular
