#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/internal/updater.hpp>

#include <cmath>

namespace fluxnn {

using namespace detail;

namespace {

std::size_t slot_of(const Updater& updater, const Tensor& parameter) {
    const Slots found = updater.slots_of("OptimiserState", parameter);
    if (found.empty()) {
        throw ArgumentError("OptimiserState", "expected a parameter, which is a floating tensor");
    }
    return found.front();
}

/// The slots of a part that the user chose. One without parameters is surely a slip, such as a wrong index.
Slots chosen(std::string_view caller, const OptimiserState& state, ModelRef part) {
    Slots slots = state.updater().slots_of(caller, part);
    if (slots.empty()) {
        throw ArgumentError(caller, "this part of the model has no parameters");
    }
    return slots;
}

void check_adjustable(std::string_view caller, const Updater& updater, const Slots& slots, std::string_view name,
                      double value) {
    check_number(caller, name, value);
    if (!updater.has_number(slots, name)) {
        const std::size_t rule = slots.empty() ? 0 : updater.slots()[slots.front()].rule;
        throw ArgumentError(caller, text(updater.rules()[rule], " has no ", name));
    }
}

void adjust_slots(Updater& updater, const Slots& slots, const Adjustment& numbers) {
    const auto beta = [&](std::size_t i) { return numbers.beta ? std::optional((*numbers.beta)[i]) : std::nullopt; };
    const std::initializer_list<std::pair<std::string_view, std::optional<double>>> named{
        {"eta", numbers.eta},       {"rho", numbers.rho}, {"beta1", beta(0)},       {"beta2", beta(1)},
        {"lambda", numbers.lambda}, {"eps", numbers.eps}, {"delta", numbers.delta}, {"omega", numbers.omega}};
    for (const auto& [name, value] : named) {
        if (value) {
            check_adjustable("adjust", updater, slots, name, *value);
        }
    }
    for (const auto& [name, value] : named) {
        if (value) {
            updater.set_number(slots, name, *value);
        }
    }
    if (numbers.eta) {
        updater.set_proportion(slots, *numbers.eta);
    }
}

}  // namespace

std::vector<Tensor> OptimiserState::parameters() const {
    return transformed(updater_->slots(), &Updater::Slot::parameter);
}

bool OptimiserState::contains(const Tensor& parameter) const {
    return !parameter.is_none() && updater_->contains(parameter);
}

bool OptimiserState::is_frozen(const Tensor& parameter) const {
    return updater_->slots()[slot_of(*updater_, parameter)].frozen;
}

std::vector<StateArray> OptimiserState::arrays(const Tensor& parameter) const {
    const std::size_t slot = slot_of(*updater_, parameter);
    updater_->start(slot);
    return updater_->arrays(slot, true);
}

const Optimiser& OptimiserState::rule() const { return updater_->rules().front(); }

OptimiserState setup(const Optimiser& rule, AnyModel model) { return setup(rule, model, {}); }

OptimiserState setup(const Optimiser& rule, AnyModel model, const std::vector<PartRule>& parts) {
    OptimiserState state(std::make_shared<Updater>(rule, model.ref, parts));
    if (const auto& exchange = rule.recipe().exchange) {
        exchange->start(state);
    }
    return state;
}

void update(const OptimiserState& state, ModelRef model, const Gradients& grads) {
    Updater& updater = state.updater();
    check_fields_are_named("update", grads, updater.first_later_id());
    std::vector<Tensor> gradients(updater.slots().size());
    for (const std::size_t i : updater.slots_of("update", model)) {
        const Updater::Slot& slot = updater.slots()[i];
        if (slot.frozen) {
            continue;
        }
        if (!grads.contains(slot.parameter)) {
            throw ArgumentError("update", text("the parameter ", slot.path, slot.path.empty() ? "" : " ", "of shape ",
                                               slot.parameter.shape(),
                                               " was not a target of the gradient call. Pass "
                                               "the same model to withgradient and to update."));
        }
        gradients[i] = grads.used(slot.parameter) ? grads[slot.parameter] : Tensor();
    }
    updater.apply(gradients);
}

void adjust(const OptimiserState& state, const Adjustment& numbers) {
    adjust_slots(state.updater(), state.updater().all_slots(), numbers);
}

void adjust(const OptimiserState& state, ModelRef part, const Adjustment& numbers) {
    adjust_slots(state.updater(), chosen("adjust", state, part), numbers);
}

void rescale(const OptimiserState& state, double eta) {
    Updater& updater = state.updater();
    check_adjustable("rescale", updater, updater.all_slots(), "eta", eta);
    std::map<double, Slots> by_rate;
    for (std::size_t i = 0; i < updater.slots().size(); ++i) {
        const auto [own, whole] = updater.slots()[i].proportion;
        const double rate = own == whole ? eta : eta * (own / whole);
        if (!std::isfinite(rate)) {
            throw ArgumentError("rescale", text("the rate ", own, " of ", updater.slots()[i].path,
                                                " is in no proportion to the whole model's, which is ", whole,
                                                ". Give the whole model a rate first, then its parts."));
        }
        by_rate[rate].push_back(i);
    }
    for (const auto& [rate, slots] : by_rate) {
        updater.set_number(slots, "eta", rate);
    }
}

void freeze(const OptimiserState& state, ModelRef part) {
    state.updater().set_frozen(chosen("freeze", state, part), true);
}
void freeze(const OptimiserState& state) { state.updater().set_frozen(state.updater().all_slots(), true); }
void thaw(const OptimiserState& state, ModelRef part) {
    state.updater().set_frozen(chosen("thaw", state, part), false);
}
void thaw(const OptimiserState& state) { state.updater().set_frozen(state.updater().all_slots(), false); }

}  // namespace fluxnn
