// What nvcc was asked to compile for.
#include "cuda/launch.cuh"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

struct Nothing {
    __device__ void operator()() const {}
};

}  // namespace

std::vector<int> compiled_architectures() {
    std::vector<int> all{__CUDA_ARCH_LIST__};
    std::ranges::for_each(all, [](int& architecture) { architecture /= 10; });
    return all;
}

const void* sample_kernel() { return reinterpret_cast<const void*>(&run_blocks<Nothing>); }

}  // namespace fluxnn::detail::cuda
