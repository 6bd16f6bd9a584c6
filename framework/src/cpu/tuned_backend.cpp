#include "cpu/tuned_backend.hpp"

#include "backends.hpp"

namespace fluxnn::detail {

Backend& tuned_cpu_backend() {
    static cpu::TunedBackend instance;
    return instance;
}

}  // namespace fluxnn::detail
