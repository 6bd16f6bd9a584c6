// Products through cuBLAS.
#include <fluxnn/gpu.hpp>

#include "cuda/device_backend.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr Index max_length = std::numeric_limits<int>::max();

/// How far apart the rows are, if each is packed and cuBLAS can step from one to the next.
std::optional<int> row_step(const Tensor& x) {
    const Index columns = x.shape()[-1];
    const Index step = x.shape()[-2] == 1 ? columns : x.strides()[-2];
    const bool usable = (columns == 1 || x.strides()[-1] == 1) && step >= columns && step <= max_length &&
                        (x.rank() == 2 || x.strides()[0] >= 0);
    return usable ? std::optional(static_cast<int>(step)) : std::nullopt;
}

/// A matrix, or a batch of them, as cuBLAS reads its transpose.
struct Operand {
    Tensor stored;
    cublasOperation_t operation = CUBLAS_OP_N;

    explicit Operand(const Tensor& x) : stored(x) {
        if (!row_step(x)) {
            operation = row_step(transposed_view(x)) ? CUBLAS_OP_T : CUBLAS_OP_N;
            stored = operation == CUBLAS_OP_T ? transposed_view(x) : copy_of(x, x.dtype(), Layout::channels_first);
        }
    }

    Index batch_step() const { return stored.rank() == 3 ? stored.strides()[0] : 0; }
};

/// What NVIDIA recommends for the card.
Index workspace_bytes(Device device) {
    constexpr int hopper = 9;
    int generation = 0;
    FLUXNN_CUDA(cudaDeviceGetAttribute, &generation, cudaDevAttrComputeCapabilityMajor, device.index());
    return Index{generation >= hopper ? 32 : 4} << 20;
}

/// cuBLAS is column-major, so it is asked for the transpose of the result: b' a'.
template <class T, class Gemm>
cublasStatus_t multiply(Gemm gemm, cublasHandle_t handle, const Tensor& out, const Operand& a, const Operand& b,
                        Index depth) {
    const T one = 1;
    const T zero = 0;
    const auto rows = static_cast<int>(out.shape()[-2]);
    const auto columns = static_cast<int>(out.shape()[-1]);
    return gemm(handle, b.operation, a.operation, columns, rows, static_cast<int>(depth), &one, elements<T>(b.stored),
                *row_step(b.stored), b.batch_step(), elements<T>(a.stored), *row_step(a.stored), a.batch_step(), &zero,
                elements<T>(out), columns, Index{rows} * columns,
                out.rank() == 3 ? static_cast<int>(out.shape()[0]) : 1);
}

}  // namespace

void DeviceBackend::matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) {
    if (std::max(std::ranges::max(a.shape()), std::ranges::max(b.shape())) > max_length) {
        throw ShapeError("matmul", text("cuBLAS takes axes shorter than 2^31, got ", a.shape(), " and ", b.shape()));
    }
    const Operand left(a);
    const Operand right(b);
    const bool single = out.dtype() == DType::float32;
    // With a workspace of ours, cuBLAS allocates nothing inside a graph, and repeats its results on any stream.
    const Tensor workspace = empty({workspace_bytes(device_)}, DType::uint8, device_);
    cublasHandle_t handle = stream().cublas_handle();
    FLUXNN_CUBLAS(cublasSetWorkspace_v2, handle, memory_of(workspace), byte_count(workspace));
    FLUXNN_CUBLAS(cublasSetMathMode, handle,
                  single && tf32_allowed() ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    if (single) {
        check(multiply<float>(cublas().cublasSgemmStridedBatched, handle, out, left, right, a.shape()[-1]),
              "cublasSgemmStridedBatched");
    } else {
        check(multiply<double>(cublas().cublasDgemmStridedBatched, handle, out, left, right, a.shape()[-1]),
              "cublasDgemmStridedBatched");
    }
    stream().note_work();
    apply_epilogue(out, epilogue, out.rank() - 1);
}

}  // namespace fluxnn::detail::cuda
