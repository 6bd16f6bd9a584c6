#include <fluxnn/internal/layer_support.hpp>

namespace fluxnn {

using namespace detail;

LayerInfo detail::outermost_layer(const Layer& layer) {
    struct Outermost : Walker {
        void tensor(Tensor& /*value*/, bool /*trainable*/) override {}
        void layer(const LayerInfo& info) override { found = found.type.empty() ? info : found; }

        LayerInfo found;
    } outermost;
    ModelRef(layer).walk(outermost);
    return outermost.found;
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

}  // namespace fluxnn
