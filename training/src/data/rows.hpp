// The order in which observations come, and how they become a batch.
#pragma once

#include <fluxnn/data_loader.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/transformed.hpp>

namespace fluxnn::detail {

void check_observation(std::string_view caller, Index count, Index index);

/// 0 to count - 1: in order without a seed, else shuffled as a pure function of the arguments.
std::vector<Index> observation_order(Index count, RandomUse use, std::optional<std::uint64_t> seed, Index epoch);

/// Nothing unless a seed is `needed`: then the given one, or else a draw from the default generator.
std::optional<std::uint64_t> seed_if(bool needed, std::optional<std::uint64_t> given);

/// An epoch's observations, as a pure function of its arguments.
using Sampler = std::function<std::vector<Index>(std::uint64_t seed, Index epoch)>;
/// Draws `samples` of `count` observations in proportion to the options' `.weights`, which it checks.
Sampler weighted_sampler(Index count, Index samples, const DataLoaderOptions& options);

/// Puts `observe(i)` together as one batch, for each place in `rows`. It copies each as it comes, so a dataset may
/// reuse its memory.
std::vector<Tensor> collate(std::span<const Index> rows, FunctionRef<std::vector<ObservedPart>(Index)> observe);

/// The places in `order` of each class's observations, for classes in ascending order. It checks `classes`.
std::vector<std::vector<Index>> places_by_class(std::string_view caller, const Tensor& classes,
                                                const std::vector<Index>& order);

/// `order` with the observations of part 0 first, then those of part 1, and so on. `parts` has one for each place.
std::vector<Index> by_parts(const std::vector<Index>& order, const std::vector<Index>& parts);

}  // namespace fluxnn::detail
