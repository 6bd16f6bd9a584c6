#pragma once

#include <fluxnn/checkpoint.hpp>

namespace fluxnn::detail {

/// The format's own names. A change to them, or to what they hold, needs a new version that still reads this one.
namespace checkpoint_names {
inline constexpr std::int64_t current_version = 1;
inline constexpr const char* reserved = "__fluxnn__.";
inline constexpr const char* optimiser = "__fluxnn__.optimiser.";
inline constexpr const char* generator = "__fluxnn__.generator";
inline constexpr const char* geometry = "__fluxnn__.geometry.";
inline constexpr const char* version = "__fluxnn__.version";
inline constexpr const char* step = "__fluxnn__.step";
inline constexpr const char* epoch = "__fluxnn__.epoch";
inline constexpr const char* batch = "__fluxnn__.batch";
}  // namespace checkpoint_names

/// All that a checkpoint of a model, and perhaps of its training, holds. Saving reads the tensors. Loading overwrites
/// them and then calls `restore`.
class CheckpointContents {
public:
    CheckpointContents(std::string_view caller, ModelRef model, const OptimiserState* state);

    const TensorMap& tensors() const { return tensors_; }
    /// By the layer's path.
    const Metadata& geometry() const { return geometry_; }
    /// Passes on the tensors that stand in for generators and frozen flags.
    void restore() const;

private:
    void add(std::string_view caller, const std::string& name, const Tensor& value);

    const OptimiserState* state_;
    TensorMap tensors_;
    Metadata geometry_;
    std::vector<std::pair<Rng, Tensor>> generators_;
    std::vector<std::pair<Tensor, Tensor>> frozen_flags_;
};

}  // namespace fluxnn::detail
