// One update: from gradients, through each stage, to the parameters.
#include <fluxnn/internal/on_exit.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/internal/updater.hpp>

namespace fluxnn::detail {
namespace {

/// Throws unless `value` could take the place of `x`.
void check_fits(std::string_view caller, std::string_view role, const Tensor& value, const Tensor& x,
                const std::string& path) {
    const auto complaint = [&](const auto& got, const auto& expected) {
        return text("expected ", role, path.empty() ? "" : " for ", path, " to be ", expected, ", got ", got);
    };
    if (value.is_none()) {
        throw ArgumentError(caller, complaint("none", "a tensor"));
    }
    if (value.shape() != x.shape()) {
        throw ShapeError(caller, complaint(value.shape(), x.shape()));
    }
    if (value.dtype() != x.dtype()) {
        throw ArgumentError(caller, complaint(value.dtype(), x.dtype()));
    }
    if (value.device() != x.device()) {
        throw DeviceError(caller, complaint(value.device(), x.device()));
    }
}

Tensor row_major_copy(const Tensor& x) { return copy_of(x, x.dtype(), Layout::channels_first); }

/// Row-major, and in memory that no kernel of this update writes.
Tensor owned(Tensor x) { return x.is_shared() || !is_dense(x) ? row_major_copy(x) : std::move(x); }

/// ClipGrad makes an infinite gradient finite, and a user's rule may too. So gradients are checked where they reach the
/// first other stage, or else the last.
std::size_t checked_stage(const std::vector<Stage>& stages) {
    const auto may_mend = [](const Stage& stage) { return stage.custom.apply || stage.rule == UpdateRule::clip_grad; };
    return std::find_if_not(stages.begin(), stages.end() - 1, may_mend) - stages.begin();
}

bool has_unchecked_custom_stage(const std::vector<Stage>& stages) {
    return std::ranges::any_of(std::span(stages).first(checked_stage(stages)),
                               [](const Stage& stage) { return static_cast<bool>(stage.custom.apply); });
}

/// How large a gradient the stages can take, as a power of the type's largest value.
double tolerated_power(const std::vector<Stage>& stages) {
    const auto is_linear = [](const Stage& stage) {
        return stage.rule == UpdateRule::accum_grad || stage.rule == UpdateRule::weight_decay;
    };
    const auto first =
        std::find_if_not(stages.begin() + static_cast<Index>(checked_stage(stages)), stages.end() - 1, is_linear);
    if (constexpr double harmless_norm = 1e15; clips_norm(first->rule) && first->numbers.omega < harmless_norm) {
        return 1;
    }
    // In float32 these are 2^62, where the square of a difference of two is still finite, and 2^50, where a sum of
    // squares stops growing before it can overflow.
    return std::ranges::count(stages, UpdateRule::adagrad, &Stage::rule) == 0 ? 62.0 / 128 : 50.0 / 128;
}

bool can_throw(const Stage& stage) { return stage.custom.apply || stage.numbers.checks != 0; }

void mark_written(const Updater::Slot& slot) {
    mark_overwritten(slot.parameter);
    for (const RuleArrays& arrays : slot.arrays) {
        for (const auto& [name, array] : arrays) {
            mark_overwritten(array);
        }
    }
}

}  // namespace

void Updater::add_to_batch(Batch& batch, std::size_t slot, Role role) const {
    if (role != Role::frozen) {
        batch.slots.push_back(slot);
    }
    batch.given += role == Role::given ? 1 : 0;
    bool has_gradient = role == Role::given;
    for (std::size_t stage = 0; stage < stages().size(); ++stage) {
        const bool counts = stages()[stage].rule == UpdateRule::accum_grad;
        UpdateItem item = slots_[slot].items[stage];
        if (role == Role::frozen) {
            const Tensor& x = slots_[slot].parameter;
            item = {.parameter = empty({0}, x.dtype(), x.device()), .numbers = item.numbers, .gate = item.gate};
        } else if (!has_gradient) {
            item.gradient = {};
        }
        if (has_gradient || counts) {
            batch.stages[stage].push_back(std::move(item));
            has_gradient = role != Role::frozen;
        }
    }
}

/// One op checks each run of neighbouring slots, and names a parameter by its place in that.
void Updater::check_gradients(const Batch& batch, std::span<const UpdateItem> items) const {
    std::vector<Tensor> run;
    run.reserve(batch.given);
    for (std::size_t i = 0; i < batch.given; ++i) {
        run.push_back(items[i].gradient);
        if (i + 1 == batch.given || batch.slots[i + 1] != batch.slots[i] + 1) {
            emit("check", op::CheckFinite{paths_, batch.slots[i] + 1 - run.size(), tolerated_power(stages())}, {}, run);
            run.clear();
        }
    }
}

void Updater::check_and_plan(std::vector<Tensor>& gradients) {
    const bool all_count = accumulates();
    const auto role_of = [&](std::size_t i) {
        if (!gradients[i].is_none()) {
            return Role::given;
        }
        return !all_count || !has_data(slots_[i].parameter) ? Role::absent
               : slots_[i].frozen                           ? Role::frozen
                                                            : Role::idle;
    };
    bool same_plan = true;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        Tensor& gradient = gradients[i];
        if (slots_[i].frozen || !has_data(slots_[i].parameter)) {
            gradient = {};
        }
        if (!gradient.is_none()) {
            check_fits("update", "the gradient", gradient, slots_[i].parameter, slots_[i].path);
            // A pullback may hand back a parameter, which this update is about to overwrite.
            if (!is_dense(gradient) || std::ranges::binary_search(storages_, gradient.data().storage.get())) {
                gradient = row_major_copy(gradient);
            }
        }
        same_plan = same_plan && planned_[i] == role_of(i);
    }
    if (same_plan) {
        return;
    }
    std::vector<Batch> batches;
    for (const Role role : {Role::given, Role::idle, Role::frozen}) {
        for (std::size_t i = 0; i < slots_.size(); ++i) {
            if (role_of(i) != role) {
                continue;
            }
            if (role != Role::frozen) {
                start(i);
            }
            const Device device = slots_[i].parameter.device();
            auto batch = std::ranges::find(batches, device, &Batch::device);
            if (batch == batches.end()) {
                batch = batches.insert(batch, {device});
                batch->stages.resize(stages().size());
            }
            add_to_batch(*batch, i, role);
        }
    }
    if (paths_ == nullptr) {
        stage_names_ = &interned(transformed(stages(), &Stage::name));
        paths_ = &interned(transformed(slots_, [](const Slot& slot) {
            return slot.path.empty() ? text("the parameter of shape ", slot.parameter.shape()) : slot.path;
        }));
    }
    batches_ = std::move(batches);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        planned_[i] = role_of(i);
    }
}

/// Each array that moves on before a later stage can throw, beside a copy of it.
std::vector<std::pair<Tensor, Tensor>> Updater::back_up() const {
    std::size_t at_risk = checked_stage(stages());
    for (std::size_t stage = at_risk; stage < stages().size(); ++stage) {
        at_risk = can_throw(stages()[stage]) ? stage : at_risk;
    }
    std::vector<std::pair<Tensor, Tensor>> copies;
    const auto keep = [&](const Tensor& array) { copies.emplace_back(array, row_major_copy(array)); };
    for (std::size_t stage = 0; stage < at_risk; ++stage) {
        for (const Slot& slot : slots_) {
            if (!stages()[stage].moments.empty()) {
                keep(slot.items[stage].numbers);
            }
            for (const auto& [name, array] : slot.arrays[stage]) {
                keep(array);
            }
        }
    }
    return copies;
}

/// Computes everything first. Kernels then store it, so that a fault or a closed gate stops this stage like any other.
void Updater::run_custom_stage(std::size_t stage) {
    const Stage& rule = stages()[stage];
    const std::string& caller = rule.custom.description;
    const PauseRecording pause;
    std::vector<std::vector<UpdateItem>> stores;
    for (const Batch& batch : batches_) {
        std::vector<UpdateItem>& items = stores.emplace_back(batch.stages[stage]);
        for (std::size_t i = 0; i < batch.stages[stage].size(); ++i) {
            const Slot& slot = slots_[batch.slots[i]];
            const UpdateItem& item = batch.stages[stage][i];
            RuleArrays arrays = slot.arrays[stage];
            items[i].gradient = rule.custom.apply(arrays, item.parameter, item.gradient);
            check_fits(caller, "the change", items[i].gradient, item.parameter, slot.path);
            items[i].gradient = owned(std::move(items[i].gradient));
            for (auto& [name, value] : arrays) {
                if (!slot.arrays[stage].contains(name)) {
                    throw ArgumentError(caller, text("apply uses \"", name, "\", which init did not give"));
                }
                const Tensor& array = slot.arrays[stage].at(name);
                check_fits(caller, name, value, array, slot.path);
                if (value.id() != array.id() && has_data(array)) {
                    items.push_back({array, owned(std::move(value)), array, {}, item.numbers, item.gate});
                }
            }
        }
    }
    for (std::size_t i = 0; stage == checked_stage(stages()) && i < stores.size(); ++i) {
        check_gradients(batches_[i], stores[i]);
    }
    for (const std::vector<UpdateItem>& items : stores) {
        emit_update((*stage_names_)[stage].c_str(), UpdateRule::pass, items);
    }
}

void Updater::run_stage(std::size_t stage) {
    for (std::size_t i = 0; stage == checked_stage(stages()) && i < batches_.size(); ++i) {
        check_gradients(batches_[i], batches_[i].stages[stage]);
    }
    for (const Batch& batch : batches_) {
        emit_update((*stage_names_)[stage].c_str(), stages()[stage].rule, batch.stages[stage]);
    }
}

const std::shared_ptr<Planner>& Updater::planner() {
    if (!planner_) {
        planner_ = std::make_shared<Planner>();
    }
    return planner_;
}

void Updater::apply(std::vector<Tensor>& gradients) {
    const Scoped updating(context.phase, Phase::update);
    const OnExit release([&] {
        std::ranges::fill(gradients, Tensor());
        for (Batch& batch : batches_) {
            for (UpdateItem& item : batch.stages.front()) {
                item.gradient = {};
            }
        }
    });
    if (const auto& exchange = rule_.recipe().exchange) {
        stop_capturing();  // the host takes part from here on
        exchange->combine(OptimiserState(shared_from_this()), gradients);
    }
    check_and_plan(gradients);
    if (batches_.size() > 1) {
        stop_capturing();  // no device may update before another has checked the loss
    }
    for (Batch& batch : batches_) {
        for (std::size_t i = 0; i < batch.slots.size(); ++i) {
            const Slot& slot = slots_[batch.slots[i]];
            if (i < batch.given) {
                batch.stages.front()[i].gradient = std::move(gradients[batch.slots[i]]);
            }
            if (const Tensor& stand_in = slot.items.front().parameter; stand_in.id() != slot.parameter.id()) {
                write_over(stand_in, slot.parameter);  // kernels work on row-major memory
            }
        }
    }
    const std::vector<std::pair<Tensor, Tensor>> copies = back_up();
    if (!copies.empty()) {
        run_captured_ops();  // the copies must exist before anything can call for them
    }
    try {
        for (std::size_t stage = 0; stage < stages().size(); ++stage) {
            stages()[stage].custom.apply ? run_custom_stage(stage) : run_stage(stage);
        }
        if (!copies.empty()) {
            run_captured_ops();  // so that their errors come here
            // A user's rule has stored its arrays before the check, which a GPU reports only when it is waited for.
            for (std::size_t i = 0; has_unchecked_custom_stage(stages()) && i < batches_.size(); ++i) {
                synchronize(batches_[i].device);
            }
        }
    } catch (...) {
        for (const auto& [array, copy] : copies) {
            write_over(array, copy);
        }
        throw;
    }
    for (const Batch& batch : batches_) {
        for (const std::size_t i : batch.slots) {
            const Slot& slot = slots_[i];
            if (const Tensor& updated = slot.items.front().parameter; updated.id() != slot.parameter.id()) {
                write_over(slot.parameter, updated);
            }
            mark_written(slot);
        }
    }
}

}  // namespace fluxnn::detail
