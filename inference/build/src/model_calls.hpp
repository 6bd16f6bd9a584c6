// Calling a user's model, to make a Predictor or a Streamer of it.
#pragma once

#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/engine.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/predictor.hpp>

namespace fluxnn::detail {

inline Tensor outline(const Shape& shape, DType dtype) { return empty(shape, dtype, Device::shape_only()); }

/// A copy of the model on the CPU, in test mode.
Layer for_inference(const Layer& model);
/// A tensor that is only a shape and a type for each input, none of which may be empty.
Tensors outlines_of(std::string_view caller, const Layer& model, const std::vector<Shape>& shapes,
                    const InputOptions& types);
/// The model's outputs, unseen by any tape.
Tensors outputs_of(std::string_view caller, const Layer& model, const Tensors& inputs);
/// Values on which to try a model.
Tensor made_up_input(const Shape& shape, DType dtype);
/// Runs the model on made-up values. None if it refuses them.
std::optional<Tensors> trial_outputs(std::string_view caller, const Layer& model, const Tensors& outlines);

[[noreturn]] void refuse_state(std::string_view caller);
/// Refuses a model that remembers earlier calls, as in a `mutable` field, which a plan would freeze. It runs the model.
void check_keeps_no_state(std::string_view caller, const Layer& model, const Tensors& outlines);

/// A saved model that has only its inputs so far, none of them dynamic.
std::shared_ptr<SavedModel> model_with_inputs(const Layer& model, const Tensors& outlines, Precision precision);
/// An imported model's own names for its inputs or outputs, or else numbered ones.
std::vector<std::string> port_names(const Layer& model, std::size_t count, bool of_outputs);

}  // namespace fluxnn::detail
