#include "engine.hpp"

#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/tape.hpp>

namespace fluxnn::detail {
namespace {

template <class Data>
void check_types(const char* caller, std::string_view kind, std::span<const Numbers<Data>> given,
                 const std::vector<Port>& ports) {
    if (given.size() != ports.size()) {
        throw ArgumentError(
            caller, text("expected ", ports.size(), ' ', kind, ports.size() == 1 ? "" : "s", ", got ", given.size()));
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
        if (given[i].dtype != ports[i].dtype) {
            throw ArgumentError(caller,
                                text(kind, ' ', i, " is planned as ", ports[i].dtype, ", got ", given[i].dtype));
        }
    }
}

const Port& output_port(const Engine& engine, std::size_t index) {
    if (index >= engine.outputs.size()) {
        throw ArgumentError(engine.name,
                            text("there is no output ", index, " among the model's ", engine.outputs.size()));
    }
    return engine.outputs[index];
}

}  // namespace

Memory::Memory(Index bytes)
    : bytes_(empty({std::max<Index>(bytes, 1)}, DType::uint8, Device::cpu())), data_(elements<std::byte>(bytes_)) {
    std::fill_n(data_, bytes_.size(), std::byte{0});
}

Memory::Memory(const Memory& other) : Memory(other.bytes_.size()) { std::copy_n(other.data_, bytes_.size(), data_); }

void Engine::attach(FrozenPlan& plan, const Memory& arena) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        plan.place_variable(i, inputs[i].memory.data());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        plan.place_result(i, outputs[i].memory.data());
    }
    try {
        plan.run(arena.data(), false);
    } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): a model may refuse an input of zeros
    }
}

void Engine::take_in(Inputs given, Index first, Index count, Index units) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const auto* from = static_cast<const std::byte*>(given[i].data) + first * inputs[i].bytes_per_unit;
        inputs[i].copy(inputs[i].memory.data(), count, from, units, count);
    }
}

void Engine::hand_out(const std::vector<Port>& ports, Outputs wanted) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
        std::copy_n(ports[i].memory.data(), wanted[i].count * element_bytes(ports[i].dtype),
                    static_cast<std::byte*>(wanted[i].data));
    }
}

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

void check_keeps_no_state(std::string_view caller, const Layer& model, const Tensors& outlines) {
    bool repeats = true;
    run_aside([&] {
        const ThreadLimit alone(1);
        const Tensors inputs =
            transformed(outlines, [](const Tensor& x) { return made_up_input(x.shape(), x.dtype()); });
        const auto row_major = [](const Tensor& y) { return copy_of(y, y.dtype(), Layout::channels_first); };
        const auto run = [&] { return transformed(outputs_of(caller, model, inputs), row_major); };
        try {
            const Tensors first = run();
            repeats = std::ranges::equal(first, run(), have_equal_values);
        } catch (const NoValuesError&) {
            repeats = false;      // it kept a tensor from the call that was captured
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a model may refuse a made-up input
        }
    });
    if (!repeats) {
        throw ArgumentError(caller,
                            "a model that remembers something from one call to the next, as in a mutable field, "
                            "cannot be planned once. Pass its state in and out as tensors.");
    }
}

PlannedModel::PlannedModel(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}
PlannedModel::PlannedModel(const PlannedModel& other) : engine_(other.engine_->clone()) {}
PlannedModel::~PlannedModel() = default;

PlannedModel& PlannedModel::operator=(const PlannedModel& other) {
    if (this != &other) {
        engine_ = other.engine_->clone();
    }
    return *this;
}

Tensors PlannedModel::apply(const Tensors& inputs) {
    if (is_tracked(inputs)) {
        throw ArgumentError(engine_->name,
                            "it has no gradient. Call the model, or wrap the input in ignore_derivatives.");
    }
    return engine_->apply(inputs);
}

Tensors Engine::apply(const Tensors& tensors) {
    Tensors held;
    std::vector<PlannedModel::Input> given;
    for (const Tensor& x : tensors) {
        check_readable(name, x);
        held.push_back(dense(cpu(x)));
        given.emplace_back(memory_to_read(held.back()), x.size(), x.dtype());
    }
    check_types(name, "input", Inputs(given), inputs);
    const Index units = units_of(tensors);
    Tensors results;
    std::vector<PlannedModel::Output> wanted;
    for (const Port& port : outputs) {
        const Tensor& y = results.emplace_back(empty(port.shape_for(units), port.dtype, Device::cpu()));
        wanted.emplace_back(memory_of(y), y.size(), y.dtype());
    }
    run(given, wanted, true);
    return results;
}

void PlannedModel::operator()(Inputs inputs, Outputs outputs) {
    check_types(engine_->name, "input", inputs, engine_->inputs);
    check_types(engine_->name, "output", outputs, engine_->outputs);
    engine_->run(inputs, outputs, false);
}

std::size_t PlannedModel::output_count() const { return engine_->outputs.size(); }
const Shape& PlannedModel::output_shape(std::size_t index) const { return output_port(*engine_, index).shape; }
DType PlannedModel::output_dtype(std::size_t index) const { return output_port(*engine_, index).dtype; }

std::ostream& operator<<(std::ostream& out, const PlannedModel& model) { return out << model.engine_->main_plan(); }

}  // namespace fluxnn::detail
