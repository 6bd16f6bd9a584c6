#include "cpu/tuned/kernels.hpp"

#include <fluxnn/internal/only_inference.hpp>

namespace fluxnn::detail::cpu::FLUXNN_REAL {

Prepared prepare(const OpCall& call) {
    return std::visit(
        [&]<class Kind>(const Kind& how) -> Prepared {
            if constexpr (has_kernels<Kind> && requires { kernel_for(how, call); }) {
                return kernel_for(how, call);
            } else {
                return nullptr;
            }
        },
        call.op);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
