#include "saving/constant_pool.hpp"

#include <fluxnn/internal/perform.hpp>

#include "model_calls.hpp"

namespace fluxnn::detail {

const Tensor& Known::values() {
    if (computed.is_none() && recipe) {
        const auto values_of = [](Known* input) { return input != nullptr ? input->values() : Tensor(); };
        computed = perform(recipe->name, recipe->op, transformed(inputs, values_of), recipe->outputs)[output];
    }
    return computed;
}

std::pair<double, double> Known::sizes() {
    if (!measured) {
        const Tensor all = dense(values());
        const auto measure = [&](const auto* numbers) {
            std::pair found{std::numeric_limits<double>::infinity(), 0.0};
            for (const double number : std::span(numbers, all.size())) {
                const double size = std::abs(number);
                found = {size != 0 ? std::min(found.first, size) : found.first,
                         std::isnan(size) ? size : std::max(found.second, size)};
            }
            return found;
        };
        measured = all.dtype() == DType::float64 ? measure(elements<double>(all)) : measure(elements<float>(all));
    }
    return *measured;
}

Known* ConstantPool::met(Known* known) const {
    known->surveys += is_surveying_ && known->surveys == surveys_ - 1 ? 1 : 0;
    return known;
}

Known* ConstantPool::leaf(const Tensor& x) {
    Known*& known = by_tensor_[{x.id(), version_of(x)}];
    if (known == nullptr) {
        const Tensor own = x.device() == Device::cpu() ? x : copy_to_device(x, Device::cpu());
        const Tensor rows = dense(own);
        const std::size_t hash = std::hash<std::string_view>()(
            {static_cast<const char*>(memory_to_read(rows)), static_cast<std::size_t>(byte_count(x))});
        const auto [first, end] = by_hash_.equal_range(hash);
        const auto same = std::find_if(first, end, [&](const auto& entry) {
            return !entry.second->recipe && have_equal_values(entry.second->computed, own);
        });
        known =
            same != end
                ? same->second
                : &all_.emplace_back(Known{.like = outline(x.shape(), x.dtype()),
                                           .source_bytes = static_cast<Index>(byte_count(x)),
                                           .is_stored = true,
                                           .is_from_integers = x.dtype() == DType::uint8 || x.dtype() == DType::int64,
                                           .computed = own});
        if (same == end) {
            by_hash_.emplace(hash, known);
        }
    }
    return met(known);
}

Known* ConstantPool::find(const Node& node, const std::vector<Known*>& inputs, std::size_t output, bool adds) {
    const Tensor& y = node.outputs[output];
    std::size_t hash = node.op.index() + 64 * y.size();
    std::ranges::for_each(inputs, [&](const Known* input) { hash = hash * 31 + std::hash<const Known*>()(input); });
    for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
        if (const Known& own = *entry->second; own.recipe && own.recipe->op == node.op && own.inputs == inputs &&
                                               own.output == output &&
                                               std::ranges::equal(own.recipe->outputs, node.outputs, are_alike)) {
            return entry->second;
        }
    }
    if (!adds) {
        return nullptr;
    }
    Known& known = all_.emplace_back(Known{outline(y.shape(), y.dtype()), node, inputs, output});
    for (const Known* input : inputs) {
        known.source_bytes += input != nullptr ? input->source_bytes : 0;
        known.is_from_integers = known.is_from_integers || (input != nullptr && input->is_from_integers);
    }
    known.is_stored = y.size() > 0 && std::cmp_less_equal(byte_count(y), known.source_bytes);
    known.source_bytes = std::min(known.source_bytes, static_cast<Index>(byte_count(y)));
    return by_hash_.emplace(hash, &known)->second;
}

Known* ConstantPool::result(const Node& node, const std::vector<Known*>& inputs, std::size_t output) {
    // A weight is known however a length has it arranged, so that it is stored once.
    const bool rearranges = !is_surveying_ && is_any_of<op::Reshape, op::Permute, op::Copy>(node.op) &&
                            node.inputs[0].size() == node.outputs[0].size() && inputs[0]->source_bytes > 0;
    Known* known = find(node, inputs, output, rearranges || (is_surveying_ && surveys_ == 1));
    if (rearranges) {
        known->surveys = surveys_;
    }
    return known != nullptr && is_stable(met(known)) ? known : nullptr;
}

Known* ConstantPool::derived(const Op& op, const std::vector<Known*>& inputs, const Shape& shape) {
    Known* known = find({"fold", op, {outline(shape, inputs[0]->like.dtype())}, {}}, inputs, 0, true);
    known->surveys = surveys_;
    return known;
}

Known* ConstantPool::zeros(const Shape& shape, DType dtype) {
    return find({"fold", op::Fill{0}, {outline(shape, dtype)}, {}}, {}, 0, true);
}

}  // namespace fluxnn::detail
