// Simulated cuBLAS and cuBLASLt: column-major products from their definition.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "simulator/simulator.hpp"

struct cublasContext {
    cudaStream_t stream = nullptr;
    bool has_workspace = false;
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
    *handle = {stream, false};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_workspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
    const auto held = lock();
    handle->has_workspace = is_device_memory(workspace, bytes) && std::bit_cast<std::uintptr_t>(workspace) % 256 == 0;
    return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

/// A matrix as a product reads it, or a batch of them.
struct Matrix {
    const void* values;
    cublasOperation_t operation;
    long long step;
    long long batch_step = 0;

    bool holds(long long rows, long long columns) const {
        return step >= (operation == CUBLAS_OP_N ? rows : columns) && is_device_memory(values, 1);
    }
    template <class T>
    T& at(long long batch, long long i, long long j) const {
        return static_cast<T*>(
            const_cast<void*>(values))[batch * batch_step + (operation == CUBLAS_OP_N ? i + j * step : j + i * step)];
    }
};

struct Product {
    Matrix a, b, c;
    long long m, n, k, batches;
    cublasComputeType_t precision;
    const void* bias = nullptr;
    bool relu = false;
};

template <class T>
cublasStatus_t multiply_as(cudaStream_t stream, const Product& p, const T* alpha, const T* beta) {
    if (!p.a.holds(p.m, p.k) || !p.b.holds(p.k, p.n) || !p.c.holds(p.m, p.n) || *alpha != 1 || *beta != 0) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (fails("Gemm") || lacks_memory()) {
        return lacks_memory() ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_EXECUTION_FAILED;
    }
    const int bits = controls().last_product_bits = p.precision == CUBLAS_COMPUTE_32F_FAST_16BF   ? bf16_bits
                                                    : p.precision == CUBLAS_COMPUTE_32F_FAST_TF32 ? tf32_bits
                                                                                                  : float32_bits;
    const auto run = [=] {
        const auto read = [&](T value) -> T {
            return bits < float32_bits ? rounded_to(bits, static_cast<float>(value)) : value;
        };
        for (long long item = 0; item < p.batches * p.m * p.n; ++item) {
            const long long batch = item / p.m / p.n;
            const long long i = item % p.m;
            const long long j = item / p.m % p.n;
            T total = 0;
            for (long long l = 0; l < p.k; ++l) {
                total += read(p.a.at<T>(batch, i, l)) * read(p.b.at<T>(batch, l, j));
            }
            total += p.bias != nullptr ? static_cast<const T*>(p.bias)[i] : 0;
            p.c.at<T>(batch, i, j) = p.relu ? static_cast<T>(fused_relu(total)) : total;
        }
    };
    submit(stream, run, {p.a.values, p.b.values, p.c.values, p.bias});
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t multiply(cudaStream_t stream, cudaDataType type, const Product& p, const void* alpha, const void* beta) {
    if ((type == CUDA_R_64F) != (p.precision == CUBLAS_COMPUTE_64F)) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    return type == CUDA_R_32F
               ? multiply_as(stream, p, static_cast<const float*>(alpha), static_cast<const float*>(beta))
               : multiply_as(stream, p, static_cast<const double*>(alpha), static_cast<const double*>(beta));
}

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m, int n,
                    int k, const void* alpha, const void* a, cudaDataType a_type, int lda, long long a_step,
                    const void* b, cudaDataType b_type, int ldb, long long b_step, const void* beta, void* c,
                    cudaDataType type, int ldc, long long c_step, int batches, cublasComputeType_t precision,
                    cublasGemmAlgo_t /*algorithm*/) {
    const auto held = lock();
    const Product product{{a, a_operation, lda, a_step},
                          {b, b_operation, ldb, b_step},
                          {c, CUBLAS_OP_N, ldc, c_step},
                          m,
                          n,
                          k,
                          batches,
                          precision};
    return handle->has_workspace && a_type == type && b_type == type
               ? multiply(handle->stream, type, product, alpha, beta)
               : CUBLAS_STATUS_INVALID_VALUE;
}

// cuBLASLt's descriptors are arrays of words, which here hold each attribute at its number.
constexpr int precision_word = 0;
constexpr int type_word = 1;

template <class Opaque, class... Words>
cublasStatus_t describe(Opaque** descriptor, Words... words) {
    *descriptor = new Opaque{{static_cast<std::uint64_t>(words)...}};
    return CUBLAS_STATUS_SUCCESS;
}

template <class Opaque>
cublasStatus_t destroy(Opaque* descriptor) {
    delete descriptor;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_attribute(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t name, const void* value,
                             std::size_t bytes) {
    if (bytes != (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER ? 8U : 4U)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    std::memcpy(&product->data[name], value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

/// The algorithm counts on a bias that is aligned as well as this one, up to 256 bytes.
cublasStatus_t suggest(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t /*a*/,
                       cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                       cublasLtMatmulPreference_t /*preference*/, int /*capacity*/,
                       cublasLtMatmulHeuristicResult_t* results, int* count) {
    results->algo.data[0] = 1U << std::countr_zero(product->data[CUBLASLT_MATMUL_DESC_BIAS_POINTER] | 256);
    *count = controls().has_engines ? 1 : 0;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t fused_product(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t how, const void* alpha, const void* a,
                             cublasLtMatrixLayout_t a_form, const void* b, cublasLtMatrixLayout_t b_form,
                             const void* beta, const void* /*c*/, cublasLtMatrixLayout_t /*c_form*/, void* d,
                             cublasLtMatrixLayout_t d_form, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                             std::size_t workspace_bytes, cudaStream_t stream) {
    const auto held = lock();
    const auto a_operation = static_cast<cublasOperation_t>(how->data[CUBLASLT_MATMUL_DESC_TRANSA]);
    const auto b_operation = static_cast<cublasOperation_t>(how->data[CUBLASLT_MATMUL_DESC_TRANSB]);
    const auto length = [](cublasLtMatrixLayout_t form, int axis, cublasOperation_t operation = CUBLAS_OP_N) {
        return static_cast<long long>(form->data[1 + (operation == CUBLAS_OP_N ? axis : 1 - axis)]);
    };
    const auto step = [](cublasLtMatrixLayout_t form) { return static_cast<long long>(form->data[3]); };
    const Product p{{a, a_operation, step(a_form)},
                    {b, b_operation, step(b_form)},
                    {d, CUBLAS_OP_N, step(d_form)},
                    length(d_form, 0),
                    length(d_form, 1),
                    length(a_form, 1, a_operation),
                    1,
                    static_cast<cublasComputeType_t>(how->data[precision_word]),
                    std::bit_cast<const void*>(how->data[CUBLASLT_MATMUL_DESC_BIAS_POINTER]),
                    how->data[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_RELU_BIAS};
    const auto bits = [](const void* pointer) { return std::bit_cast<std::uintptr_t>(pointer); };
    if (length(a_form, 0, a_operation) != p.m || length(b_form, 0, b_operation) != p.k ||
        length(b_form, 1, b_operation) != p.n || (bits(a) | bits(b) | bits(d)) % 16 != 0 ||
        bits(p.bias) % algorithm->data[0] != 0 || !is_device_memory(workspace, workspace_bytes)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    ++controls().fused_calls;
    return multiply(stream, static_cast<cudaDataType>(how->data[type_word]), p, alpha, beta);
}

}  // namespace

float rounded_to(int bits, float value) {
    const std::uint32_t unit = 1U << (float32_bits - bits);
    return std::isnan(value) ? value : std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + unit / 2) & -unit);
}

void add_cublas(Symbols& symbols) {
    SIMULATE(cublasCreate_v2, create);
    SIMULATE(cublasGetStatusString, [](cublasStatus_t) { return "a failure of the simulated cuBLAS"; });
    SIMULATE(cublasSetStream_v2, set_stream);
    SIMULATE(cublasSetWorkspace_v2, set_workspace);
    symbols["cublasGemmStridedBatchedEx"] = reinterpret_cast<void*>(gemm);  // the name has overloads
    SIMULATE(cublasLtGetVersion, []() -> std::size_t { return CUBLAS_VERSION; });
    SIMULATE(cublasLtMatmulDescCreate, describe);
    SIMULATE(cublasLtMatmulDescDestroy, destroy);
    SIMULATE(cublasLtMatmulDescSetAttribute, set_attribute);
    SIMULATE(cublasLtMatrixLayoutCreate, describe);
    SIMULATE(cublasLtMatrixLayoutDestroy, destroy);
    SIMULATE(cublasLtMatmulPreferenceCreate, describe);
    SIMULATE(cublasLtMatmulPreferenceDestroy, destroy);
    SIMULATE(cublasLtMatmulPreferenceSetAttribute, [](auto...) { return CUBLAS_STATUS_SUCCESS; });
    SIMULATE(cublasLtMatmulAlgoGetHeuristic, suggest);
    SIMULATE(cublasLtMatmul, fused_product);
}

}  // namespace simulator
