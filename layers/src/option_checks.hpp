// Checking the options of layers, losses and initialisers.
#pragma once

#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/layer_support.hpp>

namespace fluxnn::detail {

/// One or more lengths, each at least 1.
inline void check_sizes(std::string_view caller, const Ints& sizes) {
    check_at_least(caller, "the number of sizes", sizes.size(), 1);
    for (const Index size : sizes) {
        check_at_least(caller, "a size", size, 1);
    }
}

/// As a constructor takes them: "8" or "{4, 8}".
inline std::string sizes_text(const Ints& sizes) { return sizes.size() == 1 ? text(sizes[0]) : Call::braced(sizes); }

}  // namespace fluxnn::detail
