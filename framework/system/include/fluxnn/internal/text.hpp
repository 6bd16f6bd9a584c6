#pragma once

#include <functional>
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

/// What `name_of` gives for each item, with commas between.
template <class Items, class NameOf = std::identity>
std::string comma_list(const Items& items, const NameOf& name_of = {}) {
    std::string list;
    for (const auto& item : items) {
        list += text(list.empty() ? "" : ", ", std::invoke(name_of, item));
    }
    return list;
}

}  // namespace fluxnn::detail
