// The terms of a formula on int64, in plain loops that the compiler vectorises for each instruction set.
#ifndef FLUXNN_FLOAT64  // one copy serves
#include <fluxnn/internal/dispatch.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/integers.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <auto op>
HWY_NOINLINE void map_integers(const Index* a, const Index* b, Index* to, Index count) {
    for (Index i = 0; i < count; ++i) {
        if constexpr (std::is_same_v<decltype(op), UnaryOp>) {
            to[i] = detail::apply<op>(a[i]);
        } else {
            to[i] = detail::apply<op>(a[i], b[i]);
        }
    }
}

/// A hash table's size is often a power of two, and a division instruction takes many times as long as a shift.
void divide_by_power_of_two(BinaryOp op, const Index* a, Index divisor, Index* to, Index count) {
    const int bits = std::countr_zero(static_cast<std::uint64_t>(divisor));
    for (Index i = 0; i < count; ++i) {
        const Index towards_zero = (a[i] + (a[i] < 0 ? divisor - 1 : 0)) & -divisor;
        to[i] = op == BinaryOp::divide ? towards_zero >> bits : a[i] - towards_zero;
    }
}

}  // namespace

void compute_integers(const IntegerTerm& given, Index* to, Index count) {
    using Kind = Formula::Term::Kind;
    const Index* a = given.a;
    const Index* b = given.b;
    const auto map = [&]<class Op>(Op) {
        if constexpr (requires { takes_only_floats(Op::value); }) {
            if constexpr (!takes_only_floats(Op::value)) {
                map_integers<Op::value>(a, b, to, count);
            }
        } else {
            map_integers<Op::value>(a, b, to, count);
        }
    };
    const auto binary = static_cast<BinaryOp>(given.term.code);
    if (given.term.kind == Kind::select) {
        const Index* c = given.c;
        for (Index i = 0; i < count; ++i) {
            const Index if_true = b[i];  // both are loaded, so that the choice needs no branch
            const Index if_false = c[i];
            to[i] = a[i] != 0 ? if_true : if_false;
        }
    } else if (given.term.kind == Kind::unary) {
        with_constant(static_cast<UnaryOp>(given.term.code), map);
    } else if (given.term.kind == Kind::compare) {
        with_constant(static_cast<CompareOp>(given.term.code), map);
    } else if ((binary == BinaryOp::divide || binary == BinaryOp::fmod) && given.b_is_one_number && *b > 0 &&
               (*b & (*b - 1)) == 0) {
        divide_by_power_of_two(binary, a, *b, to, count);
    } else {
        with_constant(binary, map);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(compute_integers)
#endif
