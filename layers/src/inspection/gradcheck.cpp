#include <fluxnn/gradcheck.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/tape.hpp>

#include <cmath>
#include <unordered_set>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// What a forward pass may advance: a layer's buffers and generators, and the default generator.
class Snapshot : Walker {
public:
    explicit Snapshot(ModelRef model) {
        generators_.emplace_back(Rng(), Rng().state());
        model.walk(*this);
    }

    void restore() const {
        for (const auto& [rng, state] : generators_) {
            rng.set_state(state);
        }
        for (const auto& [buffer, values] : buffers_) {
            copyto(buffer, values);
        }
    }

private:
    void tensor(Tensor& value, bool trainable) override {
        if (!trainable) {
            buffers_.emplace_back(value, deepcopy(value));
        }
    }
    void generator(Rng& rng) override { generators_.emplace_back(rng, rng.state()); }

    std::vector<std::pair<Rng, Rng::State>> generators_;
    std::vector<std::pair<Tensor, Tensor>> buffers_;
};

/// A layer and its inputs, independent of the caller's, with every floating tensor in one type.
struct Trial {
    Trial(const Layer& given, const Tensors& arguments, DType dtype) : layer(converted(given, {}, dtype)) {
        for (const Tensor& x : arguments) {
            inputs.push_back(deepcopy(is_floating(x.dtype()) ? cast(x, dtype) : x));
        }
    }

    Layer layer;
    Tensors inputs;
};

/// Describes the first floating tensor that a call uses, although it neither made it, was given it, nor names it.
std::string first_unnamed(const Trial& trial) {
    std::unordered_set<std::uint64_t> named;
    for (const NamedTensor& part : named_tensors(std::tie(trial.layer, trial.inputs))) {
        named.insert(part.value.id());
    }
    const Snapshot start(trial.layer);
    const std::uint64_t first_new = next_tensor_id();
    std::string found;
    const auto see = [&](const Tensor& x) {
        // The author of a function has vouched for whatever it holds, and an imported graph converts its own constants.
        if (found.empty() && !x.is_none() && is_floating(x.dtype()) && x.id() < first_new && !named.contains(x.id()) &&
            !RunningLayer::is_inside("<function>") && !RunningLayer::is_inside("OnnxModel")) {
            found = use_of(x);
        }
    };
    watch_inputs([&] { trial.layer.apply(trial.inputs); }, see);
    start.restore();
    return found;
}

/// An unnamed tensor is not converted, so one of float32 stops the float64 trial before it can be seen.
std::string first_unnamed_of_any_type(const Trial& trial) {
    try {
        return first_unnamed(trial);
    } catch (const ArgumentError&) {
        std::string found;
        try {
            found = first_unnamed({trial.layer, trial.inputs, DType::float32});
        } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report
        }
        if (found.empty()) {
            throw;
        }
        return found;
    }
}

/// One number that depends on every floating output, through fixed random weights.
Tensor probe(const Tensors& outputs) {
    const Rng rng = generator_for(RandomUse::gradcheck, 1);
    Tensor total;
    for (const Tensor& y : outputs) {
        if (!y.is_none() && is_floating(y.dtype())) {
            const Tensor term = sum(f64(y) * randn(y.shape(), {DType::float64, y.device(), rng}));
            total = total.is_none() ? term : total + term;
        }
    }
    if (total.is_none()) {
        throw ArgumentError("gradcheck", "the layer has no floating output");
    }
    return total;
}

/// The floating inputs and the parameters, each once.
std::vector<NamedTensor> targets_of(const Layer& layer, const Tensors& inputs) {
    std::vector<NamedTensor> targets = named_tensors(layer);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        targets.push_back({text("input ", i), inputs[i], true});
    }
    std::unordered_set<std::uint64_t> seen;
    std::erase_if(targets, [&](const NamedTensor& target) {
        const Tensor& value = target.value;
        return !target.trainable || !is_floating(value.dtype()) || value.size() == 0 || !seen.insert(value.id()).second;
    });
    if (targets.empty()) {
        throw ArgumentError("gradcheck", "there is no parameter and no floating input to check");
    }
    return targets;
}

template <class Evaluate>
double central_difference(const Tensor& x, Index index, double step, const Evaluate& evaluate) {
    std::vector<double> values = x.to_vector<double>();
    const double centre = values[index];
    const auto move_to = [&](double value) {
        values[index] = value;
        copyto(x, borrow(values.data(), x.shape()));
    };
    move_to(centre + step);
    const double above = evaluate();
    move_to(centre - step);
    const double below = evaluate();
    move_to(centre);
    return (above - below) / (2 * step);
}

}  // namespace

GradcheckReport gradcheck(const Layer& layer, const Tensors& inputs, const GradcheckOptions& options) {
    check_not_negative("gradcheck", "tolerance", options.tolerance);
    check_at_least("gradcheck", "samples", options.samples, 1);
    check_positive("gradcheck", "step", options.step);
    const Trial trial(layer, inputs, DType::float64);
    if (std::string unnamed = first_unnamed_of_any_type(trial); !unnamed.empty()) {
        return {.passed = false, .unnamed = std::move(unnamed)};
    }
    const Layer& copy = trial.layer;
    const Tensors& arguments = trial.inputs;
    const std::vector<NamedTensor> targets = targets_of(copy, arguments);
    for (const NamedTensor& target : targets) {
        check_readable("gradcheck", target.value);
    }
    const Snapshot start(copy);
    const auto run = [&](const auto&...) { return probe(copy.apply(arguments)); };
    const Gradients grads = gradient(run, copy, arguments);
    start.restore();
    // A tape without targets gives these calls the same mode.
    const auto evaluate = [&] {
        Tensor value;
        differentiate({.are_trained = true}, [&] { return value = run(); });
        start.restore();
        return value.item<double>();
    };

    GradcheckReport worst;
    const Rng rng = generator_for(RandomUse::gradcheck, 2);
    for (const NamedTensor& target : targets) {
        const std::vector<double> analytic = grads[target.value].to_vector<double>();
        std::vector<Index> chosen = randperm(target.value.size(), {.rng = rng}).to_vector<Index>();
        chosen.resize(std::min(target.value.size(), options.samples));
        for (const Index index : chosen) {
            const double numeric = central_difference(target.value, index, options.step, evaluate);
            const double error = std::abs(analytic[index] - numeric) / (1 + std::abs(numeric));
            if (error >= worst.error || std::isnan(error)) {
                worst = {error <= options.tolerance, error, target.path, index, analytic[index], numeric};
            }
        }
    }
    return worst;
}

std::ostream& operator<<(std::ostream& out, const GradcheckReport& report) {
    if (!report.unnamed.empty()) {
        return out << "gradcheck failed: the layer uses a tensor that no FLUXNN_LAYER names, " << report.unnamed
                   << ". It would never be trained, moved or saved. Name its field, and make that a Buffer if it is a "
                      "constant.";
    }
    return out << text("gradcheck ", report.passed ? "passed" : "failed", ": the largest error is ", report.error,
                       ", at element ", report.index, " of ", report.where, " (gradient ", report.analytic,
                       ", finite differences ", report.numeric, ')');
}

}  // namespace fluxnn
