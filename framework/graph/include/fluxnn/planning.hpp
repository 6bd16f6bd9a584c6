#pragma once

namespace fluxnn {

/// Whether `TrainStep` and `train` may run their ops as a plan, as they do at first. Results are the same either way,
/// to rounding. Without plans, each op runs where it is called, which is easier to follow in a debugger or a profile.
///
///     allow_planning(false);
void allow_planning(bool allowed);
/// Whether `TrainStep` and `train` may run their ops as a plan: true unless `allow_planning` has turned that off.
bool planning_allowed();

}  // namespace fluxnn
