#include <fluxnn/internal/graph_text.hpp>

namespace fluxnn::detail {

Index NamedLength::sum_at(const Integers& lengths, const std::vector<NamedLength>& all) const {
    Index sum = longest;
    std::ranges::for_each(terms, [&](std::size_t term) { sum -= all[term].longest - lengths[term]; });
    return sum;
}

Shape ModelInput::shape_at(const Integers& named) const {
    Shape own = shape;
    for (Index axis = 0; axis < own.size(); ++axis) {
        own[axis] = lengths[axis] != fixed ? named[lengths[axis]] : own[axis];
    }
    return own;
}

bool Variant::holds(const Integers& lengths) const {
    for (std::size_t i = 0; i < lengths.size(); ++i) {
        if (lengths[i] < shortest[i] || lengths[i] > longest[i] || (longest[i] - lengths[i]) % steps[i] != 0) {
            return false;
        }
    }
    return true;
}

Integers SavedModel::longest_lengths() const {
    Integers longest;
    std::ranges::transform(lengths, std::back_inserter(longest), &NamedLength::longest);
    return longest;
}

std::optional<Graph> SavedModel::graph_at(std::size_t which, const Integers& at) const {
    const auto variant = std::ranges::find_if(graphs[which], [&](const Variant& own) { return own.holds(at); });
    if (variant == graphs[which].end()) {
        return std::nullopt;
    }
    Integers known = at;
    for (const LengthFormula& formula : variant->formulas) {
        known.push_back(formula.at(known));
    }
    return read_graph(variant->graph, known, *this);
}

std::size_t SavedModel::add(Constant constant) {
    if (constant.weight) {
        constant.values = empty(constant.weight->shape, constant.weight->dtype, Device::shape_only());
        weights_.emplace(constant.values.id(), constant.weight.get());
    }
    shared.adopt(constant.values);
    constants.push_back(std::move(constant));
    return constants.size() - 1;
}

const Weight* SavedModel::weight_of(const Tensor& x) const {
    const auto found = x.is_none() ? weights_.end() : weights_.find(x.id());
    return found != weights_.end() ? found->second : nullptr;
}

void SavedModel::check_bytes(double bytes) const {
    if (bytes > static_cast<double>(memory_limit)) {
        throw FileError(source, text("it needs more than ", memory_limit,
                                     " bytes of memory. If you trust the file, raise .memory_limit."));
    }
}

}  // namespace fluxnn::detail
