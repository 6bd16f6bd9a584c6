#pragma once

#include <fluxnn/internal/tape.hpp>

namespace fluxnn::detail {

/// What the gradient of a loop needs to know. Its step is the last one that ran as ordinary ops.
struct LoopRecord {
    IndexRange rules;             ///< the step's entries on the tape
    std::vector<Tensor> inputs;   ///< the step's states, and then its slices
    std::vector<Tensor> outputs;  ///< its next states, and then its outputs
    std::size_t states;
    Index count;  ///< of the loop's turns
    std::vector<std::pair<Tensor, Tensor>>
        stacks{};                        ///< each tensor of the step that changes, and its value in every turn
    std::vector<std::size_t> tracked{};  ///< the places of the outputs that have a gradient
};

/// The rule of a loop, whose inputs are the first states and the sequences. It is another loop, which goes backwards.
void differentiate_loop(const LoopRecord& loop, Backward& back);

}  // namespace fluxnn::detail
