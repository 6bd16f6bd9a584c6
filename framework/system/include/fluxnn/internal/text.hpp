#pragma once

#include <locale>
#include <sstream>
#include <string>

namespace fluxnn::detail {

/// The parts as a stream would print them, whatever the user's locale.
template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    (out << ... << parts);
    return out.str();
}

}  // namespace fluxnn::detail
