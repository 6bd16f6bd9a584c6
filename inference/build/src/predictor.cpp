#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/text.hpp>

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
        Tensors inputs;
        for (const Tensor& x : outlines) {
            inputs.push_back(freezer.variable(x.shape(), x.dtype()));
        }
        return outputs_of(predictor_name, copy, inputs);
    });
    check_keeps_no_state(predictor_name, copy, outlines);
    return plan;
}

class OnePlan final : public Engine {
public:
    OnePlan(const Layer& model, const Tensors& outlines, int threads)
        : Engine(predictor_name, outlines), plan_(frozen(model, outlines, threads)), arena_(plan_.arena_bytes()) {
        outputs = {plan_.results().begin(), plan_.results().end()};
        connect();
    }
    OnePlan(const OnePlan& other) : Engine(other), plan_(other.plan_), arena_(plan_.arena_bytes()) { connect(); }

private:
    void connect() {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            plan_.place_variable(i, inputs[i].memory.data());
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            plan_.place_result(i, outputs[i].memory.data());
        }
        warm_up(plan_, arena_);
    }

    std::unique_ptr<Engine> clone() const override { return std::make_unique<OnePlan>(*this); }
    const FrozenPlan& main_plan() const override { return plan_; }

    std::vector<Shape> output_shapes(const Tensors& given) const override {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (given[i].shape() != inputs[i].shape) {
                throw ShapeError(predictor_name, text("input ", i, " is planned for shape ", inputs[i].shape, ", got ",
                                                      given[i].shape()));
            }
        }
        std::vector<Shape> shapes;
        std::ranges::transform(outputs, std::back_inserter(shapes), &Port::shape);
        return shapes;
    }

    void run(Inputs given, Outputs wanted, bool profiled) override {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            if (wanted[i].count != outputs[i].size) {
                throw_wrong_length("output", i, wanted[i].count, outputs[i].shape);
            }
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (given[i].count != inputs[i].size) {
                throw_wrong_length("input", i, given[i].count, inputs[i].shape);
            }
            std::copy_n(static_cast<const std::byte*>(given[i].data), inputs[i].size * element_bytes(inputs[i].dtype),
                        inputs[i].memory.data());
        }
        plan_.run(arena_.data(), profiled);
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            std::copy_n(outputs[i].memory.data(), outputs[i].size * element_bytes(outputs[i].dtype),
                        static_cast<std::byte*>(wanted[i].data));
        }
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
