#include <fluxnn/internal/os/processor.hpp>

#include <sys/auxv.h>

namespace fluxnn::detail::os {

bool has_arm_dot_products() {
#ifdef __aarch64__
    return (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
    return false;
#endif
}

}  // namespace fluxnn::detail::os
