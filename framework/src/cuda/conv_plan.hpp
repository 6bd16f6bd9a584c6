// cuDNN's ways of running one convolution pass, through its graph API.
#pragma once

#include <fluxnn/internal/even_padding.hpp>

#include "cuda/descriptors.hpp"

namespace fluxnn::detail::cuda {

/// Which engines may be used.
struct EngineRules {
    bool tf32;
    bool deterministic;
};

/// One engine, set up for one call's shapes. All three tensors are dense in the call's layout, and aligned.
class ConvPlan {
public:
    /// The candidates that keep to the rules, in the order of cuDNN's own guess. None has been checked.
    static std::vector<std::shared_ptr<const ConvPlan>> candidates(const ConvCall& call, Layout layout,
                                                                   EngineRules rules);

    /// From a finalized execution plan.
    explicit ConvPlan(Descriptor plan);

    /// None if the engine needs no workspace.
    Tensor make_workspace(Device device) const;
    cudnnStatus_t execute(const ConvCall& call, const Tensor& workspace) const;

private:
    Descriptor plan_;
    Index workspace_bytes_ = 0;
    mutable std::mutex mutex_;  ///< not every engine can be started by two threads at once
};

}  // namespace fluxnn::detail::cuda
