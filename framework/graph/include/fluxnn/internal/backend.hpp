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
    virtual bool lower(const OpCall& call) { return expand(call); }
    /// Null for an op that is left to `run`.
    virtual std::unique_ptr<Kernel> prepare(const OpCall& /*call*/) { return nullptr; }
    /// Whether it has kernels for all that a plan's rewrites make.
    virtual bool fuses() const { return false; }
    /// Whether a WeightProduct gains by rounding its images to bytes. Some processors do only if none is negative.
    virtual bool convolves_bytes(bool /*are_rectified*/) const { return false; }
    /// Runs `head`, unless that is null, and the fused formula, which may read its result.
    // NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps them
    virtual std::unique_ptr<Kernel> prepare_formula(FusedFormula /*fused*/, std::unique_ptr<Kernel> /*head*/) {
        return nullptr;
    }
    /// Runs fused formulas that follow each other in a plan, in fewer launches. Null where launches cost nothing.
    virtual std::unique_ptr<Kernel> prepare_series(std::span<const FusedFormula* const> /*series*/) { return nullptr; }
    /// Changes with whatever, beside the ops and the thread count, decides the calling thread's kernels.
    virtual Index setting() { return 0; }

    /// Runs an op that `lower` has left and `prepare` has no kernel for.
    virtual void run(const OpCall& call) = 0;
};

Backend& backend(Device device);
inline Backend& backend_of(const Tensor& x) { return backend(x.device()); }

/// Emits other ops in place of this one, or gives false if its back end takes it as it is. It reads no values.
bool lower(const OpCall& call);

/// The lowering that back ends with fused formulas share: they expand all but the formulas that take one pass.
bool lower_to_formulas(const OpCall& call);

/// While one lives, the calling thread's ops take the plain general path, to which tests hold the tuned one.
class UseGeneralPath {
public:
    UseGeneralPath();
    ~UseGeneralPath();
    UseGeneralPath(const UseGeneralPath&) = delete;
    UseGeneralPath& operator=(const UseGeneralPath&) = delete;
};

}  // namespace fluxnn::detail
