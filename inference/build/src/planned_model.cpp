#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/tape.hpp>

#include "model_calls.hpp"

namespace fluxnn {

using namespace detail;

namespace {

template <class List>
const auto& item(const Engine& engine, const char* kind, const List& list, std::size_t index) {
    if (index >= list.size()) {
        throw ArgumentError(engine.name, text("there is no ", kind, ' ', index, " among the model's ", list.size()));
    }
    return list[index];
}

}  // namespace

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

void PlannedModel::operator()(Inputs inputs, Outputs outputs) { engine_->run(inputs, outputs); }

void PlannedModel::save(const std::filesystem::path& path) const {
    if (const std::string& cause = engine_->model->why_unsavable; !cause.empty()) {
        throw ArgumentError("save", cause);
    }
    run_aside([&] { write_model(path, *engine_->model, engine_->state()); });
}

std::size_t PlannedModel::input_count() const { return engine_->inputs.size(); }
const std::string& PlannedModel::input_name(std::size_t index) const {
    return item(*engine_, "input", engine_->model->inputs, index).name;
}
const Shape& PlannedModel::input_shape(std::size_t index) const {
    return item(*engine_, "input", engine_->inputs, index).shape;
}
DType PlannedModel::input_dtype(std::size_t index) const {
    return item(*engine_, "input", engine_->inputs, index).dtype;
}
std::size_t PlannedModel::output_count() const { return engine_->outputs.size(); }
const std::string& PlannedModel::output_name(std::size_t index) const {
    return item(*engine_, "output", engine_->model->output_names, index);
}
const Shape& PlannedModel::output_shape(std::size_t index) const {
    return item(*engine_, "output", engine_->outputs, index).shape;
}
DType PlannedModel::output_dtype(std::size_t index) const {
    return item(*engine_, "output", engine_->outputs, index).dtype;
}
Precision PlannedModel::precision() const { return engine_->model->precision; }

std::ostream& operator<<(std::ostream& out, const PlannedModel& model) { return out << model.engine_->main_plan(); }

}  // namespace fluxnn
