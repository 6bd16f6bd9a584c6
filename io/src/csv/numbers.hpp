// Numbers as people write them in tables.
#pragma once

#include <optional>
#include <string>

namespace fluxnn::detail {

/// The cell as `std::from_chars` reads it, if it is a number with this decimal mark. The other of '.' and ',', a space
/// or an apostrophe may separate groups of three digits.
std::optional<std::string> plain_number(std::string_view cell, char decimal);

/// With either decimal mark.
bool is_number(std::string_view cell);

/// Empty, or a word such as NA.
bool is_missing_label(std::string_view cell);
/// Among numbers, a word that could be a label stands for a gap too, such as "none".
bool is_missing(std::string_view cell);

}  // namespace fluxnn::detail
