#pragma once

#include "csv/cells.hpp"

namespace fluxnn::detail {

/// The first of the last few rows that is labelled as a total, or has the sums of the numbers above it.
std::optional<std::size_t> find_totals(const CsvCells& cells);

}  // namespace fluxnn::detail
