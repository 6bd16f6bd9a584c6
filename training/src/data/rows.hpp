// The order in which observations come.
#pragma once

#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <optional>

namespace fluxnn::detail {

void check_observation(std::string_view caller, Index count, Index index);

/// 0 to count - 1: in order without a seed, else shuffled as a pure function of the arguments.
std::vector<Index> observation_order(Index count, RandomUse use, std::optional<std::uint64_t> seed, Index epoch);

/// Nothing unless a seed is `needed`: then the given one, or else a draw from the default generator.
std::optional<std::uint64_t> seed_if(bool needed, std::optional<std::uint64_t> given);

}  // namespace fluxnn::detail
