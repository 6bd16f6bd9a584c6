// Simulated cuBLAS: column-major products from their definition.
#include <cublas_v2.h>

#include <bit>
#include <cstdint>

#include "simulator/simulator.hpp"

struct cublasContext {
    cudaStream_t stream = nullptr;
    bool has_workspace = false;
    cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace simulator {
namespace {

cublasStatus_t create(cublasHandle_t* handle) {
    const auto held = lock();
    if (lacks_memory()) {
        return CUBLAS_STATUS_ALLOC_FAILED;
    }
    static auto* const all = new std::map<std::size_t, cublasContext>;
    *handle = &(*all)[all->size()];
    return may_make_unsafe_call() ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t set_stream(cublasHandle_t handle, cudaStream_t stream) {
    *handle = {stream, false, handle->math};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_workspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
    const auto held = lock();
    handle->has_workspace = is_device_memory(workspace, bytes) && std::bit_cast<std::uintptr_t>(workspace) % 256 == 0;
    return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t set_math(cublasHandle_t handle, cublasMath_t math) {
    handle->math = math;
    return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m, int n,
                    int k, const T* alpha, const T* a, int lda, long long a_step, const T* b, int ldb, long long b_step,
                    const T* beta, T* c, int ldc, long long c_step, int batches) {
    const auto held = lock();
    const bool plain_a = a_operation == CUBLAS_OP_N;
    const bool plain_b = b_operation == CUBLAS_OP_N;
    if (lda < (plain_a ? m : k) || ldb < (plain_b ? k : n) || ldc < m || *alpha != 1 || *beta != 0 ||
        !handle->has_workspace || !is_device_memory(a, 1) || !is_device_memory(b, 1) || !is_device_memory(c, 1)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (fails("gemm")) {
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    const bool tf32 = handle->math == CUBLAS_TF32_TENSOR_OP_MATH && sizeof(T) == sizeof(float);
    controls().last_product_tf32 = tf32;
    submit(handle->stream, [=] {
        const auto read = [&](T value) -> T { return tf32 ? round_to_tf32(static_cast<float>(value)) : value; };
        for (long long item = 0; item < 1LL * batches * m * n; ++item) {
            const long long batch = item / m / n;
            const long long i = item % m;
            const long long j = item / m % n;
            T total = 0;
            for (long long l = 0; l < k; ++l) {
                total += read(a[batch * a_step + (plain_a ? i + l * lda : l + i * lda)]) *
                         read(b[batch * b_step + (plain_b ? l + j * ldb : j + l * ldb)]);
            }
            c[batch * c_step + i + j * ldc] = total;
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

float round_to_tf32(float value) {
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1FFFU);
}

void add_cublas(Symbols& symbols) {
    SIMULATE(cublasCreate_v2, create);
    SIMULATE(cublasGetStatusString, [](cublasStatus_t) { return "a failure of the simulated cuBLAS"; });
    SIMULATE(cublasSetStream_v2, set_stream);
    SIMULATE(cublasSetWorkspace_v2, set_workspace);
    SIMULATE(cublasSetMathMode, set_math);
    SIMULATE(cublasSgemmStridedBatched, gemm<float>);
    SIMULATE(cublasDgemmStridedBatched, gemm<double>);
}

}  // namespace simulator
