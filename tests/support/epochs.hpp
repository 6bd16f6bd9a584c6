// For suites that loop over a DataLoader.
#pragma once

#include <fluxnn/tensor.hpp>

namespace test {

/// The values of one epoch of a loader's batches, in order.
template <class Loader>
std::vector<double> epoch_of(const Loader& loader) {
    std::vector<double> seen;
    for (const fluxnn::Tensor& batch : loader) {
        std::ranges::copy(batch.to_vector<double>(), std::back_inserter(seen));
    }
    return seen;
}

}  // namespace test
