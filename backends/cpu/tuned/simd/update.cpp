// A fused optimiser: one pass that advances the moments and moves the parameter. For Descent, that is
// parameter - eta * gradient. Each rule is compiled for vectors from the one file that has them all.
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

template <UpdateRule rule>
HWY_FLATTEN void update_by(const UpdateNumbers& shared, const UpdateRun& run, Index count) {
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

template <std::size_t... Rules>
constexpr auto loops_for(std::index_sequence<Rules...> /*all*/) {
    return std::array{&update_by<static_cast<UpdateRule>(Rules)>...};
}

}  // namespace

void update(UpdateRule rule, const UpdateNumbers& numbers, const UpdateRun& run, Index count) {
    static constexpr auto loops = loops_for(std::make_index_sequence<static_cast<std::size_t>(UpdateRule::count)>());
    loops[static_cast<std::size_t>(rule)](numbers, run, count);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(update)
