// Stand-ins for a model's inputs, from what a user says of their shapes and types.
#pragma once

#include <fluxnn/inspect.hpp>

namespace fluxnn::detail {

/// The type of inputs that are given none: that of the model's parameters, or float32 if it has none.
DType usual_input_type(const Layer& model);

/// A tensor that is only a shape and a type for each input. `usual` is their type unless the options give one.
Tensors inputs_without_data(std::string_view caller, const std::vector<Shape>& shapes, const InputOptions& options,
                            DType usual);

}  // namespace fluxnn::detail
