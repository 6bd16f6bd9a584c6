#include <fluxnn/creation.hpp>
#include <fluxnn/destructure.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/shapes.hpp>

#include <unordered_map>

namespace fluxnn::detail {
namespace {

DType widest_dtype(const std::vector<Tensor>& tensors) {
    return std::ranges::count(tensors, DType::float64, &Tensor::dtype) > 0 ? DType::float64 : DType::float32;
}

}  // namespace

Tensor joined(std::string_view caller, const std::vector<Tensor>& tensors) {
    if (tensors.empty()) {
        return zeros({0});
    }
    const DType dtype = widest_dtype(tensors);
    const auto as_vector = [&](const Tensor& x) {
        common_device(caller, tensors.front().device(), x);
        return cast(reshape(x, {x.size()}), dtype);
    };
    return cat(transformed(tensors, as_vector), 0);
}

std::vector<Tensor> split_like(const Tensor& flat, const std::vector<Tensor>& tensors) {
    Index end = 0;
    return transformed(tensors, [&](const Tensor& x) {
        end += x.size();
        return cast(reshape(slice(flat, 0, end - x.size(), end), x.shape()), x.dtype());
    });
}

void replace_parameters(ModelRef model, const Tensor& flat) {
    const std::vector<Tensor> parameters = trainables(model);
    Index length = 0;
    for (const Tensor& x : parameters) {
        length += x.size();
        common_device("Restructure", x.device(), flat);
    }
    check_dtype("Restructure", "the vector", flat, widest_dtype(parameters));
    check_shape("Restructure", "the vector", flat, {length});
    note_as_parameters(flat);
    const std::vector<Tensor> parts = split_like(flat, parameters);
    std::unordered_map<std::uint64_t, Tensor> replacements;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        replacements.emplace(parameters[i].id(), deepcopy(parts[i]));
    }
    for_each_tensor(model, [&](Tensor& value, bool trainable) {
        if (const auto found = replacements.find(value.id()); trainable && found != replacements.end()) {
            value = found->second;
        }
    });
}

}  // namespace fluxnn::detail
