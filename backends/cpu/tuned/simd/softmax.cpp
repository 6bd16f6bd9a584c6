// Softmax's inner loops: the largest logit, and then the sum of exp(logit - largest).
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/maths-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

/// Sums exp(logit - largest) in each lane, with the largest logits, whose terms are 1, counted apart. A logarithm of
/// the total can then keep the digits of a small rest. The sum is Kahan's, for lines as long as a vocabulary.
struct Exponentials {
    Vector ties;
    Vector rest;
    Vector lost;

    HWY_INLINE Vector add(Vector logit, Vector largest) {
        const auto masked = hn::Eq(logit, like(logit, -infinity));
        const auto tied = hn::AndNot(masked, hn::Eq(logit, largest));
        const Vector value = hn::IfThenZeroElse(hn::Or(masked, tied), exp_of(hn::Sub(logit, largest)));
        const Vector term = hn::Sub(value, lost);
        const Vector sum = hn::Add(rest, term);
        lost = hn::Sub(hn::Sub(sum, rest), term);
        rest = sum;
        ties = hn::Add(ties, hn::IfThenElseZero(tied, splat(1)));
        return hn::IfThenElse(tied, splat(1), value);
    }

    HWY_INLINE Vector excess() const { return hn::Add(hn::Max(hn::Sub(ties, splat(1)), splat(0)), rest); }
};

HWY_INLINE Vector load_logits(const Real* from, Index count) {
    return count >= width ? load(from) : hn::IfThenElse(hn::FirstN(Tag(), count), load(from, count), splat(-infinity));
}

}  // namespace

void normalise_lines(Lines& lines) {
    const Index end = lines.length * line_block;
    for (Index j = 0; j < line_block; j += width) {
        Real* values = lines.values + j;
        Vector largest = load(values);
        for (Index i = line_block; i < end; i += line_block) {
            largest = hn::Max(largest, load(values + i));  // a NaN that this drops still reaches the total
        }
        Exponentials sums{splat(0), splat(0), splat(0)};
        for (Index i = 0; i < end; i += line_block) {
            store(sums.add(load(values + i), largest), values + i);
        }
        const Vector total = hn::Add(sums.excess(), splat(1));
        for (Index i = 0; i < end; i += line_block) {
            store(divide(load(values + i), total), values + i);
        }
        store(largest, &lines.largest[j]);
        store(sums.excess(), &lines.excess[j]);
    }
    map_array(UnaryOp::log1p, lines.log_total.data(), lines.excess.data(), line_block);
}

Normaliser<Real> normalise_row(Real* to, const Real* logits, Index length) {
    Vector largest = splat(-infinity);
    for (Index i = 0; i < length; i += width) {
        largest = hn::Max(largest, load_logits(logits + i, length - i));
    }
    largest = hn::MaxOfLanes(Tag(), largest);
    Exponentials sums{splat(0), splat(0), splat(0)};
    for (Index i = 0; i < length; i += width) {
        store(sums.add(load_logits(logits + i, length - i), largest), to + i, length - i);
    }
    sums.ties = hn::SumOfLanes(Tag(), sums.ties);
    sums.rest = hn::SumOfLanes(Tag(), sums.rest);
    const Vector total = hn::Add(sums.excess(), splat(1));
    for (Index i = 0; i < length; i += width) {
        store(divide(load(to + i, length - i), total), to + i, length - i);
    }
    return {hn::GetLane(largest), hn::GetLane(sums.excess())};
}

void weigh_keys(Real* row, Real scale, const Real* bias, Index length) {
    const auto logits_at = [&](Index i, Index count) HWY_ATTR {
        const Vector scaled = hn::Mul(load(row + i, count), splat(scale));
        return bias != nullptr ? hn::Add(scaled, load(bias + i, count)) : scaled;
    };
    const Index whole = length / width * width;
    Vector largest = splat(-infinity);
    for (Index i = 0; i < whole; i += width) {
        const Vector logits = logits_at(i, width);
        store(logits, row + i);
        largest = hn::Max(largest, logits);
    }
    if (whole < length) {
        const Vector logits =
            hn::IfThenElse(hn::FirstN(Tag(), length - whole), logits_at(whole, length - whole), splat(-infinity));
        store(logits, row + whole);
        largest = hn::Max(largest, logits);
    }
    largest = hn::MaxOfLanes(Tag(), largest);
    // On some targets, the largest of lanes that are all minus infinity is the lowest finite number.
    if (const Real size = std::abs(hn::GetLane(largest));
        std::isnan(size) || size >= std::numeric_limits<Real>::max()) {
        normalise_row(row, row, length);
        return;
    }
    // One factor will do for a power of two below 1. It is 0 for the lowest exponent, where exp is no normal number.
    using E = Exponential<Vector>;
    Vector total = splat(0);
    for (Index i = 0; i < length; i += width) {
        const E e(at_least(hn::Sub(load(row + i), largest), -E::bias * std::numbers::ln2), 1);
        const Vector power = E::power(e.bits());
        const Vector term = hn::MulAdd(e.excess, power, power);
        store(term, row + i);
        total = hn::Add(total, term);
    }
    const Vector share = divide(splat(1), hn::SumOfLanes(Tag(), total));
    for (Index i = 0; i < length; i += width) {
        store(hn::Mul(load(row + i), share), row + i);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(normalise_lines)
FLUXNN_DISPATCH(normalise_row)
FLUXNN_DISPATCH(weigh_keys)
