// The operands of `op::Update`, which takes many parameters through one stage of an optimiser.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

#include <span>

namespace fluxnn::detail {

struct OpCall;

FLUXNN_SHARED bool clips_norm(UpdateRule rule) {
    return rule == UpdateRule::clip_norm || rule == UpdateRule::clip_global_norm;
}

/// A stage's numbers for one array. They live on its device, as float64, so that a step can be replayed.
struct UpdateNumbers {
    double steps = 0;
    double used = 0;  ///< 1 if AccumGrad holds a gradient
    double eta = 0;
    double rho = 0;
    double beta1 = 0;
    double beta2 = 0;
    double eps = 0;
    double lambda = 0;
    double delta = 0;
    double omega = 0;
    // Fixed when the rule is made.
    double zero = 0;                       ///< for formulas, which have no constants
    double period = 0;                     ///< AccumGrad's n
    double p = 0;                          ///< of ClipNorm's norm
    double checks = 0;                     ///< 1 if a norm that is not finite is a fault
    double coupled = 0;                    ///< 1 if AdamW's decay is multiplied by eta
    double shrink = 0, grow = 0;           ///< Rprop's ell
    double least_step = 0, most_step = 0;  ///< Rprop's gamma
    // Derived by the kernel, once a step.
    double rest_rho = 0, rest_beta1 = 0, rest_beta2 = 0;  ///< 1 less each, which float32 would round badly
    double safe_eps = 0;    ///< never 0, so that a gradient of 0 gives a change of 0 and not NaN
    double rate = 0;        ///< what multiplies the change
    double next_rate = 0;   ///< NAdam's, for the mean
    double correction = 0;  ///< of the mean square's bias; 0 while RAdam leaves the mean square out
    double decay = 0;
    double least_gain = 0, most_gain = 0;  ///< Rprop's gamma, in units of eta
    double norm = 0;
    double closes = 0;  ///< 1 if this is the last of AccumGrad's n updates
    double open = 0;    ///< 1 if AccumGrad lets the later stages run
};

inline constexpr std::size_t max_moments = 3;

/// One array's part in a stage. The first four are row-major and alike; a rule's unused moments are none.
/// AccumGrad counts for every array, so its gradient may be none, and a frozen array comes with an empty parameter.
struct UpdateItem {
    Tensor parameter{};
    Tensor gradient{};
    Tensor change{};  ///< where the change goes, which may be `gradient`; if none, it is subtracted from the parameter
    std::array<Tensor, max_moments> moments{};
    Tensor numbers{};
    Tensor gate{};  ///< the numbers of the latest AccumGrad before this stage, or none
    Tensor rows{};  ///< if not none, these and the gradient are the outputs of `op::SumRows`
};

inline constexpr std::size_t outputs_per_update_item = 6;  ///< the parameter, its change, the moments and the numbers
inline constexpr std::size_t inputs_per_update_item = 3;   ///< the gradient, the gate and the rows

/// Emits `op::Update`, unless there are no items. They are floating, and on one device.
void emit_update(const char* name, UpdateRule rule, std::span<const UpdateItem> items);
/// The items of an `op::Update`.
std::vector<UpdateItem> update_items(const OpCall& call);

}  // namespace fluxnn::detail
