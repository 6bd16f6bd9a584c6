// Compiled kernels, kept from one process to the next.
#pragma once

#include <fluxnn/internal/function_ref.hpp>

#include <string>

namespace fluxnn::detail::cuda {

/// The bytes that were stored under this key, or else those of `make`, which are then stored. A file that is damaged or
/// cannot be written costs only the time of `make`.
std::string through_disk_cache(const std::string& key, FunctionRef<std::string()> make);

}  // namespace fluxnn::detail::cuda
