#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/weight_norm.hpp>

#include <map>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view weight_norm_name = "WeightNorm";

Tensor squared_lengths(const Tensor& v, std::optional<Index> axis) {
    return axis ? sum(square(v), axes_except(v.rank(), *axis), {.keepdims = true}) : sum(square(v));
}

/// A slice of zeros has no direction. It passes unscaled, so that its gradient gives it one.
Tensor weight_of(const Tensor& g, const Tensor& v, std::optional<Index> axis) {
    const Tensor squares = squared_lengths(v, axis);
    const Tensor is_zero = squares == 0;
    return v * where(is_zero, 1, g / sqrt(where(is_zero, 1, squares)));
}

/// The field that holds the tensor at this position of a layer's `named_tensors`.
Tensor& field_at(Layer& layer, std::size_t position) {
    std::vector<Tensor*> fields;
    for_each_tensor(layer, [&](Tensor& value, bool /*trainable*/) { fields.push_back(&value); });
    return *fields[position];
}

/// Shows a layer to another walker as its WeightNorm, with g and v in the place of one field.
class Disguise : public Walker {
public:
    Disguise(Walker& outer, const LayerInfo& norm, std::size_t position, Tensor& g)
        : outer_(outer), norm_(norm), position_(position), g_(g) {}

private:
    void mode(Mode& mode) override { outer_.mode(mode); }
    void generator(Rng& rng) override { outer_.generator(rng); }
    void layer(const LayerInfo& info) override { outer_.layer(std::exchange(is_outermost_, false) ? norm_ : info); }
    void leave() override { outer_.leave(); }

    void enter(FieldKey key) override {
        key_ = key;
        outer_.enter(key);
    }

    void tensor(Tensor& value, bool trainable) override {
        if (tensors_++ == position_) {
            const std::string field = name_of(key_);
            outer_.leave();
            walk_child(outer_, {field + "_g"}, g_);
            v_name_ = field + "_v";
            outer_.enter({v_name_});
        }
        outer_.tensor(value, trainable);
    }

    Walker& outer_;
    LayerInfo norm_;
    std::size_t position_;
    Tensor& g_;
    bool is_outermost_ = true;
    std::size_t tensors_ = 0;
    FieldKey key_;
    std::string v_name_;
};

/// The first WeightNorm of a model that has not been removed, or null.
WeightNorm* first_norm(ModelRef model) {
    const WeightNorm* found = nullptr;
    for_each_layer(model, [&](const LayerInfo& info) {
        if (found == nullptr && info.type_id != nullptr && *info.type_id == typeid(WeightNorm)) {
            found = static_cast<const WeightNorm*>(info.object);
        }
    });
    return const_cast<WeightNorm*>(found);
}

}  // namespace

WeightNorm::WeightNorm(const Layer& layer, std::string field, const WeightNormOptions& options)
    : layer_(layer), field_(std::move(field)) {
    const std::vector<NamedTensor> parts = named_tensors(layer_);
    const auto is_parameter = [](const NamedTensor& part) { return part.trainable && is_floating(part.value.dtype()); };
    const auto found = std::ranges::find(parts, field_, &NamedTensor::path);
    if (found == parts.end() || !is_parameter(*found)) {
        std::string paths;
        for (const NamedTensor& part : parts) {
            paths += is_parameter(part) ? text(paths.empty() ? ". It has " : ", ", part.path) : "";
        }
        throw ArgumentError(weight_norm_name, text("the layer has no parameter \"", field_, '"', paths));
    }
    position_ = found - parts.begin();
    if (options.axis) {
        axis_ = checked_axis(weight_norm_name, *options.axis, found->value.rank());
    }
    g_ = ignore_derivatives([&] { return sqrt(squared_lengths(found->value, axis_)); });
}

Layer WeightNorm::plain() const {
    Layer copy = layer_;
    if (!g_.is_none()) {
        Tensor& field = field_at(copy, position_);
        field = weight_of(g_, field, axis_);
    }
    return copy;
}

Tensors WeightNorm::apply(const Tensors& inputs) const {
    return g_.is_none() ? layer_.apply(inputs) : run_layer(*this, [&] { return plain().apply(inputs); });
}

std::string WeightNorm::describe() const {
    const LayerInfo inner = outermost_layer(layer_);
    Call call(weight_norm_name, inner.describe != nullptr ? inner.describe(inner.object) : text(inner.type, "{...}"));
    if (field_ != "weight") {
        call.argument(text('"', field_, '"'));
    }
    return call.option("axis", axis_ ? text(*axis_) : "std::nullopt", "0");
}

void WeightNorm::fluxnn_walk(Walker& walker) {
    if (g_.is_none()) {
        layer_.fluxnn_walk(walker);
        return;
    }
    LayerInfo own = layer_info(*this, weight_norm_name);
    const LayerInfo wrapped = outermost_layer(layer_);
    own.kind = wrapped.kind;
    if (wrapped.geometry != nullptr) {
        own.geometry = [](const void* object) {
            const LayerInfo inner = outermost_layer(static_cast<const WeightNorm*>(object)->layer_);
            return inner.geometry(inner.object);
        };
    }
    Disguise disguise(walker, own, position_, g_);
    layer_.fluxnn_walk(disguise);
}

void detail::fold_weight_norms(ModelRef model) {
    std::map<std::uint64_t, Tensor> weights;  // by the id of g, so that tied layers stay tied
    while (WeightNorm* norm = first_norm(model)) {
        Tensor& field = field_at(norm->layer_, norm->position_);
        Tensor& weight = weights[norm->g_.id()];
        if (weight.is_none()) {
            weight = ignore_derivatives([&] { return weight_of(norm->g_, field, norm->axis_); });
        }
        field = weight;
        norm->g_ = {};
    }
}

}  // namespace fluxnn
