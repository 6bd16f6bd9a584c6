#pragma once

#include <fluxnn/gpu.hpp>

namespace test {

/// For comparing two runs bit for bit. A GPU's fastest convolution engine may add in any order.
struct Repeatable {
    Repeatable() { fluxnn::require_determinism(true); }
    ~Repeatable() { fluxnn::require_determinism(false); }
    Repeatable(const Repeatable&) = delete;
    Repeatable& operator=(const Repeatable&) = delete;
};

}  // namespace test
