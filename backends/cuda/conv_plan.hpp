// cuDNN's ways of running one convolution pass, through its graph API.
#pragma once

#include <fluxnn/internal/even_padding.hpp>

#include "cuda/descriptors.hpp"
#include "cuda/rounding.hpp"

namespace fluxnn::detail::cuda {

/// Which engines may be used.
struct EngineRules {
    Rounding rounding;
    bool deterministic;
};

/// What cuDNN is asked for.
enum class ConvGraph : std::uint8_t {
    plain,
    fused,     ///< with a bias and a relu
    bfloat16,  ///< on copies of all three tensors, since no engine that comes compiled has a wider result than inputs
};

struct ConvEngine {
    ConvPass pass;
    ConvGraph graph;
    Index number;  ///< cuDNN's, which counts for each kind of graph apart

    bool fuses() const { return graph == ConvGraph::fused; }
    /// As FLUXNN_EXCLUDE_ENGINES lists it, such as "filter:18".
    std::string name() const;
};

/// One engine, set up for one call's shapes. All its tensors are dense in the call's layout, and aligned.
class ConvPlan {
public:
    using Visit = FunctionRef<bool(const std::shared_ptr<const ConvPlan>&)>;

    /// Builds the candidates that keep to the rules, in the order of cuDNN's own guess, until `visit` gives true. None
    /// has been checked. With `only`, those of other engines are not built.
    static bool search(const ConvCall& call, Layout layout, EngineRules rules, ConvGraph kind,
                       std::optional<Index> only, Visit visit);

    /// From a finalized execution plan.
    ConvPlan(Descriptor plan, ConvEngine engine);

    const ConvEngine& engine() const { return engine_; }
    /// None if the engine needs no workspace.
    Tensor make_workspace(Device device) const;
    /// Only an engine that fuses reads the bias.
    cudnnStatus_t execute(const ConvCall& call, const Tensor& bias, const Tensor& workspace) const;

private:
    Descriptor plan_;
    ConvEngine engine_;
    Index workspace_bytes_ = 0;
    mutable std::mutex mutex_;  ///< not every engine can be started by two threads at once
};

}  // namespace fluxnn::detail::cuda
