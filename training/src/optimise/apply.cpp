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
    const auto may_mend = [](const Stage& stage) { return stage.is_users() || stage.rule == UpdateRule::clip_grad; };
    return std::find_if_not(stages.begin(), stages.end() - 1, may_mend) - stages.begin();
}

/// Several rules run abreast, each reaching its checked stage in round 0.
Index round_of(const std::vector<Stage>& stages, std::size_t stage) {
    return static_cast<Index>(stage) - static_cast<Index>(checked_stage(stages));
}

bool has_unchecked_custom_stage(const std::vector<Stage>& stages) {
    return std::ranges::any_of(std::span(stages).first(checked_stage(stages)), &Stage::is_users);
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

bool can_throw(const Stage& stage) { return stage.is_users() || stage.numbers.checks != 0; }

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
    for (std::size_t stage = 0; stage < batch.stages.size(); ++stage) {
        const bool counts = stages(batch.rule)[stage].rule == UpdateRule::accum_grad;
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
            emit("check", op::CheckFinite{paths_, batch.slots[i] + 1 - run.size(), tolerated_power(stages(batch.rule))},
                 {}, run);
            run.clear();
        }
    }
}

void Updater::check_and_plan(std::vector<Tensor>& gradients) {
    const auto role_of = [&](std::size_t i) {
        if (!gradients[i].is_none()) {
            return Role::given;
        }
        return !accumulates(slots_[i].rule) || !has_data(slots_[i].parameter) ? Role::absent
               : slots_[i].frozen                                             ? Role::frozen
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
            auto batch = std::ranges::find_if(
                batches, [&](const Batch& other) { return other.device == device && other.rule == slots_[i].rule; });
            if (batch == batches.end()) {
                batch = batches.insert(batch, {device, slots_[i].rule});
                batch->stages.resize(slots_[i].items.size());
            }
            add_to_batch(*batch, i, role);
        }
    }
    if (paths_ == nullptr) {
        stage_names_ = transformed(
            rules_, [](const Optimiser& rule) { return &interned(transformed(rule.recipe().stages, &Stage::name)); });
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
    Index last_throw = 0;
    for (const Optimiser& rule : rules_) {
        const std::vector<Stage>& chain = rule.recipe().stages;
        for (std::size_t stage = 0; stage < chain.size(); ++stage) {
            last_throw = can_throw(chain[stage]) ? std::max(last_throw, round_of(chain, stage)) : last_throw;
        }
    }
    std::vector<std::pair<Tensor, Tensor>> copies;
    const auto keep = [&](const Tensor& array) { copies.emplace_back(array, row_major_copy(array)); };
    for (const Slot& slot : slots_) {
        const std::vector<Stage>& chain = stages(slot.rule);
        for (std::size_t stage = 0; stage + 1 < chain.size() && round_of(chain, stage) < last_throw; ++stage) {
            if (!chain[stage].moments.empty()) {
                keep(slot.items[stage].numbers);
            }
            for (const auto& [name, array] : slot.arrays[stage]) {
                keep(array);
            }
        }
    }
    return copies;
}

/// A rule in ops computes everything first. Kernels then store it, so that a fault or a closed gate stops its stage
/// like any other.
std::vector<UpdateItem> Updater::computed_items(const Batch& batch, std::size_t stage) const {
    const ErasedRule& rule = stages(batch.rule)[stage].custom;
    const PauseRecording pause;
    std::vector<UpdateItem> items = batch.stages[stage];
    for (std::size_t i = 0; i < batch.stages[stage].size(); ++i) {
        const Slot& slot = slots_[batch.slots[i]];
        const UpdateItem& item = batch.stages[stage][i];
        RuleArrays arrays = slot.arrays[stage];
        items[i].gradient = rule.apply(arrays, item.parameter, item.gradient);
        check_fits(rule.description, "the change", items[i].gradient, item.parameter, slot.path);
        items[i].gradient = owned(std::move(items[i].gradient));
        for (auto& [name, value] : arrays) {
            if (!slot.arrays[stage].contains(name)) {
                throw ArgumentError(rule.description, text("apply uses \"", name, "\", which init did not give"));
            }
            const Tensor& array = slot.arrays[stage].at(name);
            check_fits(rule.description, name, value, array, slot.path);
            if (value.id() != array.id() && has_data(array)) {
                items.push_back({array, owned(std::move(value)), array, {}, item.numbers, item.gate});
            }
        }
    }
    return items;
}

/// Global ClipNorms go as one op for each kind of norm, which is then that of all their gradients.
void Updater::emit_stores(std::span<const Store> stores) const {
    std::map<double, std::vector<UpdateItem>> clipped;
    for (const auto& [batch, position, computed] : stores) {
        const Stage& stage = stages(batch->rule)[position];
        const std::vector<UpdateItem>& items = stage.custom.apply ? computed : batch->stages[position];
        if (stage.rule == UpdateRule::clip_global_norm && batches_.size() > 1) {
            std::ranges::copy(items, std::back_inserter(clipped[stage.numbers.p]));
        } else {
            emit_update((*stage_names_[batch->rule])[position].c_str(), stage.rule, items);
        }
    }
    for (const auto& [p, items] : clipped) {
        emit_update("ClipNorm", UpdateRule::clip_global_norm, items);
    }
}

/// The last stages wait for all the others, so that no parameter changes before the last thing that can throw.
void Updater::run_stages() const {
    IndexRange rounds{0, 0};
    for (const Batch& batch : batches_) {
        rounds = {std::min(rounds.begin, round_of(stages(batch.rule), 0)),
                  std::max(rounds.end, round_of(stages(batch.rule), batch.stages.size()))};
    }
    std::vector<Store> last;
    for (Index round = rounds.begin; round < rounds.end; ++round) {
        std::vector<Store> now;
        for (const Batch& batch : batches_) {
            const std::vector<Stage>& chain = stages(batch.rule);
            const Index stage = round - round_of(chain, 0);
            if (stage < 0 || stage >= std::ssize(chain)) {
                continue;
            }
            Store& store = (stage + 1 < std::ssize(chain) ? now : last)
                               .emplace_back(Store{&batch, static_cast<std::size_t>(stage)});
            if (chain[stage].custom.apply) {
                store.computed = computed_items(batch, stage);
            }
            if (round == 0) {
                check_gradients(batch, chain[stage].is_users() ? store.computed : batch.stages[stage]);
            }
        }
        emit_stores(now);
    }
    emit_stores(last);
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
    if (const auto& exchange = rules_.front().recipe().exchange) {
        stop_capturing();  // the host takes part from here on
        exchange->combine(OptimiserState(shared_from_this()), gradients);
    }
    check_and_plan(gradients);
    if (std::ranges::any_of(batches_, [&](const Batch& batch) { return batch.device != batches_[0].device; })) {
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
        run_stages();
        if (!copies.empty()) {
            run_captured_ops();  // so that their errors come here
            // A user's rule has stored its arrays before the check, which a GPU reports only when it is waited for.
            for (const Batch& batch : batches_) {
                if (has_unchecked_custom_stage(stages(batch.rule))) {
                    synchronize(batch.device);
                }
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
