#include "model_calls.hpp"

#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/tape.hpp>

namespace fluxnn::detail {
namespace {

class PortNames final : public Walker {
public:
    explicit PortNames(bool of_outputs) : of_outputs_(of_outputs) {}

    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
    void layer(const LayerInfo& /*info*/) override { ++layers_; }
    void port(std::string_view name, bool is_output) override {
        if (is_output == of_outputs_ && layers_ == 1) {
            names.emplace_back(name);
        }
    }

    std::vector<std::string> names;

private:
    bool of_outputs_;
    Index layers_ = 0;  ///< so far. Only the outermost one's names are the model's
};

}  // namespace

Layer for_inference(const Layer& model) {
    Layer copy = cpu(model);
    testmode(copy);
    return copy;
}

Tensors outlines_of(std::string_view caller, const Layer& model, const std::vector<Shape>& shapes,
                    const InputOptions& types) {
    Tensors outlines = inputs_without_data(caller, shapes, types, usual_input_type(model));
    for (const Tensor& x : outlines) {
        if (x.size() == 0) {
            throw ShapeError(caller, text("an input of shape ", x.shape(), " is empty"));
        }
    }
    return outlines;
}

Tensors outputs_of(std::string_view caller, const Layer& model, const Tensors& inputs) {
    Tensors outputs = ignore_derivatives([&] { return model.apply(inputs); });
    if (outputs.empty() || std::ranges::any_of(outputs, &Tensor::is_none)) {
        throw ArgumentError(caller, "the model returned no tensor, or a \"none\" one");
    }
    return outputs;
}

Tensor made_up_input(const Shape& shape, DType dtype) {
    // Integers may be indices, of which 0 is the safest.
    return is_floating(dtype) ? rand(shape, {.dtype = dtype, .rng = Rng(0)}) : zeros(shape, {.dtype = dtype});
}

std::optional<Tensors> trial_outputs(std::string_view caller, const Layer& model, const Tensors& outlines) {
    std::optional<Tensors> outputs;
    run_aside([&] {
        const ThreadLimit alone(1);
        const Tensors inputs =
            transformed(outlines, [](const Tensor& x) { return made_up_input(x.shape(), x.dtype()); });
        const auto row_major = [](const Tensor& y) { return copy_of(y, y.dtype(), Layout::channels_first); };
        try {
            outputs = transformed(outputs_of(caller, model, inputs), row_major);
        } catch (const NoValuesError&) {
            refuse_state(caller);  // it kept a tensor from a call that was captured
        } catch (const Error&) {   // NOLINT(bugprone-empty-catch): a model may refuse a made-up input
        }
    });
    return outputs;
}

void refuse_state(std::string_view caller) {
    throw ArgumentError(caller,
                        "a model that remembers something from one call to the next, as in a mutable field, "
                        "cannot be planned once. Pass its state in and out as tensors.");
}

void check_keeps_no_state(std::string_view caller, const Layer& model, const Tensors& outlines) {
    const std::optional<Tensors> first = trial_outputs(caller, model, outlines);
    const std::optional<Tensors> second = trial_outputs(caller, model, outlines);
    if (first && second && !std::ranges::equal(*first, *second, have_equal_values)) {
        refuse_state(caller);
    }
}

std::vector<std::string> port_names(const Layer& model, std::size_t count, bool of_outputs) {
    PortNames own(of_outputs);
    ModelRef(model).walk(own);
    if (own.names.size() == count) {
        return own.names;
    }
    std::vector<std::string> names(count, of_outputs ? "output" : "input");
    for (std::size_t i = 0; count > 1 && i < count; ++i) {
        names[i] += text('_', i);
    }
    return names;
}

std::shared_ptr<SavedModel> model_with_inputs(const Layer& model, const Tensors& outlines, Precision precision) {
    auto saved = std::make_shared<SavedModel>();
    saved->precision = precision;
    for (const std::string& name : port_names(model, outlines.size(), false)) {
        const Tensor& x = outlines[saved->inputs.size()];
        saved->inputs.push_back({name, x.dtype(), x.shape(), Ints::filled(x.rank(), ModelInput::fixed)});
    }
    return saved;
}

}  // namespace fluxnn::detail
