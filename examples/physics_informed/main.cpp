// A network learns the motion of a damped oscillator from its equation alone, without any data:
//
//     u'' + 2 d u' + w² u = 0,    u(0) = 1,    u'(0) = 0.
//
// The loss holds the network's first and second derivatives, so the training step differentiates three times over.
#include <fluxnn/fluxnn.hpp>

#include <cmath>
#include <iostream>

#include "model.hpp"

using namespace fluxnn;
using namespace oscillator;

namespace {

constexpr double damping = 0.5;  // d
constexpr double frequency = 3;  // w

Tensor exact_solution(const Tensor& t) {
    const double w = std::sqrt(frequency * frequency - damping * damping);
    return exp(-damping * t) * (cos(w * t) + damping / w * sin(w * t));
}

/// df/dt at each of the times `t`. Each row depends on its own time only, so one gradient of the sum gives them all.
template <class F>
Tensor derivative(const F& f, const Tensor& t) {
    return gradient([&](const Tensor& times) { return sum(f(times)); }, t)[t];
}

/// How far the equation is from holding at these times.
Tensor residual_loss(const Chain& network, const Tensor& t) {
    const auto position = [&](const Tensor& times) { return solution(network, times); };
    const auto velocity = [&](const Tensor& times) { return derivative(position, times); };
    return mean(square(derivative(velocity, t) + 2 * damping * velocity(t) + frequency * frequency * position(t)));
}

/// A column of times from 0 to the end.
Tensor even_times(int count) { return reshape(f32(arange(count)), {-1, 1}) * (duration / (count - 1)); }

/// Returns the largest error.
double solve() {
    constexpr int steps = 6000;
    constexpr int points = 64;
    seed(1);
    const Chain network = make_network();
    const OptimiserState state = setup(Adam(), network);
    const OneCycle schedule(1e-2, steps);
    TrainStep step(residual_loss, network, state);
    const Tensor times = even_times(points);

    ProgressBar bar(steps);
    for (int i = 0; i < steps; ++i) {
        adjust(state, schedule(i));
        bar.step(step(times), points);
    }
    bar.finish();

    const Tensor t = even_times(401);
    return max(abs(solution(network, t) - exact_solution(t))).item<double>();
}

}  // namespace

int main() {
    try {
        const double error = solve();
        std::cout << "largest difference from the exact solution: " << error << '\n';
        return error < 1e-2 ? 0 : 1;
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
