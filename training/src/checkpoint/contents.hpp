#pragma once

#include <fluxnn/checkpoint.hpp>
#include <fluxnn/internal/usual_shapes.hpp>

namespace fluxnn::detail {

/// The format's own names. A change to them, or to what they hold, needs a new version that still reads this one.
namespace checkpoint_names {
inline constexpr std::int64_t current_version = 3;
inline constexpr const char* reserved = "__fluxnn__.";
inline constexpr const char* optimiser = "__fluxnn__.optimiser";
inline constexpr const char* no_moments = "no_moments";
inline constexpr const char* proportion = "proportion";
inline constexpr const char* usual_shapes = "usual_shapes";
inline constexpr const char* generator = "__fluxnn__.generator";
inline constexpr const char* geometry = "__fluxnn__.geometry.";
inline constexpr const char* kind = "__fluxnn__.kind.";
inline constexpr const char* version = "__fluxnn__.version";
inline constexpr const char* step = "__fluxnn__.step";
inline constexpr const char* epoch = "__fluxnn__.epoch";
inline constexpr const char* batch = "__fluxnn__.batch";
inline constexpr const char* row = "__fluxnn__.row";
inline constexpr const char* rows = "__fluxnn__.rows";
inline constexpr const char* seed = "__fluxnn__.seed";
inline constexpr const char* drawn = "__fluxnn__.drawn";
}  // namespace checkpoint_names

/// All that a checkpoint of a model, and perhaps of its training, holds. Saving reads the tensors. Loading overwrites
/// them and then calls `restore`.
class CheckpointContents {
public:
    using States = std::span<const OptimiserState>;
    using HasName = std::function<bool(const std::string&)>;

    /// For loading, `has` tells whether the file holds a name. Without it they are for saving, which leaves out the
    /// moments of parameters that have had no update.
    CheckpointContents(ModelRef model, States states, const HasName& has = {});

    /// Passes on the tensors that stand in for generators and flags, and the states' usual shapes.
    void restore(const Metadata& metadata) const;

    TensorMap tensors;
    Metadata geometry;                                 ///< by the layer's path
    Metadata kinds;                                    ///< of the built-in layers, by path
    std::map<std::string, UsualShapes*> usual_shapes;  ///< of each state, by its key in the metadata

private:
    void add_states(const std::vector<NamedTensor>& named, States states, const HasName& has);
    void add_slot(Updater& updater, std::size_t slot, const std::string& prefix, const HasName& has);
    void add(const std::string& name, const Tensor& value);

    std::string_view caller_;
    std::vector<std::function<void()>> restorers_;
};

/// A finite value of `x` that `dtype` would turn into infinity, if it has one.
std::optional<double> value_too_large(const Tensor& x, DType dtype);

}  // namespace fluxnn::detail
