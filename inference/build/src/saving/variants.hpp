// How a model's graph follows its dynamic lengths.
//
// A user's C++ sees a length as a plain integer, so only running it tells what it does. It is captured on shapes at
// every length if that is quick, and else at a sample of them. The lengths are divided until, in each part, the graphs
// have one form, and each of their numbers has a formula.
#pragma once

#include <fluxnn/internal/graph_text.hpp>

namespace fluxnn::detail {

/// The graph for one value of each of the model's lengths, or none if the model does not take those.
using TextAt = FunctionRef<std::optional<GraphText>(const Integers&)>;

/// Sets the `terms` of the lengths that can only get shorter along with others.
void find_sums(std::vector<NamedLength>& lengths, FunctionRef<bool(const Integers&)> takes);
/// Gives each sum the value that its terms ask for.
Integers with_sums(Integers at, const std::vector<NamedLength>& lengths);

/// The variants for all lengths from `least` on. It captures `budget` graphs, or as many more as the formulas need.
Variants find_variants(const SavedModel& model, TextAt text_at, Index least, Index budget);

}  // namespace fluxnn::detail
