#include <cmath>

#include "data/rows.hpp"

namespace fluxnn::detail {
namespace {

/// An observation whose weight is above 0.
struct Candidate {
    Index row;
    double weight;
};

std::vector<double> uniform_numbers(Index count, const Rng& rng) {
    return rand({count}, {.dtype = DType::float64, .rng = rng}).to_vector<double>();
}

std::vector<Index> with_replacement(const std::vector<Candidate>& candidates, Index samples, const Rng& rng) {
    // Dividing by the largest weight keeps the total finite.
    const double largest = std::ranges::max(candidates, {}, &Candidate::weight).weight;
    double total = 0;
    const auto ends = transformed(candidates, [&](const Candidate& next) { return total += next.weight / largest; });
    return transformed(uniform_numbers(samples, rng), [&](double draw) {
        return candidates[std::upper_bound(ends.begin(), ends.end() - 1, draw * total) - ends.begin()].row;
    });
}

/// A race in which each observation's time is exponential, with its weight as the rate (Efraimidis and Spirakis, 2006).
std::vector<Index> without_replacement(const std::vector<Candidate>& candidates, Index samples, const Rng& rng) {
    const std::vector<double> draws = uniform_numbers(std::ssize(candidates), rng);
    std::vector<std::pair<double, Index>> log_times(candidates.size());
    for (std::size_t i = 0; i < candidates.size(); ++i) {
        log_times[i] = {std::log(-std::log1p(-draws[i])) - std::log(candidates[i].weight), candidates[i].row};
    }
    std::ranges::partial_sort(log_times, log_times.begin() + samples);
    return transformed(std::span(log_times).first(samples), &std::pair<double, Index>::second);
}

}  // namespace

Sampler weighted_sampler(Index count, Index samples, const DataLoaderOptions& options) {
    check_shape("DataLoader", "the weights", options.weights, {count});
    check_readable("DataLoader", options.weights);
    check_at_least("DataLoader", "samples", samples, 0);
    std::vector<Candidate> candidates;
    Index row = 0;
    for (const double weight : options.weights.to_vector<double>()) {
        if (weight < 0 || !std::isfinite(weight)) {
            throw ArgumentError("DataLoader",
                                text("weights must be finite and at least 0, but observation ", row, " has ", weight));
        }
        if (weight > 0) {
            candidates.push_back({row, weight});
        }
        ++row;
    }
    if (samples > std::ssize(candidates) && (candidates.empty() || !options.replacement)) {
        throw ArgumentError("DataLoader",
                            text("cannot draw ", samples, " samples", options.replacement ? "" : " without replacement",
                                 ": ", candidates.size(), " of the weights are above 0"));
    }
    const auto draw = options.replacement ? with_replacement : without_replacement;
    return [candidates = std::move(candidates), samples, draw](std::uint64_t seed, Index epoch) {
        const Rng rng = generator_for(RandomUse::batch_order, seed, candidates.size());
        rng.advance(epoch);
        return allocating("DataLoader",
                          [&] { return samples > 0 ? draw(candidates, samples, rng) : std::vector<Index>(); });
    };
}

}  // namespace fluxnn::detail
