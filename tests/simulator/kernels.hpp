// How the kernels, which know nothing of CUDA's runtime, meet the simulated one.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace simulator {

/// A kernel with its arguments.
struct Bound {
    std::function<void()> run;
    std::vector<const void*> words;  ///< all of the arguments that could be addresses
};
using Binder = Bound (*)(unsigned blocks, unsigned threads, void** arguments);
void register_kernel(const void* entry, Binder binder);

/// Notes that a kernel with this many threads leaves one of them this many elements.
void note_serial_work(std::int64_t threads, std::int64_t elements);

}  // namespace simulator
