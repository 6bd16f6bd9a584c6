#pragma once

#include <fluxnn/convert.hpp>

namespace fluxnn {
namespace detail {

/// The tensors in one new vector, which is float64 if any of them is. They must be on one device.
Tensor joined(std::string_view caller, const std::vector<Tensor>& tensors);
/// The inverse of `joined`, as views where the types allow.
std::vector<Tensor> split_like(const Tensor& flat, const std::vector<Tensor>& tensors);
/// Gives the fields of `model` new parameters, from a vector such as `joined` made of its own.
void replace_parameters(ModelRef model, const Tensor& flat);

}  // namespace detail

/// The function that `destructure` returns.
template <class M>
class Restructure {
    static_assert(!detail::holds_references<M>,
                  "a rebuilt model must own its parts: use std::tuple{a, b}, not std::tie");

public:
    /// Keeps the model whose form the rebuilt ones take. `destructure` calls it for you.
    explicit Restructure(M model) : model_(std::move(model)) {}

    /// A model whose parameters are copies of the parts of `flat`, which gradients reach. It keeps the original's ties,
    /// and shares its statistics and modes.
    M operator()(const Tensor& flat) const {
        M model = model_;
        detail::replace_parameters(model, flat);
        return model;
    }

private:
    M model_;
};

/// All of a model's parameters as one vector, in the order of `trainables`, and a function that makes such a model from
/// any such vector. Both are differentiable.
///
///     const auto [flat, rebuild] = destructure(model);
///     const Tensor grad = gradient([&](const Tensor& p) { return mse(rebuild(p)(x), y); }, flat)[flat];
template <class M>
std::pair<Tensor, Restructure<M>> destructure(const M& model) {
    return {detail::joined("destructure", trainables(model)), Restructure<M>(model)};
}

}  // namespace fluxnn
