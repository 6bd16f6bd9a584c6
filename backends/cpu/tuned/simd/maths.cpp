// The long functions, over an array. No lane's result depends on its neighbours.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/maths.cpp"
#include <hwy/foreach_target.h>

#include <numbers>

#include "cpu/tuned/simd/maths-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <class Scalar>
HWY_NOINLINE Vector lane_by_lane(Vector x, Scalar function) {
    std::array<Real, width> lanes;
    store(x, lanes.data());
    std::ranges::transform(lanes, lanes.begin(), function);
    return load(lanes.data());
}

HWY_INLINE Vector expm1_of(Vector x) {
    const Vector moderate = hn::Expm1(Tag(), within(x, -40, 40));
    const auto fits = hn::Le(x, splat(40));
    return hn::AllTrue(Tag(), fits) ? moderate : hn::IfThenElse(fits, moderate, exp_of(x));
}

/// Highway's reduction of the argument loses digits far from 0.
template <UnaryOp op>
HWY_INLINE Vector circular(Vector x) {
    const auto is_near = hn::Lt(hn::Abs(x), splat(4096));
    const Vector angle = hn::IfThenElseZero(is_near, x);  // Highway converts it to an integer, which NaN is not
    const Vector near = op == UnaryOp::sin   ? hn::Sin(Tag(), angle)
                        : op == UnaryOp::cos ? hn::Cos(Tag(), angle)
                                             : divide(hn::Sin(Tag(), angle), hn::Cos(Tag(), angle));
    return hn::AllTrue(Tag(), is_near)
               ? near
               : hn::IfThenElse(is_near, near, lane_by_lane(x, [](Real v) { return detail::apply<op>(v); }));
}

HWY_INLINE Vector atan_of(Vector x) { return unless_nan(x, hn::Atan(Tag(), within(x, -1e30, 1e30))); }

/// For positive x, by Stirling's series at x + 8. The terms cancel near 1 and 2, which float64 has the digits for.
HWY_INLINE Vector wide_lgamma(Vector x) {
    const hn::ScalableTag<double> wide;
    std::array<Real, width> lanes;
    std::array<double, width> values;
    store(x, lanes.data());
    std::ranges::copy(lanes, values.begin());
    for (Index i = 0; i < width; i += static_cast<Index>(hn::Lanes(wide))) {
        auto z = hn::LoadU(wide, &values[i]);
        auto passed = like(z, 1);
        for (int step = 0; step < 8; ++step, z = hn::Add(z, like(z, 1))) {
            passed = hn::Mul(passed, z);
        }
        const auto small = hn::Div(like(z, 1), z);
        auto series = hn::Zero(wide);
        for (const double term :
             {1.0 / 156, -691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12}) {
            series = hn::MulAdd(series, hn::Mul(small, small), like(z, term));
        }
        constexpr double half_log_two_pi = 0.91893853320467274178;
        const auto rest =
            hn::Sub(hn::MulAdd(series, small, like(z, half_log_two_pi)), hn::Add(z, hn::Log(wide, passed)));
        hn::StoreU(hn::MulAdd(hn::Sub(z, like(z, 0.5)), hn::Log(wide, z), rest), wide, &values[i]);
    }
    std::ranges::copy(values, lanes.begin());
    return load(lanes.data());
}

HWY_INLINE Vector lgamma_of(Vector x) {
    if constexpr (!is_single<Vector>) {
        return lane_by_lane(x, log_gamma<Real>);
    }
    const auto is_root = hn::Or(hn::Eq(x, splat(1)), hn::Eq(x, splat(2)));
    const auto is_usual = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, like(x, 1e30)));
    const Vector usual = hn::IfThenZeroElse(is_root, wide_lgamma(hn::IfThenElse(is_usual, x, splat(1))));
    return hn::AllTrue(Tag(), is_usual) ? usual : hn::IfThenElse(is_usual, usual, lane_by_lane(x, log_gamma<Real>));
}

template <Vector (*function)(Vector)>
HWY_NOINLINE void map(Real* to, const Real* from, Index count) {
    for (Index i = 0; i < count; i += width) {
        store(function(load(from + i, count - i)), to + i, count - i);
    }
}

/// |x|^p for `width` lanes, through float64, whose extra digits absorb what the exponential magnifies.
HWY_INLINE Vector wide_power(Vector x, Vector p) {
    const hn::ScalableTag<double> wide;
    std::array<Real, width> lanes;
    std::array<double, 2 * width> both;
    store(hn::Abs(x), lanes.data());
    std::ranges::copy(lanes, both.begin());
    store(p, lanes.data());
    std::ranges::copy(lanes, both.begin() + width);
    for (Index i = 0; i < width; i += static_cast<Index>(hn::Lanes(wide))) {
        const auto logarithm = hn::Log(wide, hn::LoadU(wide, &both[i]));
        hn::StoreU(exp_of(hn::Mul(logarithm, hn::LoadU(wide, &both[width + i]))), wide, &both[i]);
    }
    std::copy_n(both.begin(), width, lanes.begin());
    return load(lanes.data());
}

HWY_INLINE Vector power_of(Vector x, Vector p, Index count) {
    const Vector square = hn::Mul(x, x);
    const auto is = [&](Real exponent) HWY_ATTR { return hn::Eq(p, splat(exponent)); };
    Vector result = hn::IfThenElse(is(1), x, hn::IfThenElse(is(2), square, hn::Mul(square, x)));
    auto left = hn::AndNot(hn::Or(is(1), hn::Or(is(2), is(3))), hn::FirstN(Tag(), count));
    if (is_single<Vector> && !hn::AllFalse(Tag(), left)) {
        const auto is_whole = [](Vector v) HWY_ATTR { return hn::Eq(hn::Floor(v), v); };
        const auto finite = hn::Lt(hn::Add(hn::Abs(x), hn::Abs(p)), like(x, infinity));
        const auto negative = hn::And(hn::Lt(x, splat(0)), is_whole(p));
        const auto usual = hn::And(left, hn::And(finite, hn::Or(hn::Gt(x, splat(0)), negative)));
        const Vector size = wide_power(x, p);
        const auto flips = hn::AndNot(is_whole(hn::Mul(p, splat(0.5))), negative);
        result = hn::IfThenElse(usual, hn::IfThenElse(flips, hn::Neg(size), size), result);
        left = hn::AndNot(usual, left);
    }
    if (!hn::AllFalse(Tag(), left)) {
        std::array<Real, width> exponents;
        store(p, exponents.data());
        const Real* next = exponents.data();
        result =
            hn::IfThenElse(left, lane_by_lane(x, [&next](Real base) { return c_library::pow(base, *next++); }), result);
    }
    return result;
}

/// Two zeros or two infinities have no ratio, and are left to the C library.
HWY_INLINE Vector atan2_of(Vector y, Vector x) {
    const Vector ratio = divide(y, x);
    const auto is_left = hn::Lt(hn::CopySign(splat(1), x), splat(0));
    const Vector size = atan_of(hn::Abs(ratio));
    const Vector angle = hn::CopySign(hn::IfThenElse(is_left, hn::Sub(like(x, std::numbers::pi), size), size), y);
    const auto has_ratio = hn::Eq(ratio, ratio);
    if (hn::AllTrue(Tag(), has_ratio)) {
        return angle;
    }
    std::array<Real, width> xs;
    store(x, xs.data());
    const Real* next = xs.data();
    return hn::IfThenElse(has_ratio, angle, lane_by_lane(y, [&next](Real v) { return std::atan2(v, *next++); }));
}

}  // namespace

void map_array(UnaryOp op, Real* to, const Real* from, Index count) {
    switch (op) {
        case UnaryOp::relu: return map<relu<Vector>>(to, from, count);
        case UnaryOp::exp: return map<exp_of<Vector>>(to, from, count);
        case UnaryOp::expm1: return map<expm1_of>(to, from, count);
        case UnaryOp::log: return map<log_of>(to, from, count);
        case UnaryOp::log1p: return map<log1p_of>(to, from, count);
        case UnaryOp::sin: return map<circular<UnaryOp::sin>>(to, from, count);
        case UnaryOp::cos: return map<circular<UnaryOp::cos>>(to, from, count);
        case UnaryOp::tan: return map<circular<UnaryOp::tan>>(to, from, count);
        case UnaryOp::atan: return map<atan_of>(to, from, count);
        case UnaryOp::erf: return map<erf_of>(to, from, count);
        case UnaryOp::erfc: return map<erfc_of>(to, from, count);
        case UnaryOp::lgamma: return map<lgamma_of>(to, from, count);
        case UnaryOp::tanh: return map<tanh_of<Vector>>(to, from, count);
        case UnaryOp::sigmoid: return map<sigmoid_of<Vector>>(to, from, count);
        case UnaryOp::floor: return map<apply<UnaryOp::floor>>(to, from, count);
        case UnaryOp::ceil: return map<apply<UnaryOp::ceil>>(to, from, count);
        case UnaryOp::round: return map<apply<UnaryOp::round>>(to, from, count);
        case UnaryOp::negate:  // the interpreter does these in its registers
        case UnaryOp::abs:
        case UnaryOp::sign:
        case UnaryOp::sqrt:
        case UnaryOp::count: std::abort();
    }
}

void apply_relu(Real* values, Index count) { map<relu<Vector>>(values, values, count); }

void combine_arrays(BinaryOp op, Real* to, const Real* left, const Real* right, Index count) {
    if (op == BinaryOp::fmod) {
        std::transform(left, left + count, right, to, [](Real a, Real b) { return std::fmod(a, b); });
        return;
    }
    for (Index i = 0; i < count; i += width) {
        const Index lanes = std::min(width, count - i);
        const Vector a = load(left + i, lanes);
        const Vector b = load(right + i, lanes);
        store(op == BinaryOp::power ? power_of(a, b, lanes) : atan2_of(a, b), to + i, lanes);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(apply_relu)
