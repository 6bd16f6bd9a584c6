#pragma once

namespace fluxnn::detail::os {

/// Whether an ARM processor has the instructions for dot products of bytes, which only the system can tell.
bool has_arm_dot_products();

}  // namespace fluxnn::detail::os
