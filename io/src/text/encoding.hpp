#pragma once

#include <fluxnn/internal/input.hpp>

namespace fluxnn::detail {

bool is_utf8(std::string_view bytes);

/// The whole input as UTF-8 without a byte-order mark. `encoding` is a name that iconv knows. If it is empty, the input
/// is UTF-8 unless such a mark says otherwise.
std::string read_text(const Input& input, const std::string& encoding);

/// With ASCII letters in lower case, whatever the locale.
std::string lower_case(std::string_view words);

}  // namespace fluxnn::detail
