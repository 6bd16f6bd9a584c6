// The long functions, over an array. No lane's result depends on its neighbours.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/maths.cpp"
#include <hwy/foreach_target.h>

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

/// The second factor makes up for what rounding 1 + x loses.
HWY_INLINE Vector log1p_of(Vector x) {
    const Vector sum = hn::Add(x, splat(1));
    const auto is_its_own = hn::Or(hn::Eq(sum, splat(1)), hn::Eq(x, like(x, infinity)));
    return hn::IfThenElse(is_its_own, x, hn::Mul(log_of(sum), divide(x, hn::Sub(sum, splat(1)))));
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

template <std::size_t N>
HWY_INLINE Vector polynomial(Vector x, const std::array<double, N>& highest_first) {
    Vector sum = like(x, highest_first[0]);
#pragma GCC unroll 24
    for (std::size_t i = 1; i < N; ++i) {
        sum = hn::MulAdd(sum, x, like(x, highest_first[i]));
    }
    return sum;
}

// Chebyshev fits, in powers: of erf(x) / x in x^2 for |x| <= 1, and of (1 + 2 x) exp(x^2) erfc(x) in (x - 3) / (x + 3).
#ifdef FLUXNN_FLOAT64
constexpr std::array erf_near_zero{5.9571761477489114e-11, -1.1372848856791674e-9, 1.4659775274047436e-8,
                                   -1.6350312701054695e-7, 1.6461000484121368e-6,  -1.4925595266831182e-5,
                                   1.2055331111642711e-4,  -8.5483269808337899e-4, 5.2239776248180145e-3,
                                   -0.026866170645076793,  0.11283791670954879,    -0.37612638903183748,
                                   1.1283791670955126};
constexpr std::array erfc_tail{
    -1.0672595214976916e-9, -6.4678444557829875e-9, -5.7565039961475074e-9, 4.1134756392158014e-8,
    8.9774806116085042e-8,  -1.4410354379681689e-7, -6.0565863893376592e-7, 3.6066863475424125e-7,
    3.4661596712796174e-6,  -7.3416316546683907e-7, -2.0098253837625928e-5, 4.9505523496346666e-6,
    1.250987929274765e-4,   -1.0516006241299548e-4, -7.7983218552592797e-4, 1.8886903981696801e-3,
    2.529391807900063e-3,   -0.023770514921937647,  0.068308027344406044,   -0.11927366341516857,
    0.12964515870275025,    -0.04756229435345306,   -0.1356211061245811,    1.2530080582697297};
#else
constexpr std::array erf_near_zero{7.87587506e-5, -8.01686429e-4, 5.18908742e-3, -0.026854212,
                                   0.112835947,   -0.376126267,   1.12837917};
constexpr std::array erfc_tail{-2.69006802e-4, -7.75897423e-4, 2.00978233e-3, 2.57290446e-3, -0.023800059, 0.0682927481,
                               -0.119270944,   0.129646858,    -0.047562373,  -0.135621156,  1.25300806};
#endif

/// erfc(|x|)
HWY_INLINE Vector tail_of(Vector x) {
    const Vector a = hn::Min(hn::Abs(x), splat(is_single<Vector> ? 11 : 28));
    const Vector square = hn::Mul(a, a);
    // What rounding took from a^2, which the exponential would magnify.
#if HWY_NATIVE_FMA
    const Vector lost = hn::MulSub(a, a, square);
#else
    constexpr Real grid = is_single<Vector> ? 0x1p8 : 0x1p20;  // makes the square of `high` exact
    const Vector high = hn::Mul(hn::Round(hn::Mul(a, splat(grid))), splat(1 / grid));
    const Vector lost = hn::MulAdd(hn::Sub(a, high), hn::Add(a, high), hn::MulSub(high, high, square));
#endif
    const Vector ratio = divide(polynomial(divide(hn::Sub(a, splat(3)), hn::Add(a, splat(3))), erfc_tail),
                                hn::MulAdd(a, splat(2), splat(1)));
    return hn::Mul(exp_of(hn::Neg(square)), hn::NegMulAdd(ratio, lost, ratio));
}

HWY_INLINE Vector erf_of(Vector x) {
    const Vector near = hn::Mul(x, polynomial(hn::Mul(x, x), erf_near_zero));
    return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(1)), hn::CopySign(hn::Sub(splat(1), tail_of(x)), x), near);
}

HWY_INLINE Vector erfc_of(Vector x) {
    const Vector tail = tail_of(x);
    return unless_nan(x, hn::IfThenElse(hn::Lt(x, splat(0)), hn::Sub(splat(2), tail), tail));
}

HWY_INLINE Vector floor_of(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil_of(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector round_of(Vector x) { return hn::Round(x); }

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
        result = hn::IfThenElse(left, lane_by_lane(x, [&next](Real base) { return std::pow(base, *next++); }), result);
    }
    return result;
}

}  // namespace

void map_array(UnaryOp op, Real* to, const Real* from, Index count) {
    switch (op) {
        case UnaryOp::relu: return map<relu<Vector>>(to, from, count);
        case UnaryOp::exp: return map<exp_of<Vector>>(to, from, count);
        case UnaryOp::expm1: return map<expm1_of>(to, from, count);
        case UnaryOp::log: return map<log_of<Vector>>(to, from, count);
        case UnaryOp::log1p: return map<log1p_of>(to, from, count);
        case UnaryOp::sin: return map<circular<UnaryOp::sin>>(to, from, count);
        case UnaryOp::cos: return map<circular<UnaryOp::cos>>(to, from, count);
        case UnaryOp::tan: return map<circular<UnaryOp::tan>>(to, from, count);
        case UnaryOp::atan: return map<atan_of>(to, from, count);
        case UnaryOp::erf: return map<erf_of>(to, from, count);
        case UnaryOp::erfc: return map<erfc_of>(to, from, count);
        case UnaryOp::tanh: return map<tanh_of<Vector>>(to, from, count);
        case UnaryOp::sigmoid: return map<sigmoid_of<Vector>>(to, from, count);
        case UnaryOp::floor: return map<floor_of>(to, from, count);
        case UnaryOp::ceil: return map<ceil_of>(to, from, count);
        case UnaryOp::round: return map<round_of>(to, from, count);
        case UnaryOp::negate:  // the interpreter does these in its registers
        case UnaryOp::abs:
        case UnaryOp::sign:
        case UnaryOp::sqrt:
        case UnaryOp::count: std::abort();
    }
}

void apply_relu(Real* values, Index count) { map<relu<Vector>>(values, values, count); }

void raise_array(Real* to, const Real* bases, const Real* exponents, Index count) {
    for (Index i = 0; i < count; i += width) {
        const Index lanes = std::min(width, count - i);
        store(power_of(load(bases + i, lanes), load(exponents + i, lanes), lanes), to + i, lanes);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(apply_relu)
