#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <set>

namespace fluxnn {

using namespace detail;

LayerInfo detail::outermost_layer(const Layer& layer) {
    LayerInfo found;
    for_each_layer(layer, [&](const LayerInfo& info) { found = found.type.empty() ? info : found; });
    return found;
}

Tensor detail::only_output(Tensors outputs) {
    if (outputs.size() != 1) {
        throw ArgumentError("Layer",
                            text("expected one output, got ", outputs.size(), ". To take several, call apply({x})."));
    }
    return std::move(outputs.front());
}

Layer::Layer(TensorFunction function) : held_(std::make_unique<Holder<TensorFunction>>(function)) {
    if (function == nullptr) {
        throw ArgumentError("Layer", "the function is null");
    }
}

Layer& Layer::operator=(const Layer& other) {
    if (this != &other) {
        held_ = other.held_->clone();
        replaceable_ = other.replaceable_;
    }
    return *this;
}

Tensors Layer::apply(Tensors values) const {
    RunningLayer(*this, {held_->object(), &held_->type()}).run([&] {
        if (!held_->call(values)) {
            throw ArgumentError(outermost_layer(*this).type, text("this layer does not take ", values.size(),
                                                                  values.size() == 1 ? " input" : " inputs"));
        }
    });
    report_outputs(held_->object(), held_->type(), values);
    return values;
}

void Layer::Held::walk_function(Walker& walker) const {
    if (type() != typeid(TensorFunction)) {
        walker.layer({"<function>", object(), &type(), [](const void*) { return std::string("<function>"); }});
        return;
    }
    static constexpr auto name = [](const void* function) {
        return function_name(*static_cast<const TensorFunction*>(function));
    };
    walker.layer({name(object()), object(), &type(), [](const void* function) { return std::string(name(function)); }});
}

void Layer::throw_wrong_type() const {
    throw ArgumentError("Layer::as",
                        text("this layer is a ", outermost_layer(*this).type, ", not the type that was asked for"));
}

std::vector<const void*> detail::layers_of_type(ModelRef model, const std::type_info& type,
                                                ModelRef (*as_model)(const void* layer)) {
    std::vector<const void*> found;
    std::set<std::vector<std::uint64_t>> seen;
    for_each_layer(model, [&](const LayerInfo& layer) {
        if (layer.type_id == nullptr || *layer.type_id != type) {
            return;
        }
        const auto ids =
            transformed(named_tensors(as_model(layer.object)), [](const NamedTensor& part) { return part.value.id(); });
        if (ids.empty() || seen.insert(ids).second) {
            found.push_back(layer.object);
        }
    });
    return found;
}

}  // namespace fluxnn
