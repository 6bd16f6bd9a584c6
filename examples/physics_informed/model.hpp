#pragma once

#include <fluxnn/fluxnn.hpp>

namespace oscillator {

using namespace fluxnn;

inline constexpr double duration = 4;

inline Chain make_network() { return Chain{Dense({1, 32}, sin), Dense({32, 32}, sin), Dense({32, 1})}; }

/// The network's answer, in a form that meets both initial conditions whatever the weights.
inline Tensor solution(const Chain& network, const Tensor& t) {
    return 1 + square(tanh(t)) * network(t - duration / 2);
}

}  // namespace oscillator
