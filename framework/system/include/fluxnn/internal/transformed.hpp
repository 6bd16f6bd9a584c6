#pragma once

#include <functional>
#include <vector>

namespace fluxnn::detail {

/// The results of `f` for each item, which it sees in order.
template <class Range, class F>
auto transformed(const Range& items, const F& f) {
    std::vector<std::decay_t<decltype(std::invoke(f, *items.begin()))>> results;
    results.reserve(items.size());
    for (const auto& item : items) {
        results.push_back(std::invoke(f, item));
    }
    return results;
}

}  // namespace fluxnn::detail
