#include "data/weighted_sampler.hpp"

#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/random_uses.hpp>

#include <cmath>

namespace fluxnn::detail {
namespace {

std::vector<double> uniform_numbers(Index count, const Rng& rng) {
    return rand({count}, {.dtype = DType::float64, .rng = rng}).to_vector<double>();
}

}  // namespace

WeightedSampler::WeightedSampler(Index count, const DataLoaderOptions& options)
    : samples_(options.samples.value_or(count)), replaces_(options.replacement) {
    check_shape("DataLoader", "the weights", options.weights, {count});
    check_readable("DataLoader", options.weights);
    check_at_least("DataLoader", "samples", samples_, 0);
    Index row = 0;
    for (const double weight : options.weights.to_vector<double>()) {
        if (weight < 0 || !std::isfinite(weight)) {
            throw ArgumentError("DataLoader",
                                text("weights must be finite and at least 0, but observation ", row, " has ", weight));
        }
        if (weight > 0) {
            rows_.push_back(row);
            weights_.push_back(weight);
        }
        ++row;
    }
    if (samples_ > std::ssize(rows_) && (rows_.empty() || !replaces_)) {
        throw ArgumentError("DataLoader",
                            text("cannot draw ", samples_, " samples", replaces_ ? "" : " without replacement", ": ",
                                 rows_.size(), " of the weights are above 0"));
    }
}

std::vector<Index> WeightedSampler::order(std::uint64_t seed, Index epoch) const {
    if (samples_ == 0) {
        return {};
    }
    const Rng rng = generator_for(RandomUse::batch_order, seed, rows_.size());
    rng.advance(epoch);
    return allocating("DataLoader", [&] { return replaces_ ? with_replacement(rng) : without_replacement(rng); });
}

std::vector<Index> WeightedSampler::with_replacement(const Rng& rng) const {
    const double largest = std::ranges::max(weights_);  // dividing by it keeps the total finite
    std::vector<double> ends(weights_.size());
    double total = 0;
    std::ranges::transform(weights_, ends.begin(), [&](double weight) { return total += weight / largest; });
    const std::vector<double> draws = uniform_numbers(samples_, rng);
    std::vector<Index> order(draws.size());
    std::ranges::transform(draws, order.begin(), [&](double draw) {
        return rows_[std::upper_bound(ends.begin(), ends.end() - 1, draw * total) - ends.begin()];
    });
    return order;
}

/// A race in which each observation's time is exponential, with its weight as the rate (Efraimidis and Spirakis, 2006).
std::vector<Index> WeightedSampler::without_replacement(const Rng& rng) const {
    const std::vector<double> draws = uniform_numbers(std::ssize(rows_), rng);
    std::vector<std::pair<double, Index>> log_times(rows_.size());
    for (std::size_t i = 0; i < rows_.size(); ++i) {
        log_times[i] = {std::log(-std::log1p(-draws[i])) - std::log(weights_[i]), rows_[i]};
    }
    std::ranges::partial_sort(log_times, log_times.begin() + samples_);
    std::vector<Index> order(samples_);
    std::ranges::transform(std::span(log_times).first(samples_), order.begin(), &std::pair<double, Index>::second);
    return order;
}

}  // namespace fluxnn::detail
