// Looking at a model without running it.
#pragma once

#include <fluxnn/layer.hpp>

#include <iosfwd>

namespace fluxnn {
namespace detail {

std::ostream& print_model(std::ostream& out, ModelRef model);

}  // namespace detail

/// Prints each layer as its constructor call, with its resolved padding and parameter count.
template <DeclaredLayer M>
std::ostream& operator<<(std::ostream& out, const M& model) {
    return detail::print_model(out, model);
}

struct InputOptions {
    std::optional<DType> dtype{};  ///< that of the model's parameters, unless given
};

/// The shape that the model returns in test mode for an input of this shape. Nothing is computed.
/// Of several outputs, it is the first one's.
Shape outputsize(const Layer& model, const Shape& input, InputOptions options = {});

/// Prints the model with each layer's output shape and parameters, to standard output or to `out`.
void summary(const Layer& model, const Shape& input, InputOptions options = {});
void summary(std::ostream& out, const Layer& model, const Shape& input, InputOptions options = {});

}  // namespace fluxnn
