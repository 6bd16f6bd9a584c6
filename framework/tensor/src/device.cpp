#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn {
namespace detail {

UseGeneralPath::UseGeneralPath() {
    stop_capturing();  // a plan is made for the back end that is current when it runs
    ++context.general_path_guards;
}

UseGeneralPath::~UseGeneralPath() { --context.general_path_guards; }

Backend& backend(Device device) {
    switch (device.kind()) {
        case Device::Kind::cpu: return context.general_path_guards > 0 ? general_cpu_backend() : tuned_cpu_backend();
        case Device::Kind::cuda: return cuda_backend(device.index(), context.general_path_guards > 0);
        default: throw DeviceError("Device::shape_only()", "has no memory and runs no kernels");
    }
}

}  // namespace detail

Device Device::cuda(int index) {
    const int count = detail::gpu_count();
    if (count == 0) {
        throw DeviceError("Device::cuda", detail::gpu_obstacle());
    }
    if (index < 0 || index >= count) {
        throw DeviceError("Device::cuda", detail::text("there is no GPU ", index, "; the last is ", count - 1));
    }
    return {Kind::cuda, index};
}

std::ostream& operator<<(std::ostream& out, Device device) {
    switch (device.kind()) {
        case Device::Kind::cpu: return out << "cpu";
        case Device::Kind::cuda: return out << "cuda:" << device.index();
        default: return out << "shape_only";
    }
}

bool gpu_available() { return detail::gpu_count() > 0; }

void synchronize(Device device) {
    detail::run_captured_ops();
    detail::backend(device).wait();
}

MemoryStats memory_stats(Device device) { return detail::backend(device).allocator()->stats(); }

void release_cached_memory(Device device) { detail::backend(device).allocator()->release(); }

}  // namespace fluxnn
