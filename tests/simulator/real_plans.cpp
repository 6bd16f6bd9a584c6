#include "simulator/real_plans.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <stdexcept>

namespace simulator {
namespace {

void require(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) {
        throw std::runtime_error(std::string("the real cuDNN failed: ") + REAL_CUDNN(cudnnGetErrorString)(status));
    }
}

cudnnBackendDescriptor_t make_descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t descriptor = nullptr;
    require(REAL_CUDNN(cudnnBackendCreateDescriptor)(type, &descriptor));
    return descriptor;
}

cudnnBackendDescriptor_t describe_h100() {
    const std::string json = R"({
        "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
        "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132, "warpSize": 32,
        "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
        "maxGridSize": [2147483647, 65535, 65535], "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
        "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
        "totalGlobalMem": 85000000000, "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";
    cudnnBackendDescriptor_t card = make_descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    require(REAL_CUDNN(cudnnBackendSetAttribute)(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                                 std::ssize(json) + 1, json.c_str()));
    require(REAL_CUDNN(cudnnBackendFinalize)(card));
    return card;
}

}  // namespace

bool plans_are_real() {
    const char* card = std::getenv("FLUXNN_SIMULATE_PLANS");
    return card != nullptr && card == std::string_view("h100");
}

cudnnStatus_t finalize_for_h100(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type) {
    const bool heuristic = type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR;
    if (heuristic || type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        static auto* const card = describe_h100();
        require(REAL_CUDNN(cudnnBackendSetAttribute)(
            descriptor, heuristic ? CUDNN_ATTR_ENGINEHEUR_DEVICEPROP : CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&card)));
    }
    return REAL_CUDNN(cudnnBackendFinalize)(descriptor);
}

Engine engine_like(cudnnBackendDescriptor_t configuration) {
    const auto get = REAL_CUDNN(cudnnBackendGetAttribute);
    cudnnBackendDescriptor_t engine = make_descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
    std::int64_t count = 0;
    require(get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                static_cast<void*>(&engine)));
    require(
        get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count, notes.data()));
    require(REAL_CUDNN(cudnnBackendDestroyDescriptor)(engine));
    const auto has = [&](cudnnBackendNumericalNote_t note) {
        return std::ranges::count(std::span(notes).first(count), note) > 0;
    };
    return has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)        ? tensor_core
           : has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) ? unrepeatable
                                                        : slow;
}

}  // namespace simulator
