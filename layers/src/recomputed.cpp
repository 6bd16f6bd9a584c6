#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/recomputed.hpp>

#include <map>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr const char* recomputed_name = "Recomputed";

/// A layer as it was before a call, for calling it again without touching the original's state.
class Snapshot : Walker {
public:
    explicit Snapshot(const Layer& layer) : layer_(layer) { layer_.fluxnn_walk(*this); }

    /// After the call: only the buffers that it wrote need their old values. The others must stay as they are.
    void drop_unchanged() {
        std::erase_if(buffers_, [&](const auto& entry) {
            const bool is_unchanged = version_of(entry.second.live) == entry.second.version;
            if (is_unchanged) {
                unchanged_.emplace_back(entry.second.live);
            }
            return is_unchanged;
        });
    }

    Layer restored() const {
        std::ranges::for_each(unchanged_, &Saved::operator*);
        Layer copy = layer_;
        std::map<std::uint64_t, Buffer> own;  // so that tied buffers stay tied
        for_each_tensor(copy, [&](Tensor& field, bool /*trainable*/) {
            if (const auto found = buffers_.find(field.id()); found != buffers_.end()) {
                field = own.try_emplace(field.id(), deepcopy(found->second.before)).first->second;
            }
        });
        return copy;
    }

private:
    struct OldBuffer {
        Tensor live;
        std::uint64_t version;
        Tensor before;
    };

    void tensor(Tensor& value, bool trainable) override {
        if (!trainable) {
            buffers_.try_emplace(value.id(), OldBuffer{value, version_of(value), deepcopy(ignore_derivatives(value))});
        }
    }
    void mode(Mode& mode) override { mode = Mode(mode.get()); }

    Layer layer_;
    std::map<std::uint64_t, OldBuffer> buffers_;
    std::vector<Saved> unchanged_;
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
        const auto again = [&] {
            std::vector<DrawLog::Run> left = draws;
            const DrawLog same_draws(left, true);
            const Tensors outputs = snapshot.restored().apply(all);
            if (outputs.size() <= floating.back()) {
                throw ArgumentError(recomputed_name, "the layer gave fewer outputs when it ran again than at first");
            }
            return transformed(floating, [&](std::size_t i) { return outputs[i]; });
        };
        Tensors gradients = pull_back_through(targets, again, floating.size() > 1 ? back.dys : Tensors{back.dy});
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
    std::vector<std::size_t> floating{};  ///< the outputs that have gradients
};

}  // namespace

Tensors Recomputed::apply(const Tensors& inputs) const {
    if (!is_recording()) {
        return layer.apply(inputs);
    }
    SecondRun rule{Snapshot(layer), inputs.size()};
    const Tensors constants = transformed(inputs, [](const Tensor& x) { return ignore_derivatives(x); });
    rule.saved.assign(inputs.begin(), inputs.end());
    Tensors outputs;
    const Tensors used = tracked_uses([&] {
        const DrawLog log(rule.draws, false);
        return outputs = layer.apply(constants);
    });
    rule.saved.insert(rule.saved.end(), used.begin(), used.end());
    rule.snapshot.drop_unchanged();

    Tensors results;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!outputs[i].is_none() && is_floating(outputs[i].dtype())) {
            rule.floating.push_back(i);
            results.push_back(outputs[i] = alias(outputs[i]));
        }
    }
    Tensors sources = inputs;
    sources.insert(sources.end(), used.begin(), used.end());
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
