#pragma once

#include <fluxnn/data_loader.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

/// Draws a DataLoader's observations in proportion to its `.weights`.
class WeightedSampler {
public:
    /// Checks the options against the `count` of observations.
    WeightedSampler(Index count, const DataLoaderOptions& options);

    /// How many observations an epoch has.
    Index samples() const { return samples_; }
    /// A pure function of its arguments.
    std::vector<Index> order(std::uint64_t seed, Index epoch) const;

private:
    std::vector<Index> with_replacement(const Rng& rng) const;
    std::vector<Index> without_replacement(const Rng& rng) const;

    std::vector<Index> rows_;      ///< those whose weight is above 0
    std::vector<double> weights_;  ///< theirs
    Index samples_;
    bool replaces_;
};

}  // namespace fluxnn::detail
