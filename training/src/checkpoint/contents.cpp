#include "checkpoint/contents.hpp"

#include <fluxnn/internal/text.hpp>
#include <set>

namespace fluxnn::detail {
namespace {

/// Finds what `named_tensors` leaves out.
class LayerFacts : public Walker {
public:
    void enter(FieldKey key) override {
        const std::string name = key.name.empty() ? std::to_string(key.index) : std::string(key.name);
        paths_.push_back(paths_.back().empty() ? name : paths_.back() + '.' + name);
    }
    void leave() override { paths_.pop_back(); }
    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
    void layer(const LayerInfo& info) override {
        if (info.geometry != nullptr) {
            geometry[paths_.back()] = info.geometry(info.object);
        }
    }
    void generator(Rng& rng) override {
        if (rng != Rng()) {
            generators.emplace(text(checkpoint_names::generator, '.', paths_.back()), rng);
        }
    }

    Metadata geometry;
    std::map<std::string, Rng> generators{{checkpoint_names::generator, Rng()}};

private:
    std::vector<std::string> paths_{""};
};

}  // namespace

CheckpointContents::CheckpointContents(std::string_view caller, ModelRef model, const OptimiserState* state)
    : state_(state) {
    std::set<std::uint64_t> optimised;
    for (const auto& [path, value, trainable] : named_tensors(model)) {
        add(caller, path, value);
        if (state != nullptr && state->contains(value) && optimised.insert(value.id()).second) {
            const std::string prefix = checkpoint_names::optimiser + path + '.';
            for (const StateArray& array : state->arrays(value)) {
                add(caller, prefix + array.name, array.value);
            }
            frozen_flags_.emplace_back(value, tensor<bool>({}, {state->is_frozen(value)}));
            add(caller, prefix + "frozen", frozen_flags_.back().second);
        }
    }
    LayerFacts facts;
    model.walk(facts);
    geometry_ = std::move(facts.geometry);
    if (state == nullptr) {
        return;
    }
    if (optimised.size() != state->parameters().size()) {
        throw ArgumentError(caller,
                            "the optimiser's state has parameters that this model lacks. Call setup on the model as it "
                            "is now: after gpu, to, f64 or deepcopy, and after replacing a layer.");
    }
    for (const auto& [name, rng] : facts.generators) {
        const auto [seed, draws] = rng.state();
        generators_.emplace_back(
            rng, tensor<std::int64_t>({2}, {static_cast<std::int64_t>(seed), static_cast<std::int64_t>(draws)}));
        add(caller, name, generators_.back().second);
    }
}

void CheckpointContents::add(std::string_view caller, const std::string& name, const Tensor& value) {
    if (!tensors_.emplace(name, value).second) {
        throw ArgumentError(caller, text("two of the model's tensors have the path \"", name, '"'));
    }
}

void CheckpointContents::restore() const {
    for (const auto& [rng, numbers] : generators_) {
        const std::vector<std::uint64_t> words = numbers.to_vector<std::uint64_t>();
        rng.set_state({words[0], words[1]});
    }
    for (const auto& [parameter, flag] : frozen_flags_) {
        if (const bool frozen = flag.item<bool>(); frozen != state_->is_frozen(parameter)) {
            frozen ? freeze(*state_, parameter) : thaw(*state_, parameter);
        }
    }
}

}  // namespace fluxnn::detail
