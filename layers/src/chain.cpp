#include <fluxnn/chain.hpp>
#include <fluxnn/internal/layer_support.hpp>

#include <numeric>

namespace fluxnn {

using namespace detail;

NamedLayer named(std::string name, const Layer& layer) { return {std::move(name), layer}; }

Chain::Chain(std::initializer_list<Layer> layers) : Chain(std::vector<Layer>(layers)) {}

Chain::Chain(std::vector<Layer> layers) {
    // Compilers disagree on whether Chain{chain} copies or wraps, so both mean the same.
    if (const Chain* only = layers.size() == 1 ? layers[0].get_if<Chain>() : nullptr) {
        *this = *only;
    } else {
        layers_ = std::move(layers);
    }
}

Chain::Chain(std::initializer_list<NamedLayer> layers) : Chain(std::vector<NamedLayer>(layers)) {}

Chain::Chain(const std::vector<NamedLayer>& layers) {
    for (const auto& [name, layer] : layers) {
        if (name.empty() || (name[0] >= '0' && name[0] <= '9') || name.find('.') != std::string::npos) {
            throw ArgumentError("Chain",
                                text("the name \"", name,
                                     "\" is empty, starts with a digit or holds a dot, so paths would be ambiguous"));
        }
        names_.push_back(name);
        layers_.push_back(layer);
    }
    sort_names();
}

void Chain::sort_names() {
    const auto name_at = [&](std::size_t i) { return std::string_view(names_[i]); };
    by_name_.resize(names_.size());
    std::iota(by_name_.begin(), by_name_.end(), 0);
    std::ranges::sort(by_name_, {}, name_at);
    if (const auto twice = std::ranges::adjacent_find(by_name_, {}, name_at); twice != by_name_.end()) {
        throw ArgumentError("Chain", text("two layers are named \"", name_at(*twice), '"'));
    }
}

Tensors Chain::apply(Tensors values) const {
    return run_container(*this, [&] {
        for (const Layer& layer : layers_) {
            values = layer.apply(std::move(values));
        }
        report_outputs(this, typeid(Chain), values);
        return std::move(values);
    });
}

Tensors Chain::activations(const Tensor& x) const {
    return run_container(*this, [&] {
        Tensors outputs;
        for (const Layer& layer : layers_) {
            outputs.push_back(layer(outputs.empty() ? x : outputs.back()));
        }
        return outputs;
    });
}

Chain Chain::slice(std::int64_t begin, std::int64_t end) const {
    const Index first = begin < 0 ? begin + size() : begin;
    const Index last = end == to_end ? size() : end < 0 ? end + size() : end;
    if (first < 0 || first > last || last > size()) {
        throw ArgumentError("Chain", text('[', begin, ", ", end, ") does not lie within ", size(), " layers"));
    }
    Chain part;
    part.layers_.assign(layers_.begin() + first, layers_.begin() + last);
    if (!names_.empty()) {
        part.names_.assign(names_.begin() + first, names_.begin() + last);
        part.sort_names();
    }
    return part.names_.empty() ? Chain(std::move(part.layers_)) : part;
}

std::size_t Chain::position(std::int64_t index) const {
    if (index < -size() || index >= size()) {
        throw ArgumentError("Chain", text("there is no layer ", index, " among ", size()));
    }
    return index < 0 ? index + size() : index;
}

std::size_t Chain::position(std::string_view name) const {
    const auto found =
        std::ranges::lower_bound(by_name_, name, {}, [&](std::size_t i) { return std::string_view(names_[i]); });
    if (found == by_name_.end() || names_[*found] != name) {
        throw ArgumentError("Chain", text("no layer is named \"", name, '"'));
    }
    return *found;
}

void Chain::fluxnn_walk(Walker& walker) {
    walker.holder(replaceable_);
    walker.layer(layer_info(*this, "Chain"));
    for (std::size_t index = 0; index < layers_.size(); ++index) {
        walk_child(walker, {names_.empty() ? std::string_view() : names_[index], index}, layers_[index]);
    }
}

}  // namespace fluxnn
