// The real cuDNN can suggest engines and build plans for a card that is only described to it. It cannot run them.
#pragma once

#include <cudnn.h>

#include "simulator/simulator.hpp"

namespace simulator {

/// Whether FLUXNN_SIMULATE_PLANS is h100. The real engines and plans then replace the simulator's own.
bool plans_are_real();

/// Finalizes a real descriptor. Where that needs a card, it is told of an H100.
cudnnStatus_t finalize_for_h100(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type);

/// The simulated engine that computes as a real configuration's notes say.
Engine engine_like(cudnnBackendDescriptor_t configuration);

}  // namespace simulator
