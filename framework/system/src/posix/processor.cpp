#include <fluxnn/internal/os/processor.hpp>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace fluxnn::detail::os {

bool has_arm_dot_products() {
#if defined(__aarch64__) && defined(__linux__)
    return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)  // as on every Mac with Apple's processor
    return true;
#else
    return false;
#endif
}

}  // namespace fluxnn::detail::os
