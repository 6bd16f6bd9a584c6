#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/recomputed.hpp>

#include <map>
#include <ranges>
#include <set>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr const char* recomputed_name = "Recomputed";

/// A layer as it was before a call, for calling it again without touching the original's state.
class Snapshot : Walker {
public:
    explicit Snapshot(const Layer& layer) : layer_(layer) {
        Layer other = layer;
        other.fluxnn_walk(*this);
        is_walking_own_ = true;
        layer_.fluxnn_walk(*this);
    }

    bool has_buffer(const Tensor& x) const { return buffers_.contains(x.id()); }

    Layer restored() const {
        Layer copy = layer_;
        std::map<std::uint64_t, Buffer> own;  // so that tied buffers stay tied
        for_each_tensor(copy, [&](Tensor& field, bool /*trainable*/) {
            const auto found = buffers_.find(field.id());
            if (found != buffers_.end() && version_of(field) != found->second.version && !shared_.contains(&field)) {
                field = own.try_emplace(field.id(), deepcopy(found->second.before)).first->second;
            }
        });
        return copy;
    }

private:
    struct OldBuffer {
        std::uint64_t version;
        Tensor before;
    };

    /// A field behind a reference or a pointer has one address in both copies, and is the original's too.
    bool is_own(const void* field) {
        if (!is_walking_own_) {
            others_.insert(field);
        } else if (others_.contains(field)) {
            shared_.insert(field);
        }
        return is_walking_own_ && !shared_.contains(field);
    }
    void tensor(Tensor& value, bool trainable) override {
        if (!trainable && is_own(&value)) {
            buffers_.try_emplace(value.id(), OldBuffer{version_of(value), deepcopy(ignore_derivatives(value))});
        }
    }
    void mode(Mode& mode) override {
        if (is_own(&mode)) {
            mode = Mode(mode.get());
        }
    }

    Layer layer_;
    std::map<std::uint64_t, OldBuffer> buffers_;
    bool is_walking_own_ = false;
    std::set<const void*> others_;
    std::set<const void*> shared_;
};

/// The same values from an op that nobody else emits. A plan would otherwise see that the second run repeats the first,
/// and keep that one's values after all.
Tensor unrecognisable(const Tensor& x) {
    const Tensor copy = emitted(recomputed_name, op::Binary{BinaryOp::maximum}, empty_like(x), {x, x});
    return record(recomputed_name, copy, {x}, [](Backward& back) { back.give(0, [&] { return std::move(back.dy); }); });
}

/// The rule's inputs are the layer's own, and then the other tracked tensors that it used, such as its parameters.
struct SecondRun {
    void operator()(Backward& back) const {
        Tensors all = transformed(saved, &Saved::operator*);
        Tensors targets;
        for (std::size_t i = 0; i < all.size(); ++i) {
            all[i] = i < input_count && !all[i].is_none() ? unrecognisable(all[i]) : all[i];
            if (back.wants(i)) {
                targets.push_back(all[i]);
            }
        }
        all.resize(input_count);
        std::map<std::uint64_t, Saved> missed = older;
        const Watcher see = [&](const Tensor& x) { missed.erase(x.is_none() ? 0 : x.id()); };
        std::ranges::for_each(older | std::views::values, &Saved::operator*);
        const auto again = [&] {
            std::vector<DrawLog::Run> left = draws;
            const DrawLog same_draws(left, true);
            const Tensors outputs = snapshot.restored().apply(all);
            std::ranges::for_each(outputs, see);
            if (!missed.empty() || outputs.size() <= floating.back()) {
                throw ArgumentError(recomputed_name,
                                    "the layer did something else when it ran again for the gradient. A variable that "
                                    "it refers to has changed since: let a lambda capture such variables by value.");
            }
            return transformed(floating, [&](std::size_t i) { return outputs[i]; });
        };
        Tensors gradients = pull_back_through(targets, again, floating.size() > 1 ? back.dys : Tensors{back.dy}, &see);
        for (std::size_t i = 0, next = 0; i < saved.size(); ++i) {
            if (back.wants(i) && !gradients[next++].is_none()) {
                back.give(i, [&] { return std::move(gradients[next - 1]); });
            }
        }
    }

    Snapshot snapshot;
    std::size_t input_count;
    std::vector<DrawLog::Run> draws{};
    std::vector<Saved> saved{};
    std::map<std::uint64_t, Saved> older{};  ///< by id, all that it used and did not make, but for its own buffers
    std::vector<std::size_t> floating{};     ///< the outputs that have gradients
};

}  // namespace

Tensors Recomputed::apply(const Tensors& inputs) const {
    if (!is_recording()) {
        return layer.apply(inputs);
    }
    SecondRun rule{Snapshot(layer), inputs.size()};
    const std::uint64_t first_id = next_tensor_id();
    const Tensors constants = transformed(inputs, [](const Tensor& x) { return ignore_derivatives(x); });
    Tensors sources = inputs;
    std::set<std::uint64_t> seen;
    std::vector<std::pair<Tensor, std::uint64_t>> versions;
    const Watcher see = [&, recording = context.tape](const Tensor& x) {
        const Scoped asked(context.tape, recording);
        if (x.is_none() || !seen.insert(x.id()).second) {
            return;
        }
        if (is_tracked({&x, 1})) {
            sources.push_back(x);
        }
        if (x.id() < first_id && !rule.snapshot.has_buffer(x)) {
            rule.older.emplace(x.id(), x);
            versions.emplace_back(x, version_of(x));
        }
    };
    Tensors outputs;
    watch_unrecorded(
        [&] {
            const DrawLog log(rule.draws, false);
            std::ranges::for_each(outputs = layer.apply(constants), see);
        },
        see);
    for (const auto& [x, version] : versions) {
        if (version_of(x) != version) {
            throw ArgumentError(
                recomputed_name,
                text("the layer overwrote a tensor of shape ", x.shape(),
                     " through a reference or a lambda, and would do so again when it runs for the "
                     "gradient. Hold such a layer, as a BatchNorm is, by value in a Chain or a struct."));
        }
    }
    rule.saved.assign(sources.begin(), sources.end());

    Tensors results;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!outputs[i].is_none() && is_floating(outputs[i].dtype())) {
            rule.floating.push_back(i);
            results.push_back(outputs[i] = alias(outputs[i]));
        }
    }
    if (!results.empty() && is_tracked(sources)) {
        add_rule(recomputed_name, results, sources, std::move(rule));
    }
    return outputs;
}

void Recomputed::fluxnn_walk(Walker& walker) {
    walker.layer(layer_info(*this, recomputed_name));
    layer.fluxnn_walk(walker);
}

}  // namespace fluxnn
