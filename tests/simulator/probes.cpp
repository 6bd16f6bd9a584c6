#include "simulator/probes.hpp"

#include "simulator/kernel_language.hpp"

namespace simulator {

using fluxnn::detail::cuda::launch;

void increment(fluxnn::Device device, float* values, std::int64_t place) {
    launch(device, 1, 1, [=](std::int64_t /*item*/) { values[place] += 1; });
}

void race(fluxnn::Device device, float* value) {
    launch(device, 256, 1, [=](std::int64_t item) { *value = static_cast<float>(item); });
}

}  // namespace simulator
