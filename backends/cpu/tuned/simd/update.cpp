// A fused optimiser: one pass that advances the moments and moves the parameter. For Descent, that is
// parameter - eta * gradient. The rules are those of every device, compiled for vectors.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/update.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector select(Vector condition, Vector a, Vector b) {
    return hn::IfThenElse(hn::Eq(condition, splat(0)), b, a);
}

#include "general/update_rules-inl.hpp"

struct VectorInputs {
    const UpdateNumbers& numbers;
    Vector x;

    HWY_INLINE Vector operator[](double N::*number) const { return splat(static_cast<Real>(numbers.*number)); }
    HWY_INLINE Vector parameter() const { return x; }
};

HWY_INLINE Vector load_if_present(const Real* array, Index i, Index count) {
    return array != nullptr ? load(array + i, count - i) : splat(0);
}

HWY_INLINE void store_if_present(Vector values, Real* array, Index i, Index count) {
    if (array != nullptr) {
        store(values, array + i, count - i);
    }
}

/// With the rule as a constant, its case of the switch is all that is left.
template <class Rule>
HWY_NOINLINE HWY_FLATTEN void update_by(Rule rule, const UpdateNumbers& shared, const UpdateRun& run, Index count) {
    // No store can change these copies, so what is read from them stays in registers.
    const UpdateNumbers numbers = shared;
    const auto [parameter, gradient, change, moments] = run;
    for (Index i = 0; i < count; i += width) {
        const VectorInputs in{numbers, load(parameter + i, count - i)};
        Vector first = load_if_present(moments[0], i, count);
        Vector second = load_if_present(moments[1], i, count);
        Vector third = load_if_present(moments[2], i, count);
        const Vector step = change_of(rule, in, load_if_present(gradient, i, count), first, second, third);
        store_if_present(first, moments[0], i, count);
        store_if_present(second, moments[1], i, count);
        store_if_present(third, moments[2], i, count);
        if (change != nullptr) {
            store(step, change + i, count - i);
        } else {
            store(in.x - step, parameter + i, count - i);
        }
    }
}

template <UpdateRule rule>
using Constant = std::integral_constant<UpdateRule, rule>;

}  // namespace

/// Only the usual rules have loops of their own, which keeps the library small.
void update(UpdateRule rule, const UpdateNumbers& numbers, const UpdateRun& run, Index count) {
    switch (rule) {
        case UpdateRule::descent: return update_by(Constant<UpdateRule::descent>(), numbers, run, count);
        case UpdateRule::momentum: return update_by(Constant<UpdateRule::momentum>(), numbers, run, count);
        case UpdateRule::adam: return update_by(Constant<UpdateRule::adam>(), numbers, run, count);
        default: return update_by(rule, numbers, run, count);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(update)
