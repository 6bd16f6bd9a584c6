#pragma once

#include "cpu/host_backend.hpp"

namespace fluxnn::detail::cpu {

/// A pool keeps the argmax of this many channels together.
inline constexpr Index argmax_lanes = 16;

/// Whether each row along `axis` that a gather or a scatter moves is contiguous, and they are evenly spaced.
inline bool has_whole_rows(const Tensor& x, Index axis) {
    return is_dense(x, x.layout()) || (x.rank() == 2 && axis == 0 && x.strides()[1] == 1);
}

/// SIMD kernels for floats. They are chosen by fixed rules, never by timing, and leave the rest to the general path.
class TunedBackend : public HostBackend {
public:
    bool lower(const OpCall& call) override;
    std::unique_ptr<Kernel> prepare(const OpCall& call) override;
    bool fuses() const override { return true; }
    std::unique_ptr<Kernel> prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> head) override;
    bool convolves_bytes(bool are_rectified) const override;
    Index setting() override;

    Layout window_layout(const Tensor& /*image*/) const override { return Layout::channels_last; }
    Tensor room_for_argmax(const Tensor& pooled, const Geometry& geometry) const override;
};

/// Works on another kernel's result while that is still in cache.
class Follower {
public:
    /// Called by the worker that has just finished these elements, counted in memory order.
    virtual void follow(int worker, IndexRange elements) = 0;

protected:
    ~Follower() = default;
};

/// A kernel that can say which parts of its result are done. It need not report them all.
class LeadingKernel : public Kernel {
public:
    /// How many threads do most of its work.
    virtual int workers() const = 0;
    void lead(Follower& follower) { follower_ = &follower; }

protected:
    void report(int worker, IndexRange elements) const {
        if (follower_ != nullptr && elements.begin < elements.end) {
            follower_->follow(worker, elements);
        }
    }

private:
    Follower* follower_ = nullptr;
};

std::unique_ptr<Kernel> prepare_argsort(const op::Argsort& how, const OpCall& call);
std::unique_ptr<Kernel> prepare_shuffle(const OpCall& call);
std::unique_ptr<Kernel> prepare_integer_formula(FusedFormula fused, std::unique_ptr<Kernel> head);
/// Null unless it is the sum of all of a dense int64 tensor.
std::unique_ptr<Kernel> prepare_integer_sum(const OpCall& call);

// The folder tuned/ is compiled once for each precision. The first function gives null for an op that it leaves alone.

namespace float32 {
std::unique_ptr<Kernel> prepare(const OpCall& call);
std::unique_ptr<Kernel> prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> head);
void draw(const RandomDraw& draw, float* to, Index count);
}  // namespace float32

namespace float64 {
std::unique_ptr<Kernel> prepare(const OpCall& call);
std::unique_ptr<Kernel> prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> head);
void draw(const RandomDraw& draw, double* to, Index count);
}  // namespace float64

}  // namespace fluxnn::detail::cpu
