#pragma once

#include <cstdint>

namespace fluxnn::detail {

/// How many times the calling thread has left a result to cuDNN.
inline constinit thread_local std::int64_t cudnn_calls = 0;

}  // namespace fluxnn::detail
