#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace fluxnn::detail {

using TextRow = std::vector<std::string>;

/// How many characters some UTF-8 has.
std::size_t width_of(const std::string& words);

/// Prints rows as columns, with no line end after the last. The first `left` columns align left, and the others right.
void print_aligned(std::ostream& out, const std::vector<TextRow>& rows, std::size_t left);

}  // namespace fluxnn::detail
