#pragma once

#include <cstdint>

// Marks a function that both the CPU and the GPU run.
#ifdef __CUDACC__
#define FLUXNN_SHARED __host__ __device__ __forceinline__
#else
#define FLUXNN_SHARED inline __attribute__((always_inline))
#endif

namespace fluxnn::detail {

using Index = std::int64_t;

/// For a non-negative `count`.
FLUXNN_SHARED constexpr Index ceil_div(Index count, Index divisor) { return (count + divisor - 1) / divisor; }
FLUXNN_SHARED constexpr Index round_up(Index count, Index multiple) { return ceil_div(count, multiple) * multiple; }
/// The remainder in [0, divisor), for negative values too.
FLUXNN_SHARED constexpr Index floor_mod(Index value, Index divisor) { return (value % divisor + divisor) % divisor; }

}  // namespace fluxnn::detail
