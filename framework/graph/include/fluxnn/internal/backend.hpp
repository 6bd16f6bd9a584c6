#pragma once

#include <fluxnn/internal/fused_formula.hpp>
#include <fluxnn/internal/kernel.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/storage.hpp>
#include <fluxnn/internal/update_op.hpp>

namespace fluxnn::detail {

/// What a device provides. Only `emit`, plans and other kernels call its kernels, and only on results that have data.
class Backend {
public:
    virtual ~Backend() = default;

    virtual std::shared_ptr<CachingAllocator> allocator() = 0;
    /// Orders the calling thread's next kernel after other threads' work on this memory.
    virtual void claim(const std::shared_ptr<Storage>& storage) = 0;
    /// These two copy a dense tensor's bytes as they lie. Only `download` waits.
    virtual void upload(const Tensor& destination, const void* source) = 0;
    virtual void download(void* destination, const Tensor& source) = 0;
    virtual void wait() = 0;

    /// The layout in which convolution and pooling want their images, all of which must be dense in it.
    virtual Layout window_layout(const Tensor& image) const = 0;
    /// Where a max pool that gives `pooled` can keep its argmax, or none.
    virtual Tensor room_for_argmax(const Tensor& /*pooled*/, const Geometry& /*geometry*/) const { return {}; }

    /// Emits simpler ops in this one's place. False if it has a kernel for it.
    virtual bool lower(const OpCall& /*call*/) { return false; }
    /// Null for an op that is left to `run_plain`.
    virtual std::unique_ptr<Kernel> prepare(const OpCall& /*call*/) { return nullptr; }
    /// Whether it has kernels for all that a plan's rewrites make.
    virtual bool fuses() const { return false; }
    /// Runs `head`, unless that is null, and the fused formula, which may read its result.
    // NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps them
    virtual std::unique_ptr<Kernel> prepare_formula(FusedFormula /*fused*/, std::unique_ptr<Kernel> /*head*/) {
        return nullptr;
    }
    /// Changes with whatever, beside the ops and the thread count, decides the calling thread's kernels.
    virtual Index setting() { return 0; }

    /// Runs the op's plain kernel, which takes any geometry and type.
    virtual void run_plain(const OpCall& call) = 0;

    // The plain kernels that other kernels call, or that a library can stand in for. Results come first.

    virtual void fill(const Tensor& out, Scalar value) = 0;
    virtual void copy(const Tensor& out, const Tensor& x) = 0;
    virtual void random(const Tensor& out, const RandomDraw& draw, const Tensor& base) = 0;
    virtual void shuffle(const Tensor& out, const Tensor& uniform) = 0;

    virtual void binary(const Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) = 0;
    /// Reduces the axes on which `out` has length 1.
    virtual void reduce(const Tensor& out, ReduceOp op, const Tensor& x) = 0;

    virtual void argsort(const Tensor& out, const Tensor& x, Index axis, bool descending) = 0;

    virtual void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) = 0;

    virtual void conv_forward(const Tensor& y, const Tensor& x, const Tensor& weight, const ConvGeometry& geometry,
                              const Epilogue& epilogue) = 0;
    virtual void conv_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight,
                                    const ConvGeometry& geometry, const Epilogue& epilogue) = 0;
    virtual void conv_backward_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy,
                                      const ConvGeometry& geometry) = 0;
    virtual void pool_forward(const Tensor& y, const Tensor& values, const Tensor& x, const PoolGeometry& geometry) = 0;
    virtual void pool_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const PoolGeometry& geometry) = 0;

    virtual void normalise(const Tensor& y, const Tensor& x, const Normalisation& norm) = 0;
    /// First writes the batch's mean and variance into those of `norm`.
    virtual void batch_norm(const Tensor& y, const Tensor& x, const Normalisation& norm) = 0;
    virtual void batch_norm_backward(const NormGradients& out, const Tensor& dy, const Tensor& x, const Tensor& y,
                                     const Normalisation& norm) = 0;

    virtual void update(UpdateRule rule, std::span<const UpdateItem> items) = 0;
};

Backend& backend(Device device);
inline Backend& backend_of(const Tensor& x) { return backend(x.device()); }

/// While one lives, the calling thread's CPU ops take the plain general path, to which tests hold the tuned one.
class UseGeneralPath {
public:
    UseGeneralPath();
    ~UseGeneralPath();
    UseGeneralPath(const UseGeneralPath&) = delete;
    UseGeneralPath& operator=(const UseGeneralPath&) = delete;
};

}  // namespace fluxnn::detail
