// Kernels that do wrong on purpose, to show that the simulated GPU notices.
#pragma once

#include <fluxnn/device.hpp>

#include <cstdint>

namespace simulator {

/// Launches one thread, which adds 1 to `values[place]`.
void increment(fluxnn::Device device, float* values, std::int64_t place);

/// Launches 256 threads, each of which writes its number to `*value`.
void race(fluxnn::Device device, float* value);

}  // namespace simulator
