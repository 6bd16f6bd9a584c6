#include "general/kernels.hpp"

#include <fluxnn/internal/only_inference.hpp>

namespace fluxnn::detail::FLUXNN_TARGET {

void run_plain(const OpCall& call, Fault* fault) {
    std::visit(
        [&]<class Kind>(const Kind& how) {
            if constexpr (has_kernels<Kind> && requires { run_plain(how, call); }) {
                run_plain(how, call);
            } else if constexpr (has_kernels<Kind> && requires { run_plain(how, call, fault); }) {
                run_plain(how, call, fault);
            } else {
                throw DeviceError(call.name, "this back end has no kernel for it");
            }
        },
        call.op);
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
