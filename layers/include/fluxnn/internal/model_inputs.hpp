// Stand-ins for a model's inputs, from what a user says of their shapes and types.
#pragma once

#include <fluxnn/inspect.hpp>

namespace fluxnn::detail {

/// The type of inputs that are given none: that of the model's parameters, or float32 if it has none.
DType usual_input_type(const Layer& model);

/// The type of each of `count` inputs: `usual`, unless the options give one.
std::vector<DType> input_types(std::string_view caller, std::size_t count, const InputOptions& options, DType usual);

/// A tensor that is only a shape and such a type for each input.
Tensors inputs_without_data(std::string_view caller, const std::vector<Shape>& shapes, const InputOptions& options,
                            DType usual);

}  // namespace fluxnn::detail
