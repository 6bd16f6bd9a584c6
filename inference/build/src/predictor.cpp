#include <fluxnn/internal/checks.hpp>

#include "engine.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr const char* predictor_name = "Predictor";

FrozenPlan frozen(const Layer& model, const Tensors& outlines, int threads) {
    check_at_least(predictor_name, "threads", threads, 1);
    const Layer copy = for_inference(model);
    Freezer freezer(threads);
    FrozenPlan plan = freezer.freeze([&] {
        const auto variable_like = [&](const Tensor& x) { return freezer.variable(x.shape(), x.dtype()); };
        return outputs_of(predictor_name, copy, transformed(outlines, variable_like));
    });
    check_keeps_no_state(predictor_name, copy, outlines);
    return plan;
}

class OnePlan final : public Engine {
public:
    OnePlan(const Layer& model, const Tensors& outlines, int threads)
        : Engine(predictor_name, outlines), plan_(frozen(model, outlines, threads)), arena_(plan_.arena_bytes()) {
        outputs = {plan_.results().begin(), plan_.results().end()};
        attach(plan_, arena_);
    }
    OnePlan(const OnePlan& other) : Engine(other), plan_(other.plan_), arena_(plan_.arena_bytes()) {
        attach(plan_, arena_);
    }

private:
    std::unique_ptr<Engine> clone() const override { return std::make_unique<OnePlan>(*this); }
    const FrozenPlan& main_plan() const override { return plan_; }

    Index units_of(const Tensors& given) const override {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (given[i].shape() != inputs[i].shape) {
                throw ShapeError(predictor_name, text("input ", i, " is planned for shape ", inputs[i].shape, ", got ",
                                                      given[i].shape()));
            }
        }
        return 1;
    }

    void run(Inputs given, Outputs wanted, bool profiled) override {
        check_lengths("output", wanted, outputs, 1);
        check_lengths("input", given, inputs, 1);
        take_in(given, 0, 1, 1);
        plan_.run(arena_.data(), profiled);
        hand_out(outputs, wanted);
    }

    FrozenPlan plan_;
    Memory arena_;
};

}  // namespace

Predictor::Predictor(const Layer& model, const InputShapes& inputs, const PredictorOptions& options)
    : PlannedModel(std::make_unique<OnePlan>(
          model, outlines_of(predictor_name, model, inputs.shapes, {options.dtype, options.dtypes}), options.threads)) {
}

}  // namespace fluxnn
