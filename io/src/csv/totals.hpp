#pragma once

#include "csv/cells.hpp"

namespace fluxnn::detail {

/// Whether the last row is labelled as a total, or most of its numbers are the sums of those above them.
bool ends_with_totals(const CsvCells& cells);

}  // namespace fluxnn::detail
