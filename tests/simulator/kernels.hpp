// How the kernels, which know nothing of CUDA's runtime, meet the simulated one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace simulator {

/// Runs a grid on the two arguments that all our kernels take.
using Runner = void (*)(unsigned blocks, unsigned threads, std::int64_t count, const void* kernel);
/// A kernel of thread blocks has to run for its serial work to be known.
void register_kernel(const void* entry, std::size_t kernel_bytes, Runner runner, bool has_blocks = false);

/// Notes that a kernel with this many threads leaves one of them this many elements.
void note_serial_work(std::int64_t threads, std::int64_t elements);

}  // namespace simulator
