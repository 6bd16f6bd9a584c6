// Products through cuBLAS, and those with a bias through cuBLASLt, which adds that and applies a relu as it writes.
#include "cuda/tuned_backend.hpp"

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

/// As large as NVIDIA recommends for the card. With one of ours, cuBLAS allocates nothing inside a graph, and repeats
/// its results on any stream.
Tensor make_workspace(Device device) {
    constexpr int hopper = 90;
    return empty({Index{capability_of(device.index()) >= hopper ? 32 : 4} << 20}, DType::uint8, device);
}

cudaDataType cublas_type(DType dtype) { return dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F; }

cublasComputeType_t compute_type(const Tensor& result) {
    constexpr int ampere = 80;  // the first with tensor cores for either
    constexpr std::array types{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_32F_FAST_16BF};
    const Rounding allowed = allowed_rounding(result.dtype());
    const Rounding rounding =
        allowed == Rounding::none || capability_of(result.device().index()) >= ampere ? allowed : Rounding::none;
    return result.dtype() == DType::float64 ? CUBLAS_COMPUTE_64F : types.at(static_cast<std::size_t>(rounding));
}

/// A product of matrices with its epilogue, in cuBLASLt's terms.
class FusedProduct {
public:
    FusedProduct(const Tensor& out, const Operand& a, const Operand& b, const Epilogue& epilogue)
        : stream_(Stream::of(out.device())),
          matrices_{b.stored, a.stored, out},
          workspace_(make_workspace(out.device())) {
        const cudaDataType type = cublas_type(out.dtype());
        cublasLtMatmulDesc_t product = nullptr;
        FLUXNN_CUBLAS_LT(cublasLtMatmulDescCreate, &product, compute_type(out), type);
        product_.reset(product);
        set(CUBLASLT_MATMUL_DESC_TRANSA, b.operation);
        set(CUBLASLT_MATMUL_DESC_TRANSB, a.operation);
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, memory_of(epilogue.bias));
        for (const Tensor& x : matrices_) {
            cublasLtMatrixLayout_t layout = nullptr;
            FLUXNN_CUBLAS_LT(cublasLtMatrixLayoutCreate, &layout, type, x.shape()[1], x.shape()[0], *row_step(x));
            layouts_.emplace_back(layout, cublas_lt().cublasLtMatrixLayoutDestroy);
        }
    }

    /// cuBLASLt's first choice, if it has any. It asks the same alignment of every operand, and so depends on no
    /// address.
    std::optional<cublasLtMatmulAlgo_t> suggestion() const {
        constexpr std::uint32_t alignment = gpu_alignment;
        cublasLtMatmulPreference_t raw = nullptr;
        FLUXNN_CUBLAS_LT(cublasLtMatmulPreferenceCreate, &raw);
        const Owned<cublasLtMatmulPreference_t, cublasStatus_t> preference(raw,
                                                                           cublas_lt().cublasLtMatmulPreferenceDestroy);
        const std::uint64_t bytes = byte_count(workspace_);
        FLUXNN_CUBLAS_LT(cublasLtMatmulPreferenceSetAttribute, raw, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes,
                         sizeof(bytes));
        for (const auto name :
             {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
              CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
            FLUXNN_CUBLAS_LT(cublasLtMatmulPreferenceSetAttribute, raw, name, &alignment, sizeof(alignment));
        }
        cublasLtMatmulHeuristicResult_t best{};
        int found = 0;
        const cublasStatus_t status =
            cublas_lt().cublasLtMatmulAlgoGetHeuristic(handle(), product_.get(), layouts_[0].get(), layouts_[1].get(),
                                                       layouts_[2].get(), layouts_[2].get(), raw, 1, &best, &found);
        return took_it(status) && found > 0 && best.state == CUBLAS_STATUS_SUCCESS ? std::optional(best.algo)
                                                                                   : std::nullopt;
    }

    cublasStatus_t run(const cublasLtMatmulAlgo_t& algorithm) const {
        const DType dtype = matrices_[2].dtype();
        void* out = memory_of(matrices_[2]);
        return stream_.with_room([&] {
            return cublas_lt().cublasLtMatmul(handle(), product_.get(), one(dtype), memory_of(matrices_[0]),
                                              layouts_[0].get(), memory_of(matrices_[1]), layouts_[1].get(),
                                              zero(dtype), out, layouts_[2].get(), out, layouts_[2].get(), &algorithm,
                                              memory_of(workspace_), byte_count(workspace_), stream_.handle());
        });
    }

    /// False for a refusal. A shortage of memory throws, so that it is not cached.
    static bool took_it(cublasStatus_t status) {
        if (lacks_memory(status)) {
            check(status, "cuBLASLt");
        }
        return status == CUBLAS_STATUS_SUCCESS;
    }

private:
    template <class T>
    void set(cublasLtMatmulDescAttributes_t name, const T& value) {
        FLUXNN_CUBLAS_LT(cublasLtMatmulDescSetAttribute, product_.get(), name, static_cast<const void*>(&value),
                         sizeof(T));
    }

    /// A cuBLAS handle holds one of cuBLASLt's, and may stand for it.
    cublasLtHandle_t handle() const { return reinterpret_cast<cublasLtHandle_t>(stream_.cublas_handle()); }

    Stream& stream_;
    std::array<Tensor, 3> matrices_;
    Tensor workspace_;
    Owned<cublasLtMatmulDesc_t, cublasStatus_t> product_{nullptr, cublas_lt().cublasLtMatmulDescDestroy};
    std::vector<Owned<cublasLtMatrixLayout_t, cublasStatus_t>> layouts_;
};

bool can_fuse(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) {
    const auto is_plain = [&](const Tensor& x) {
        return (is_dense(x) || is_dense(transposed_view(x))) && is_aligned(x) &&
               std::ranges::max(x.shape()) <= max_length;
    };
    return !epilogue.bias.is_none() && is_aligned(epilogue.bias) && out.rank() == 2 && is_plain(out) && is_plain(a) &&
           is_plain(b);
}

/// cuBLASLt's algorithm for such a product, if it matches the plain product and our own epilogue.
std::optional<cublasLtMatmulAlgo_t> try_fusing(const Tensor& out, const Tensor& like_a, const Tensor& like_b,
                                               const Epilogue& like) {
    // No better aligned than a real operand has to be. The suggestion goes by the address of the bias.
    const auto noise = [](const Tensor& x, std::uint64_t seed) {
        const auto skipped = static_cast<Index>(gpu_alignment / element_bytes(x.dtype()));
        return strided_view(noise_like(empty({skipped + x.size()}, x.dtype(), x.device()), seed), x.shape(),
                            x.strides(), skipped);
    };
    const Tensor a = noise(like_a, 1);
    const Tensor b = noise(like_b, 2);
    const Tensor bias = noise(like.bias, 3);
    const Tensor plain = empty_like(out);
    const Tensor actual = noise(out, 4);
    run_general(op::Matmul{}, plain, {a, b});
    const auto with = [&](const Tensor& shift) {
        return FusedProduct(actual, Operand(a), Operand(b), {shift, like.relu});
    };
    const std::optional<cublasLtMatmulAlgo_t> algorithm = with(bias).suggestion();
    const auto runs = [&](const Tensor& shift) {
        return algorithm && FusedProduct::took_it(with(shift).run(*algorithm));
    };
    return fuses_rightly(actual, plain, {bias, like.relu}, allowed_rounding(out.dtype()), runs) ? algorithm
                                                                                                : std::nullopt;
}

}  // namespace

void TunedBackend::run(const op::Matmul& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor& a = call.inputs[op::Matmul::a];
    const Tensor b = right_factor(how, call);
    const Epilogue epilogue{call.inputs[op::Matmul::bias], how.relu};
    if (can_fuse(out, a, b, epilogue)) {
        const CheckKey key{static_cast<Index>(out.dtype()),
                           how.relu,
                           static_cast<Index>(allowed_rounding(out.dtype())),
                           a.shape()[0],
                           a.shape()[1],
                           b.shape()[1],
                           is_dense(a),
                           is_dense(b)};
        if (const auto algorithm = products_.outcome(stream(), key, [&] { return try_fusing(out, a, b, epilogue); })) {
            check(FusedProduct(out, Operand(a), Operand(b), epilogue).run(*algorithm), "cublasLtMatmul");
            return;
        }
    }
    run_plain(how, call);
}

void run_plain(const op::Matmul& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor& a = call.inputs[op::Matmul::a];
    const Tensor b = right_factor(how, call);
    if (std::max(std::ranges::max(a.shape()), std::ranges::max(b.shape())) > max_length) {
        throw ShapeError("matmul", text("cuBLAS takes axes shorter than 2^31, got ", a.shape(), " and ", b.shape()));
    }
    const Operand left(a);
    const Operand right(b);
    const Tensor workspace = make_workspace(out.device());
    Stream& stream = Stream::of(out.device());
    cublasHandle_t handle = stream.cublas_handle();
    FLUXNN_CUBLAS(cublasSetWorkspace_v2, handle, memory_of(workspace), byte_count(workspace));
    const cudaDataType type = cublas_type(out.dtype());
    const auto rows = static_cast<int>(out.shape()[-2]);
    const auto columns = static_cast<int>(out.shape()[-1]);
    // cuBLAS is column-major, so it is asked for the transpose of the result: b' a'.
    const auto multiply = [&] {
        return cublas().cublasGemmStridedBatchedEx(
            handle, right.operation, left.operation, columns, rows, static_cast<int>(a.shape()[-1]), one(out.dtype()),
            memory_of(right.stored), type, *row_step(right.stored), right.batch_step(), memory_of(left.stored), type,
            *row_step(left.stored), left.batch_step(), zero(out.dtype()), memory_of(out), type, columns,
            Index{rows} * columns, out.rank() == 3 ? static_cast<int>(out.shape()[0]) : 1, compute_type(out),
            CUBLAS_GEMM_DEFAULT);
    };
    check(stream.with_room(multiply), "cublasGemmStridedBatchedEx");
    apply_epilogue(out, {call.inputs[op::Matmul::bias], how.relu}, out.rank() - 1);
}

}  // namespace fluxnn::detail::cuda
