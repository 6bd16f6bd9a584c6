#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <string_view>

namespace fluxnn::detail::os {

/// Whether `out` is a standard stream that goes to a terminal, and one that knows colours and cursor movements.
bool is_terminal(const std::ostream* out);

/// Writes UTF-8 so that a terminal shows it, whatever its code page.
void write_utf8(std::ostream& out, std::string_view words);

/// The width of the terminal that `out` goes to, if there is one and it tells.
std::optional<std::size_t> terminal_columns(const std::ostream* out);

}  // namespace fluxnn::detail::os
