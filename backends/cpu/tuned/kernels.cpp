#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

Prepared prepare(const OpCall& call) {
    return std::visit(
        [&](const auto& how) -> Prepared {
            if constexpr (requires { kernel_for(how, call); }) {
                return kernel_for(how, call);
            } else {
                return nullptr;
            }
        },
        call.op);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
