// Making an optimiser's state, and reaching into it.
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/updater.hpp>

#include <cstring>
#include <map>
#include <numeric>

namespace fluxnn::detail {
namespace {

constexpr Index row_length = sizeof(UpdateNumbers) / sizeof(double);

/// `rows` copies of `numbers`, one after another.
Tensor number_table(const UpdateNumbers& numbers, Index rows, Device device) {
    const Tensor table = empty({rows, row_length}, DType::float64, Device::cpu());
    for (Index row = 0; row < rows; ++row) {
        std::memcpy(elements<double>(table) + row * row_length, &numbers, sizeof numbers);
    }
    return copy_to_device(table, device);
}

RuleArrays initial_arrays(const Stage& stage, const Tensor& parameter) {
    const PauseRecording pause;
    RuleArrays arrays = stage.custom.init(parameter);
    for (auto& [name, array] : arrays) {
        if (array.is_none() || !is_floating(array.dtype())) {
            throw ArgumentError(stage.custom.description,
                                text("init must give floating tensors, and \"", name, "\" is not"));
        }
        array = dense(copy_to_device(array, parameter.device()));
        if (array.device() != parameter.device()) {
            throw DeviceError(stage.custom.description, text("init gave \"", name, "\" a shape but no values"));
        }
    }
    return arrays;
}

void fill(const Tensor& array, double value) {
    if (has_data(array)) {
        emit("fill", op::Fill{value}, array);
        mark_overwritten(array);
    }
}

std::pair<Device::Kind, int> key_of(Device device) { return {device.kind(), device.index()}; }

/// In the order of their addresses, any overlap shows between two neighbours.
void check_apart(const std::vector<Updater::Slot>& slots) {
    std::vector<std::tuple<std::pair<Device::Kind, int>, std::uintptr_t, std::size_t>> starts;
    for (std::size_t i = 0; i < slots.size(); ++i) {
        if (const Tensor& x = slots[i].parameter; has_data(x)) {
            starts.emplace_back(key_of(x.device()), address_range(x).first, i);
        }
    }
    std::ranges::sort(starts);
    for (std::size_t i = 1; i < starts.size(); ++i) {
        const auto [first, second] = std::minmax(std::get<2>(starts[i - 1]), std::get<2>(starts[i]));
        if (may_overlap(slots[first].parameter, slots[second].parameter)) {
            throw ArgumentError("setup", text(slots[first].path, " and ", slots[second].path,
                                              " are different tensors in the same memory. "
                                              "Tie weights by using one tensor in both places, and take views of it "
                                              "in the forward pass; or separate them with deepcopy."));
        }
    }
}

}  // namespace

Tensor number_view(const Tensor& row, double UpdateNumbers::*number, const Shape& shape) {
    static constexpr UpdateNumbers any;
    const auto bytes = reinterpret_cast<const char*>(&(any.*number)) - reinterpret_cast<const char*>(&any);
    return strided_view(row, shape, Ints::filled(shape.size(), row_length), bytes / Index{sizeof(double)});
}

Updater::Updater(const Optimiser& rule, ModelRef model, const std::vector<PartRule>& parts) : rules_{rule} {
    for (auto& [path, value, trainable] : named_tensors(model)) {
        if (!trainable || !is_floating(value.dtype()) || !positions_.emplace(value.id(), slots_.size()).second) {
            continue;
        }
        check_writable(path.empty() ? "setup" : "setup, for " + path, value);
        storages_.push_back(value.data().storage.get());
        slots_.push_back({value, std::move(path)});
    }
    check_apart(slots_);
    std::ranges::sort(storages_);
    planned_.resize(slots_.size(), Role::absent);
    assign_rules(parts);
    for (std::size_t own = 0; own < rules_.size(); ++own) {
        for (std::size_t position = 0; position < stages(own).size(); ++position) {
            add_stage(own, position);
        }
    }
    const auto usual = std::ranges::find(slots_, 0U, &Slot::rule);
    const Slot none;  // has the whole model's rule, which the parts may have left without a parameter
    for (Slot& slot : slots_) {
        slot.proportion = {first_eta(slot), first_eta(slot.rule == 0 ? slot : usual != slots_.end() ? *usual : none)};
    }
}

void Updater::assign_rules(const std::vector<PartRule>& parts) {
    for (const auto& [parameters, rule] : parts) {
        const std::size_t place = rules_.size();
        if (rule.recipe().exchange) {
            throw ArgumentError("setup", text(rule, " serves all the parameters, so give it for the whole model"));
        }
        if (parameters.empty()) {
            throw ArgumentError("setup", text("the part for ", rule, " has no parameters"));
        }
        for (const Tensor& parameter : parameters) {
            if (!contains(parameter)) {
                throw ArgumentError("setup",
                                    text("the part for ", rule, " has a parameter of shape ", parameter.shape(),
                                         " that the model lacks. Take it from the model as it is now: after "
                                         "gpu, to, f64 or deepcopy."));
            }
            slots_[positions_.at(parameter.id())].rule = place;
        }
        rules_.push_back(rule);
    }
}

double Updater::first_eta(const Slot& slot) const {
    for (std::size_t position = 0; position < stages(slot.rule).size(); ++position) {
        if (const Stage& stage = stages(slot.rule)[position]; stage.field("eta") != nullptr) {
            return stage.numbers.eta;
        }
        if (position < slot.arrays.size() && slot.arrays[position].contains("eta")) {
            if (const Tensor& eta = slot.arrays[position].at("eta"); has_data(eta)) {
                return eta.to_vector<double>().front();
            }
        }
    }
    return 0;
}

void Updater::add_stage(std::size_t rule, std::size_t position) {
    const Stage& stage = stages(rule)[position];
    const Index rows = std::ranges::count(slots_, rule, &Slot::rule);
    std::map<std::pair<Device::Kind, int>, Tensor> tables;
    Index row = 0;
    for (Slot& slot : slots_) {
        if (slot.rule != rule) {
            continue;
        }
        const Tensor& x = slot.parameter;
        if (stage.rule == UpdateRule::clip_global_norm && x.device() != slots_[0].parameter.device()) {
            throw DeviceError("setup", text("a global ClipNorm needs all the parameters on one device, but ", slot.path,
                                            " is on ", x.device(), " and others on ", slots_[0].parameter.device()));
        }
        Tensor& table = tables[key_of(x.device())];
        if (table.is_none()) {
            table = number_table(stage.numbers, rows, x.device());
        }
        UpdateItem item{.numbers = strided_view(table, {row_length}, {1}, row++ * row_length)};
        if (position > 0) {
            const UpdateItem& previous = slot.items.back();
            item.gate = stages(rule)[position - 1].rule == UpdateRule::accum_grad ? previous.numbers : previous.gate;
        }
        slot.items.push_back(std::move(item));
        try {
            slot.arrays.push_back(stage.custom.init ? initial_arrays(stage, x) : RuleArrays());
        } catch (Error& error) {
            error.locate(slot.path.empty() ? "setup:" : "setup, for " + slot.path + ':');
            throw;
        }
    }
}

bool Updater::has_moments(std::size_t slot) const {
    return std::ranges::any_of(stages(slots_[slot].rule), [](const Stage& stage) { return !stage.moments.empty(); });
}

bool Updater::accumulates(std::size_t rule) const {
    return std::ranges::count(stages(rule), UpdateRule::accum_grad, &Stage::rule) > 0;
}

void Updater::start(std::size_t slot) {
    if (slots_[slot].started) {
        return;
    }
    const Tensor& x = slots_[slot].parameter;
    const auto new_array = [&](double value) { return full(x.shape(), value, options_of(x)); };
    const Tensor row_major = dense(x);
    const Tensor between_stages = slots_[slot].items.size() > 1 ? new_array(0) : Tensor();
    std::vector<UpdateItem> items = slots_[slot].items;
    std::vector<RuleArrays> arrays = slots_[slot].arrays;
    for (std::size_t position = 0; position < items.size(); ++position) {
        const Stage& stage = stages(slots_[slot].rule)[position];
        UpdateItem& item = items[position];
        item.parameter = row_major;
        item.gradient = position > 0 ? between_stages : Tensor();
        item.change = position + 1 < items.size() ? between_stages : Tensor();
        for (std::size_t i = 0; i < stage.moments.size(); ++i) {
            const auto& [name, initial] = stage.moments[i];
            item.moments.at(i) = arrays[position][std::string(name)] = new_array(initial);
        }
    }
    slots_[slot].items = std::move(items);
    slots_[slot].arrays = std::move(arrays);
    slots_[slot].started = true;
}

void Updater::start_for_update(const Slots& slots) {
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        if (const Slot& slot = slots_[i];
            !slot.started && !slot.frozen && (accumulates(slot.rule) || std::ranges::binary_search(slots, i))) {
            start(i);
        }
    }
}

void Updater::reset_moments(std::size_t slot) {
    for (std::size_t position = 0; slots_[slot].started && position < slots_[slot].items.size(); ++position) {
        for (const auto& [name, initial] : stages(slots_[slot].rule)[position].moments) {
            fill(slots_[slot].arrays[position].at(std::string(name)), initial);
        }
    }
}

void Updater::share_counts() {
    for (std::size_t position = 0; rules_.size() == 1 && position < stages(0).size(); ++position) {
        if (stages(0)[position].rule != UpdateRule::accum_grad) {
            continue;
        }
        const auto number = [&](const Slot& slot, double UpdateNumbers::*member) {
            return number_view(slot.items[position].numbers, member);
        };
        double most = 0;
        for (const Slot& slot : slots_) {
            const Tensor steps = number(slot, &UpdateNumbers::steps);
            const double count = has_data(steps) ? steps.item<double>() : 0;
            fill(number(slot, &UpdateNumbers::used), count > 0 ? 1 : 0);
            most = std::max(most, count);
        }
        for (const Slot& slot : slots_) {
            fill(number(slot, &UpdateNumbers::steps), most);
        }
    }
}

Slots Updater::slots_of(std::string_view caller, ModelRef part) const {
    Slots found;
    for (const Tensor& parameter : trainables(part)) {
        if (const auto position = positions_.find(parameter.id()); position != positions_.end()) {
            found.push_back(position->second);
            continue;
        }
        const std::vector<NamedTensor> named = named_tensors(part);
        const std::string& path =
            std::ranges::find(named, parameter.id(), [](const NamedTensor& entry) { return entry.value.id(); })->path;
        throw ArgumentError(caller,
                            text("the parameter ", path, path.empty() ? "" : " ", "of shape ", parameter.shape(),
                                 " is not in the optimiser's state. Call setup on the model as it is now: "
                                 "after gpu, to, f64 or deepcopy, and after replacing a layer."));
    }
    std::ranges::sort(found);
    return found;
}

Slots Updater::all_slots() const {
    Slots all(slots_.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
}

std::vector<StateArray> Updater::arrays(std::size_t slot, bool with_moments) const {
    std::vector<StateArray> found;
    const std::vector<Stage>& chain = stages(slots_[slot].rule);
    for (std::size_t position = 0; position < chain.size(); ++position) {
        const Stage& stage = chain[position];
        const RuleArrays& kept = slots_[slot].arrays[position];
        const std::string prefix = (chain.size() > 1 ? std::to_string(position) + '.' : "") + stage.name + '.';
        for (std::size_t i = 0; with_moments && i < stage.moments.size(); ++i) {
            const std::string name(stage.moments[i].name);
            found.push_back({prefix + name, kept.at(name)});
        }
        for (const auto& [name, member] : stage.fields) {
            found.push_back({prefix + std::string(name), number_view(slots_[slot].items[position].numbers, member)});
        }
        if (stage.custom.apply) {
            for (const auto& [name, array] : kept) {
                found.push_back({prefix + name, array});
            }
        }
    }
    return found;
}

void Updater::set_frozen(const Slots& slots, bool frozen) {
    for (const std::size_t slot : slots) {
        slots_[slot].frozen = frozen;
    }
    ++freezes_;
}

bool Updater::has_number(const Slots& slots, std::string_view name) const {
    const auto has_field = [&](const Stage& stage) { return stage.field(name) != nullptr; };
    const auto has_array = [&](const RuleArrays& arrays) { return arrays.contains(std::string(name)); };
    return slots.empty() ? std::ranges::any_of(stages(0), has_field) : std::ranges::any_of(slots, [&](std::size_t i) {
        return std::ranges::any_of(stages(slots_[i].rule), has_field) ||
               std::ranges::any_of(slots_[i].arrays, has_array);
    });
}

void Updater::set_number(const Slots& slots, std::string_view name, double value) {
    for (std::size_t begin = 0, end = 1; begin < slots.size(); begin = end++) {
        const Slot& first = slots_[slots[begin]];
        // Neighbours with one rule and device are rows of one table, so one kernel sets them all.
        while (end < slots.size() && slots[end] == slots[end - 1] + 1 && slots_[slots[end]].rule == first.rule &&
               slots_[slots[end]].parameter.device() == first.parameter.device()) {
            ++end;
        }
        for (std::size_t position = 0; position < first.items.size(); ++position) {
            if (const NumberField* field = stages(first.rule)[position].field(name)) {
                fill(number_view(first.items[position].numbers, field->member, {end - begin}), value);
                continue;
            }
            for (std::size_t i = begin; i < end; ++i) {
                if (const RuleArrays& arrays = slots_[slots[i]].arrays[position]; arrays.contains(std::string(name))) {
                    fill(arrays.at(std::string(name)), value);
                }
            }
        }
    }
}

void Updater::set_proportion(const Slots& slots, double eta) {
    for (const std::size_t slot : slots) {
        auto& [own, whole] = slots_[slot].proportion;
        own = eta;
        whole = slots.size() == slots_.size() ? eta : whole;
    }
}

Tensor Updater::proportion(std::size_t slot) { return fluxnn::borrow(slots_[slot].proportion.data(), {2}); }

}  // namespace fluxnn::detail
