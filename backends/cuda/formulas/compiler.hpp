// Generated source as a kernel on a card, through NVRTC.
#pragma once

#include "cuda/formulas/source.hpp"

namespace fluxnn::detail::cuda {

/// Compiles the source, unless this process or an earlier one has, and starts it on the calling thread's stream.
void launch_generated(Device device, KernelSource& source);

/// What NVRTC makes of the source for an architecture such as "sm_90", or from the cache on disk.
std::string compiled(const std::string& source, const std::string& architecture);

/// A file that generated source may include, as it was when the library was built.
struct EmbeddedHeader {
    const char* name;
    const char* text;
};
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace fluxnn::detail::cuda
