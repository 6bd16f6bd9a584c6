#include "general/general_backend.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {

void GeneralBackend::run(const OpCall& call) {
    std::visit(
        [&](const auto& how) {
            if constexpr (requires { this->run(how, call); }) {
                this->run(how, call);
            } else {
                throw DeviceError(call.name, "this back end has no kernel for it");
            }
        },
        call.op);
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
