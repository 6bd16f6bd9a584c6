#include <fluxnn/internal/os/processor.hpp>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {

bool has_arm_dot_products() {
    constexpr DWORD dot_products = 43;  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
    return ::IsProcessorFeaturePresent(dot_products) != 0;
}

}  // namespace fluxnn::detail::os
