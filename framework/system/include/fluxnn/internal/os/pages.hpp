#pragma once

#include <cstddef>

namespace fluxnn::detail::os {

/// Aligned memory, in huge pages if it is large enough for them. Null if there is none.
void* allocate(std::size_t bytes, std::size_t alignment);
void release(void* pointer);

}  // namespace fluxnn::detail::os
