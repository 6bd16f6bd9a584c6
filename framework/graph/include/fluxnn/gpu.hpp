/// \file
/// Switches that trade exactness for speed on a GPU, and reports of what runs there. All hold for the whole process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fluxnn {

/// Lets float32 convolutions and products on a GPU round their inputs to TF32's 11 significant bits. It holds for the
/// whole process, and is off at the start.
void allow_tf32(bool allowed);
/// Whether `allow_tf32` is on.
bool tf32_allowed();

/// Lets float32 products, and a GPU's convolutions, round their inputs to bfloat16's 8 significant bits, or to TF32's,
/// on a device where that is faster. Sums and tensors stay float32, but cuDNN may round a convolution's result in the
/// same way. It holds for the whole process, and is off at the start.
void allow_bf16(bool allowed);
/// Whether `allow_bf16` is on.
bool bf16_allowed();

/// Makes runs repeat bit for bit on one kind of card with the same libraries, at some cost in speed. It holds for the
/// whole process, and is off at the start.
void require_determinism(bool required);
/// Whether `require_determinism` is on.
bool determinism_required();

/// A GPU and the versions of its driver and libraries, in one line for a log. If there is none that can be used, the
/// reason.
std::string gpu_description(int index = 0);

/// Calls that cuDNN did not take. fluxnn's own kernel gave the right result, but may be a hundred times slower.
struct GpuFallback {
    std::string op;      ///< the op's name, with its type and shapes
    std::string cause;   ///< why cuDNN did not take it
    std::int64_t calls;  ///< how often, without the calls in a replayed step, which the host does not see
};

/// The calls so far that cuDNN did not take, the most frequent first.
///
///     for (const GpuFallback& fallback : gpu_fallbacks()) {
///         std::cerr << fallback.op << ": " << fallback.cause << '\n';
///     }
std::vector<GpuFallback> gpu_fallbacks();

}  // namespace fluxnn
