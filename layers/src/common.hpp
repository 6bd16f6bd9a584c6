// What most layers, losses and initialisers need: the usual ops, and checks of their sizes.
#pragma once

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/gather.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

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
