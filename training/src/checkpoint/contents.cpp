#include "checkpoint/contents.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/updater.hpp>
#include <fluxnn/reductions.hpp>

#include <set>

namespace fluxnn::detail {
namespace {

/// The layers whose kind is recorded. A user's own struct may be renamed, or stand in for one of these or a Chain.
constexpr auto built_in_kinds = std::to_array<std::string_view>({"AdaptiveMaxPool",
                                                                 "AdaptiveMeanPool",
                                                                 "Add",
                                                                 "AlphaDropout",
                                                                 "BatchNorm",
                                                                 "Bilinear",
                                                                 "Cat",
                                                                 "Conv",
                                                                 "ConvTranspose",
                                                                 "Dense",
                                                                 "Dropout",
                                                                 "Embedding",
                                                                 "EmbeddingBag",
                                                                 "GRU",
                                                                 "GRUCell",
                                                                 "GRUv3",
                                                                 "GRUv3Cell",
                                                                 "GlobalMaxPool",
                                                                 "GlobalMeanPool",
                                                                 "GroupNorm",
                                                                 "InstanceNorm",
                                                                 "LPPool",
                                                                 "LSTM",
                                                                 "LSTMCell",
                                                                 "LayerNorm",
                                                                 "MaxPool",
                                                                 "Maxout",
                                                                 "MeanPool",
                                                                 "MultiHeadAttention",
                                                                 "PReLU",
                                                                 "Pad",
                                                                 "PairwiseFusion",
                                                                 "Parallel",
                                                                 "PixelShuffle",
                                                                 "RMSNorm",
                                                                 "RNN",
                                                                 "RNNCell",
                                                                 "Scale",
                                                                 "SkipConnection",
                                                                 "Upsample"});

/// Finds what `named_tensors` leaves out.
class LayerFacts : public PathWalker {
public:
    void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
    void layer(const LayerInfo& info) override {
        if (info.geometry != nullptr) {
            geometry[path()] = info.geometry(info.object);
        }
        // These two compute what a Conv of the same geometry does.
        const std::string_view kind = info.kind == "CrossCor" || info.kind == "DepthwiseConv" ? "Conv" : info.kind;
        if (std::ranges::count(built_in_kinds, kind) > 0) {
            kinds[path()] = kind;
        }
    }
    void generator(Rng& rng) override {
        if (rng != Rng()) {
            generators.emplace(text(checkpoint_names::generator, '.', path()), rng);
        }
    }

    Metadata geometry;
    Metadata kinds;
    std::map<std::string, Rng> generators{{checkpoint_names::generator, Rng()}};
};

}  // namespace

void CheckpointContents::add_slot(Updater& updater, std::size_t slot, const std::string& prefix, const HasName& has) {
    const std::string flag = prefix + checkpoint_names::no_moments;
    const bool leaves_out_moments = updater.has_moments(slot) && (has ? has(flag) : !updater.slots()[slot].started);
    if (leaves_out_moments) {
        add(flag, tensor<bool>({}, {true}));
    } else if (updater.has_moments(slot)) {
        updater.start(slot);
    }
    for (const StateArray& array : updater.arrays(slot, !leaves_out_moments)) {
        add(prefix + array.name, array.value);
    }
    // A file without it leaves the state's own.
    if (const std::string name = prefix + checkpoint_names::proportion; !has || has(name)) {
        add(name, updater.proportion(slot));
    }
    const Tensor frozen = tensor<bool>({}, {updater.slots()[slot].frozen});
    add(prefix + "frozen", frozen);
    restorers_.emplace_back([&updater, slot, frozen, leaves_out_moments] {
        if (leaves_out_moments) {
            updater.reset_moments(slot);
        }
        updater.set_frozen({slot}, frozen.item<bool>());
    });
}

/// Names follow the parameters and not the states, whose order therefore matters only where they share one.
void CheckpointContents::add_states(const std::vector<NamedTensor>& named, States states, const HasName& has) {
    std::map<std::uint64_t, int> holders;
    for (const OptimiserState& state : states) {
        Updater& updater = state.updater();
        if (std::ranges::count(states, &updater, [](const OptimiserState& other) { return &other.updater(); }) > 1) {
            throw ArgumentError(caller_, text("the state of ", state.rule(), " is listed twice"));
        }
        std::set<std::uint64_t> optimised;
        for (const auto& [path, value, trainable] : named) {
            if (state.contains(value) && optimised.insert(value.id()).second) {
                const int holder = ++holders[value.id()];
                const std::string prefix =
                    text(checkpoint_names::optimiser, holder > 1 ? text(holder) : "", '.', path, '.');
                add_slot(updater, updater.slots_of(caller_, value).front(), prefix, has);
                if (optimised.size() == 1) {
                    usual_shapes[prefix + checkpoint_names::usual_shapes] = &updater.usual_shapes();
                }
            }
        }
        if (optimised.size() != updater.slots().size()) {
            throw ArgumentError(caller_,
                                "the optimiser's state has parameters that this model lacks. Call setup on the model "
                                "as it is now: after gpu, to, f64 or deepcopy, and after replacing a layer.");
        }
    }
}

CheckpointContents::CheckpointContents(ModelRef model, States states, const HasName& has)
    : caller_(has ? "load" : "save") {
    const std::vector<NamedTensor> named = named_tensors(model);
    for (const NamedTensor& entry : named) {
        add(entry.path, entry.value);
    }
    LayerFacts facts;
    model.walk(facts);
    geometry = std::move(facts.geometry);
    kinds = std::move(facts.kinds);
    if (states.empty()) {
        return;
    }
    add_states(named, states, has);
    for (const auto& [name, rng] : facts.generators) {
        const auto [seed, draws] = rng.state();
        const Tensor numbers = tensor<Index>({2}, {static_cast<Index>(seed), static_cast<Index>(draws)});
        add(name, numbers);
        restorers_.emplace_back([generator = rng, numbers] {
            const std::vector<std::uint64_t> words = numbers.to_vector<std::uint64_t>();
            generator.set_state({words[0], words[1]});
        });
    }
}

void CheckpointContents::add(const std::string& name, const Tensor& value) {
    if (!tensors.emplace(name, value).second) {
        throw ArgumentError(caller_, text("two of the model's tensors have the path \"", name, '"'));
    }
}

void CheckpointContents::restore(const Metadata& metadata) const {
    for (const auto& [key, shapes] : usual_shapes) {
        const auto saved = metadata.find(key);
        *shapes = saved != metadata.end() ? UsualShapes::from_text(saved->second) : UsualShapes();
    }
    for (const auto& restorer : restorers_) {
        restorer();
    }
}

std::optional<double> value_too_large(const Tensor& x, DType dtype) {
    if (x.dtype() != DType::float64 || dtype != DType::float32 || !has_data(x)) {
        return std::nullopt;
    }
    const PauseRecording pause;
    const Tensor lost = isfinite(x) & !isfinite(f32(x));
    if (!max(lost).item<bool>()) {
        return std::nullopt;
    }
    const Tensor values = where(lost, x, 0);
    const auto highest = max(values).item<double>();
    return highest > 0 ? highest : min(values).item<double>();
}

}  // namespace fluxnn::detail
