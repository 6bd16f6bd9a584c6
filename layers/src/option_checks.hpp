// The real-valued options and the sizes of layers, losses and initialisers.
#pragma once

#include <fluxnn/internal/layer_support.hpp>

#include <cmath>

namespace fluxnn::detail {

inline void check_finite(std::string_view caller, std::string_view role, double value) {
    if (!std::isfinite(value)) {
        throw ArgumentError(caller, text(role, " must be finite, got ", value));
    }
}

inline void check_not_negative(std::string_view caller, std::string_view role, double value) {
    if (!std::isfinite(value) || value < 0) {
        throw ArgumentError(caller, text(role, " must be finite and not negative, got ", value));
    }
}

inline void check_fraction(std::string_view caller, std::string_view role, double value) {
    if (std::isnan(value) || value < 0 || value > 1) {
        throw ArgumentError(caller, text(role, " must be between 0 and 1, got ", value));
    }
}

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
