// Random models from all the layers: float32 in both layouts against the general path in float64, and TrainStep against
// withgradient and update.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/backend.hpp>

#include <map>
#include <regex>

#include "support/plans.hpp"
#include "support/random_layers.hpp"
#include "support/repeatable.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(random_models_test)

using namespace fluxnn;
using namespace test;

namespace {

constexpr double tolerance = 1e-4;

struct Problem {
    Chain model;
    Tensor x;
    Tensor weights;  ///< of the outputs in the loss
};

/// Whether an error is one that a random layer's options, or its input's rank or lengths, may rightly cause.
bool is_misfit(const Error& error) {
    static const std::regex misfits(
        "expected (\\(N, |queries|a kernel with|an output size with|a multiple of|\\d+ channels on|\\d axes|"
        "exactly one of scale|more than one spatial element)|widths takes one number|groups do not divide|"
        "goes with integer padding only|CausalPad has no transposed form|outpad must be below|the kernel spans|"
        "padding must be shorter|the padding leaves no output|holds nothing but padding");
    return std::regex_search(error.what(), misfits);
}

/// The result's shape, unless the layer refuses this input or makes too much of it.
std::optional<Shape> try_layer(const LayerMaker& maker, const Dice& dice, const Shape& input, std::int64_t limit,
                               std::vector<Layer>& layers) {
    try {
        const Layer layer = maker.make(dice, input);
        trainmode(layer);  // which asks more of an input than test mode does
        const Tensor y = layer(zeros(input, {.device = Device::shape_only()}));
        trainmode(layer, false);
        if (y.size() <= limit) {
            layers.push_back(layer);
            return y.shape();
        }
    } catch (const Error& error) {
        if (!is_misfit(error)) {
            throw;
        }
    }
    return std::nullopt;
}

Problem random_problem(const Dice& dice, std::map<std::string, int>& uses) {
    const std::int64_t spatial = dice.pick({0, 1, 1, 2, 2, 2, 3});
    const Ints leading{dice.between(2, 3), dice.pick({1, 2, 3, 4, 8, 17})};
    const Shape input = image_shape(leading[0], leading[1], dice.list(spatial, 1, spatial == 3 ? 4 : 7));
    const bool embeds = spatial == 0 && dice.flip();
    std::vector<Layer> layers;
    Shape shape = input;
    if (embeds) {
        shape.push_back(dice.between(1, 6));
        layers.emplace_back(Embedding({5, shape[-1]}));
    }
    const std::vector<LayerMaker>& makers = layer_makers();
    for (const std::int64_t depth = dice.between(2, 5); std::ssize(layers) < depth;) {
        const LayerMaker& maker = makers[dice.between(0, std::ssize(makers) - 1)];
        if (const std::optional<Shape> next = try_layer(maker, dice, shape, 1500, layers)) {
            shape = *next;
            ++uses[maker.name];
        }
    }
    const Chain model(layers);
    // Fresh biases and scales are zeros and ones, which hide mistakes.
    for (const Tensor& parameter : trainables(model)) {
        copyto(parameter, parameter + 0.1 * randn_like(parameter));
    }
    return {model, embeds ? randint(0, 5, input) : randn(input), randn(shape)};
}

Problem converted(const Problem& problem, DType dtype, Device where, Layout layout) {
    const Tensor x = to(is_floating(problem.x.dtype()) ? cast(problem.x, dtype) : problem.x, where);
    return {dtype == DType::float64 ? f64(problem.model) : to(problem.model, where),
            layout == Layout::channels_last ? channels_last(x) : x, to(cast(problem.weights, dtype), where)};
}

/// As it is, if a layer has moved the batch to an axis whose length matters.
Problem with_more_samples(const Problem& problem, std::int64_t count) {
    Shape shape = problem.x.shape();
    shape[0] = count;
    try {
        const Tensor weights = randn(outputsize(problem.model, shape));
        return {problem.model, is_floating(problem.x.dtype()) ? randn(shape) : randint(0, 5, shape), weights};
    } catch (const ShapeError&) {
        return problem;
    }
}

Tensor loss(const Chain& model, const Tensor& x, const Tensor& weights) { return sum(model(x) * weights); }

Tensors values_of(const Chain& model) {
    Tensors values;
    std::ranges::transform(named_tensors(model), std::back_inserter(values), &NamedTensor::value);
    return values;
}

/// The training output, every gradient, the running statistics, and then the output in test mode.
Tensors results_of(const Problem& problem) {
    seed(1);
    Tensors targets = trainables(problem.model);
    if (is_floating(problem.x.dtype())) {
        targets.push_back(problem.x);
    }
    Tensors results(1);
    const Gradients grads =
        gradient([&](const Chain& m, const Tensors&) { return sum((results[0] = m(problem.x)) * problem.weights); },
                 problem.model, targets);
    for (const Tensor& target : targets) {
        results.push_back(grads[target]);
    }
    for (const NamedTensor& entry : named_tensors(problem.model)) {
        if (!entry.trainable) {
            results.push_back(entry.value);
        }
    }
    results.push_back(problem.model(problem.x));
    return results;
}

/// The same on the general path in float64, after moving every input and parameter by about `nudge`.
Tensors reference_results(const Problem& problem, double nudge = 0) {
    const detail::UseGeneralPath general;
    const Problem precise = converted(problem, DType::float64, Device::cpu(), Layout::channels_first);
    Tensors moving = nudge == 0 ? Tensors() : trainables(precise.model);
    if (nudge != 0 && is_floating(precise.x.dtype())) {
        moving.push_back(precise.x);
    }
    const Rng rng(2);
    for (const Tensor& value : moving) {
        copyto(value, value + nudge * randn(value.shape(), {.dtype = DType::float64, .rng = rng}));
    }
    return results_of(precise);
}

/// The largest difference, relative to its tensor's largest value. It is infinite for a NaN or another shape.
double distance(const Tensors& actual, const Tensors& expected) {
    double worst = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        if (actual.at(i).shape() != expected[i].shape()) {
            return HUGE_VAL;
        }
        const std::vector<double> found = actual[i].to_vector<double>();
        const std::vector<double> wanted = expected[i].to_vector<double>();
        double scale = 0;
        double error = 0;
        for (std::size_t k = 0; k < wanted.size(); ++k) {
            scale = std::max(scale, std::abs(wanted[k]));
            error = std::isfinite(found[k] - wanted[k]) ? std::max(error, std::abs(found[k] - wanted[k])) : HUGE_VAL;
        }
        worst = std::max(worst, error / (1 + scale));
    }
    return worst;
}

/// How a few steps change the model's tensors, in units of the learning rate. A GPU replays from the third on.
Tensors changes_in_training(const Problem& problem, bool whole_steps) {
    constexpr double rate = 1e-3;
    const Repeatable repeatable;
    const Reorder reorder(Reorder::never);
    const Problem own = converted(problem, DType::float32, device(), Layout::channels_first);
    const Chain& model = own.model;
    const OptimiserState state = setup(Descent(rate), model);
    TrainStep step(loss, model, state);
    Tensors changes = f64(values_of(model));
    seed(1);
    for (int i = 0; i < (device() == Device::cpu() ? 1 : 3); ++i) {
        if (whole_steps) {
            step(own.x, own.weights);
        } else {
            update(state, model, gradient([&](const Chain& m) { return loss(m, own.x, own.weights); }, model));
        }
    }
    const Tensors after = values_of(model);
    for (std::size_t i = 0; i < after.size(); ++i) {
        changes[i] = (f64(after[i]) - changes[i]) / rate;
    }
    return changes;
}

}  // namespace

BOOST_AUTO_TEST_CASE(every_path_and_layout_gives_the_same_results) {
    const bool on_cpu = device() == Device::cpu();
    const int models = test::cases(on_cpu ? 1000 : 200);
    std::map<std::string, int> uses;
    int on_a_kink = 0;
    for (int number = 0; number < models; ++number) {
        seed(number);
        const Problem problem = random_problem(Dice(number), uses);
        BOOST_TEST_CONTEXT("model " << number << " on " << problem.x.shape() << ":\n" << problem.model) {
            const Tensors expected = reference_results(problem);
            BOOST_TEST(expected[0].shape() == problem.weights.shape());
            double error = 0;
            for (const Layout layout : {Layout::channels_first, Layout::channels_last}) {
                const Tensors actual = results_of(converted(problem, DType::float32, device(), layout));
                error = std::max(error, distance(actual, expected));
            }
            // Where rounding alone can flip a relu or a maximum, the reference itself jumps under a nudge.
            double jump = 0;
            if (error > tolerance) {
                ++on_a_kink;
                jump = std::max(distance(reference_results(problem, 1e-6), expected),
                                distance(reference_results(problem, -1e-6), expected));
            }
            BOOST_TEST(error <= tolerance + jump);
            BOOST_TEST(distance(changes_in_training(problem, true), changes_in_training(problem, false)) <=
                       (on_cpu ? 0 : tolerance));
        }
    }
    BOOST_TEST_MESSAGE(on_a_kink << " models were on a kink");
    BOOST_TEST(on_a_kink <= 5);
    for (const LayerMaker& maker : layer_makers()) {
        BOOST_TEST(uses[maker.name] >= models / 200, maker.name << " was used " << uses[maker.name] << " times");
    }
}

BOOST_AUTO_TEST_CASE(a_split_batch_gives_the_whole_ones_results, *only_on_the_cpu()) {
    const Reorder reorder(Reorder::wherever_possible);
    const int models = test::cases(500);
    std::map<std::string, int> uses;
    int split = 0;
    for (int number = 0; number < models; ++number) {
        seed(number);
        const Dice dice(number);
        const Problem problem =
            converted(with_more_samples(random_problem(dice, uses), dice.between(2, 19)), DType::float64, Device::cpu(),
                      dice.pick({Layout::channels_first, Layout::channels_last}));
        const Problem twin = converted(problem, DType::float64, Device::cpu(), problem.x.layout());
        const Threads threads(dice.pick({2, 3, 7, 16}));
        detail::Planner planner;
        const Tensors found = planned(planner, [&] { return results_of(problem); });
        BOOST_TEST_INFO("model " << number << " on " << problem.x.shape() << ":\n" << problem.model << '\n' << planner);
        BOOST_TEST(distance(found, results_of(twin)) <= 1e-9);
        split += mentions(detail::text(planner), "on each of") ? 1 : 0;
    }
    BOOST_TEST(split > models * 9 / 10);
}

BOOST_AUTO_TEST_SUITE_END()
