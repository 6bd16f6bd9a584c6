#include "cuda/device_backend.hpp"

#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backends.hpp>

#include <deque>

#include "cuda/tuned_backend.hpp"

namespace fluxnn::detail {
namespace cuda {

void DeviceBackend::upload(const Tensor& destination, const void* source) {
    stream().upload(memory_of(destination), source, byte_count(destination));
}

void DeviceBackend::download(void* destination, const Tensor& source) {
    stream().download(destination, memory_of(source), byte_count(source));
    wait();
}

Index DeviceBackend::setting() {
    return 4 * stream().number() + (tf32_allowed() ? 2 : 0) + (determinism_required() ? 1 : 0);
}

}  // namespace cuda

Backend& cuda_backend(int index, bool general) {
    struct Paths {
        cuda::DeviceBackend general;
        cuda::TunedBackend tuned;

        explicit Paths(Device device) : general(device), tuned(device) {}
    };
    // Never destroyed: at exit, cuDNN may be gone before its plans.
    static auto* const cards = [] {
        auto* made = new std::deque<Paths>;
        for (int card = 0; card < gpu_count(); ++card) {
            made->emplace_back(Device::cuda(card));
        }
        return made;
    }();
    Paths& paths = (*cards)[index];
    return general ? paths.general : paths.tuned;
}

}  // namespace fluxnn::detail
