#pragma once

#include <string>

namespace fluxnn::detail::os {

/// Why this thread's last call to the system failed.
std::string system_cause();

}  // namespace fluxnn::detail::os
