// Fused Adam and AdamW: one pass that advances both moments and moves the parameter. A first step moves an element by
// about eta, against its gradient's sign. It is the shared rule on vectors, which is faster than interpreting it.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/adam.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

#include "general/update_rules-inl.hpp"

struct VectorInputs {
    const UpdateNumbers& numbers;
    Vector x;

    HWY_INLINE Vector operator[](double N::*number) const { return splat(static_cast<Real>(numbers.*number)); }
    HWY_INLINE Vector parameter() const { return x; }
};

}  // namespace

void adam(const UpdateNumbers& shared, const UpdateRun& run, Index count) {
    // No store can change these copies, so what is read from them stays in registers.
    const UpdateNumbers numbers = shared;
    const auto [parameter, gradient, change, moments] = run;
    for (Index i = 0; i < count; i += width) {
        const VectorInputs in{numbers, load(parameter + i, count - i)};
        Vector mean = load(moments[0] + i, count - i);
        Vector mean_square = load(moments[1] + i, count - i);
        const Vector step = adamw_change(in, load(gradient + i, count - i), mean, mean_square);
        store(mean, moments[0] + i, count - i);
        store(mean_square, moments[1] + i, count - i);
        if (change != nullptr) {
            store(step, change + i, count - i);
        } else {
            store(in.x - step, parameter + i, count - i);
        }
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(adam)
