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

/// A rule that is known when compiling, with its count of moments. Its loop asks for neither.
template <UpdateRule rule, std::size_t moments>
struct KnownRule {
    static UpdateRule kind() { return rule; }
    static bool has_moment(const UpdateRun& /*run*/, std::size_t moment) { return moment < moments; }
};

struct AnyRule {
    UpdateRule rule;

    UpdateRule kind() const { return rule; }
    static bool has_moment(const UpdateRun& run, std::size_t moment) { return run.moments[moment] != nullptr; }
};

template <class Rule>
HWY_NOINLINE HWY_FLATTEN void update_by(Rule rule, const UpdateNumbers& shared, const UpdateRun run, Index count) {
    // No store can change a copy, so what is read from the numbers and the run stays in registers.
    const UpdateNumbers numbers = shared;
    for (Index i = 0; i < count; i += width) {
        const auto load_moment = [&](std::size_t moment) {
            return Rule::has_moment(run, moment) ? load(run.moments[moment] + i, count - i) : splat(0);
        };
        const auto store_moment = [&](std::size_t moment, Vector values) {
            if (Rule::has_moment(run, moment)) {
                store(values, run.moments[moment] + i, count - i);
            }
        };
        const VectorInputs in{numbers, load(run.parameter + i, count - i)};
        const Vector gradient = run.gradient != nullptr ? load(run.gradient + i, count - i) : splat(0);
        Vector first = load_moment(0);
        Vector second = load_moment(1);
        Vector third = load_moment(2);
        const Vector step = change_of(rule.kind(), in, gradient, first, second, third);
        store_moment(0, first);
        store_moment(1, second);
        store_moment(2, third);
        if (run.change != nullptr) {
            store(step, run.change + i, count - i);
        } else {
            store(in.x - step, run.parameter + i, count - i);
        }
    }
}

}  // namespace

/// Only the usual rules have loops of their own, which keeps the library small.
void update(UpdateRule rule, const UpdateNumbers& numbers, const UpdateRun& run, Index count) {
    switch (rule) {
        case UpdateRule::descent: return update_by(KnownRule<UpdateRule::descent, 0>(), numbers, run, count);
        case UpdateRule::momentum: return update_by(KnownRule<UpdateRule::momentum, 1>(), numbers, run, count);
        case UpdateRule::adam: return update_by(KnownRule<UpdateRule::adam, 2>(), numbers, run, count);
        default: return update_by(AnyRule{rule}, numbers, run, count);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(update)
