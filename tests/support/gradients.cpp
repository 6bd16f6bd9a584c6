#include "support/gradients.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/reductions.hpp>

namespace test {

using namespace fluxnn;

namespace {

/// The same weights in both precisions.
Tensor weighted_sum(const Tensor& y, std::uint64_t seed) {
    return sum(y * cast(randn(y.shape(), {.device = y.device(), .rng = Rng(seed)}), y.dtype()));
}

Outcome matches_differences(const Function& scalar, const Inputs& inputs, const char* order) {
    constexpr double step = 1e-6;
    const Gradients grads = gradient(scalar, inputs);
    for (std::size_t which = 0; which < inputs.size(); ++which) {
        const std::vector<double> original = inputs[which].to_vector<double>();
        const auto moved = [&](std::size_t element, double by) {
            std::vector<double> changed = original;
            changed[element] += by;
            Inputs others = inputs;
            others[which] = values(inputs[which].shape(), changed, DType::float64);
            return scalar(others).item<double>();
        };
        std::vector<double> slopes;
        slopes.reserve(original.size());
        for (std::size_t element = 0; element < original.size(); ++element) {
            slopes.push_back((moved(element, step) - moved(element, -step)) / (2 * step));
        }
        Outcome outcome = close(grads[inputs[which]], tensor<double>(inputs[which].shape(), slopes), 1e-6);
        if (!outcome) {
            outcome.message() << ", in the " << order << " derivative for input " << which;
            return outcome;
        }
    }
    return true;
}

}  // namespace

Inputs random_inputs(const std::vector<Shape>& shapes) {
    Inputs inputs;
    for (const Shape& shape : shapes) {
        inputs.push_back(randn(shape, on_device(DType::float64)));
    }
    return inputs;
}

Outcome differentiates(const Function& f, const Inputs& inputs) {
    // The sine makes the gradient that reaches `f` depend on the inputs, so that linear ops' rules are differentiated
    // too.
    const Function first = [&](const Inputs& in) { return weighted_sum(sin(f(in)), 1); };
    const Function second = [&](const Inputs& in) {
        const Gradients grads = gradient(first, in);
        Tensor total = zeros({}, options_of(in[0]));
        for (std::size_t which = 0; which < in.size(); ++which) {
            total = total + weighted_sum(grads[in[which]], 2 + which);
        }
        return total;
    };
    const Outcome outcome = matches_differences(first, inputs, "first");
    return outcome ? matches_differences(second, inputs, "second") : outcome;
}

Inputs value_and_gradients(const Function& f, const Inputs& inputs) {
    Inputs results(1);
    const Gradients grads = gradient([&](const Inputs& in) { return weighted_sum(results[0] = f(in), 1); }, inputs);
    for (const Tensor& input : inputs) {
        results.push_back(grads[input]);
    }
    return results;
}

}  // namespace test
