// The logarithms, and the functions that rest on an exponential, which take half the instructions of Highway's. Like
// short_functions-inl.hpp, this file is included inside a namespace, which also has `is_single`, `at_most`, `at_least`
// and `error_of_square`.

inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <class V, std::size_t N>
FLUXNN_INLINE V polynomial(V x, const std::array<double, N>& highest_first) {
    V sum = like(x, highest_first[0]);
#pragma GCC unroll 24
    for (std::size_t i = 1; i < N; ++i) {
        sum = hn::MulAdd(sum, x, like(x, highest_first[i]));
    }
    return sum;
}

template <class V>
FLUXNN_INLINE V unless_nan(V x, V result) {
    return hn::IfThenElse(hn::Eq(x, x), result, x);
}

template <class V>
FLUXNN_INLINE auto bits_of(V x) {
    return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), x);
}

// (expm1(r) - r) / r^2 for |r| <= ln(2) / 2: a minimax fit for float32, and Taylor's series for float64.
inline constexpr std::array single_excess{0.00138825076, 0.00836658048, 0.0416672018, 0.166665432, 0.499999981};
inline constexpr std::array double_excess{1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
                                          1.0 / 362880,     1.0 / 40320,     1.0 / 5040,     1.0 / 720,
                                          1.0 / 120,        1.0 / 24,        1.0 / 6,        1.0 / 2};

/// exp(x) as 2^n (1 + excess).
template <class V>
struct Exponential {
    static constexpr int fraction_bits = is_single<V> ? 23 : 52;
    static constexpr int bias = is_single<V> ? 127 : 1023;
    /// Adding this rounds to a whole number, which is left in the lowest bits.
    static constexpr double whole = is_single<V> ? 0x1.8p23 : 0x1.8p52;
    /// Its products with n are exact, and it exceeds ln(2) by the `surplus`.
    static constexpr double short_ln2 = is_single<V> ? 355.0 / 512 : 2977044471.0 / 0x1p32;
    static constexpr double surplus = is_single<V> ? short_ln2 - std::numbers::ln2 : -1.90821492927058770002e-10;
    /// Past these, exp(x) is infinite or 0.
    static constexpr double most = is_single<V> ? 89 : 710;
    static constexpr double least = is_single<V> ? -104 : -746;
    /// Past this, exp(-x) is lost beside 1.
    static constexpr double negligible = is_single<V> ? 20 : 40;

    /// 2^n is to be the product of this many `factors`.
    FLUXNN_INLINE Exponential(V x, int factors) : biased(x), excess(x) {
        const V shift = like(x, whole + factors * bias);
        biased = hn::MulAdd(x, like(x, std::numbers::log2e), shift);
        const V n = hn::Sub(biased, shift);
        const V rest = hn::MulAdd(n, like(x, surplus), hn::NegMulAdd(n, like(x, short_ln2), x));
        const V curve = is_single<V> ? polynomial(rest, single_excess) : polynomial(rest, double_excess);
        excess = hn::MulAdd(curve, hn::Mul(rest, rest), rest);
    }

    FLUXNN_INLINE auto bits() const { return bits_of(biased); }

    /// The power of two whose exponent field is in the lowest of these bits.
    template <class Bits>
    static FLUXNN_INLINE V power(Bits field) {
        return hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<fraction_bits>(field));
    }

    V biased;  ///< has n and the biases in its lowest bits
    V excess;
};

template <class V>
FLUXNN_INLINE V exp_of(V x) {
    using E = Exponential<V>;
    // Two factors reach the denormals and infinity. Masked logits become 0 first, as underflow is slow.
    const E e(at_least(at_most(x, E::most), E::least), 2);
    const auto half = hn::ShiftRight<1>(e.bits());
    const V mantissa = hn::IfThenZeroElse(hn::Le(x, like(x, E::least)), hn::Add(e.excess, like(x, 1)));
    return hn::Mul(hn::Mul(mantissa, E::power(half)), E::power(hn::Sub(e.bits(), half)));
}

template <class V>
FLUXNN_INLINE V tanh_of(V x) {
    using E = Exponential<V>;
    const V size = at_most(hn::Abs(x), E::negligible / 2);
    const E e(hn::Add(size, size), 1);
    const V power = E::power(e.bits());
    const V grown = hn::MulAdd(e.excess, power, hn::Sub(power, like(x, 1)));
    return hn::CopySignToAbs(divide(grown, hn::Add(grown, like(x, 2))), x);
}

template <class V>
FLUXNN_INLINE V sigmoid_of(V x) {
    using E = Exponential<V>;
    const V one = like(x, 1);
    const E e(at_least(at_most(hn::Neg(x), E::most), -E::negligible), 1);
    return divide(one, hn::MulAdd(hn::Add(e.excess, one), E::power(e.bits()), one));
}

// Taylor's series of (2 atanh(s) - 2 s) / s^3, in s^2.
#ifdef FLUXNN_FLOAT64
inline constexpr std::array atanh_excess{2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13,
                                         2.0 / 11, 2.0 / 9,  2.0 / 7,  2.0 / 5,  2.0 / 3};
#else
inline constexpr std::array atanh_excess{2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3};
#endif

/// With x = 2^n (1 + f) and s = f / (2 + f), it is n ln(2) + 2 atanh(s).
FLUXNN_INLINE Vector log_of(Vector x) {
    using E = Exponential<Vector>;
    const auto is_denormal = hn::Lt(x, splat(std::numeric_limits<Real>::min()));
    const auto bits = bits_of(hn::IfThenElse(is_denormal, hn::Mul(x, splat(0x1p60)), x));
    // The exponent field of x times the root of 2, which puts 1 + f between that root and half of it.
    const auto field = hn::ShiftRight<E::fraction_bits>(
        hn::Sub(bits, hn::Sub(bits_of(like(x, std::numbers::sqrt2 / 2)), bits_of(splat(1)))));
    const auto scaled = hn::Sub(bits, hn::Sub(hn::ShiftLeft<E::fraction_bits>(field), bits_of(splat(1))));
    const Vector f = hn::Sub(hn::BitCast(hn::DFromV<Vector>(), scaled), splat(1));
    const Vector less_field = hn::BitCast(hn::DFromV<Vector>(), hn::Sub(bits_of(like(x, E::whole)), field));
    const Vector n =
        hn::Sub(hn::Sub(like(x, E::whole - E::bias), less_field), hn::IfThenElseZero(is_denormal, splat(60)));
    const Vector s = divide(f, hn::Add(f, splat(2)));
    const Vector square = hn::Mul(s, s);
    const Vector rest = hn::NegMulAdd(s, hn::NegMulAdd(square, polynomial(square, atanh_excess), f), f);
    const Vector usual = hn::MulAdd(n, like(x, E::short_ln2), hn::NegMulAdd(n, like(x, E::surplus), rest));
    const Vector not_positive =
        hn::IfThenElse(hn::Eq(x, splat(0)), like(x, -infinity), splat(std::numeric_limits<Real>::quiet_NaN()));
    return hn::IfThenElse(hn::Gt(x, splat(0)), hn::IfThenElse(hn::Lt(x, like(x, infinity)), usual, x), not_positive);
}

/// The second factor makes up for what rounding 1 + x loses.
FLUXNN_INLINE Vector log1p_of(Vector x) {
    const Vector sum = hn::Add(x, splat(1));
    const auto is_its_own = hn::Or(hn::Eq(sum, splat(1)), hn::Eq(x, like(x, infinity)));
    return hn::IfThenElse(is_its_own, x, hn::Mul(log_of(sum), divide(x, hn::Sub(sum, splat(1)))));
}

// Chebyshev fits, in powers: of erf(x) / x in x^2 for |x| <= 1, and of (1 + 2 x) exp(x^2) erfc(x) in (x - 3) / (x + 3).
#ifdef FLUXNN_FLOAT64
inline constexpr std::array erf_near_zero{5.9571761477489114e-11, -1.1372848856791674e-9, 1.4659775274047436e-8,
                                          -1.6350312701054695e-7, 1.6461000484121368e-6,  -1.4925595266831182e-5,
                                          1.2055331111642711e-4,  -8.5483269808337899e-4, 5.2239776248180145e-3,
                                          -0.026866170645076793,  0.11283791670954879,    -0.37612638903183748,
                                          1.1283791670955126};
inline constexpr std::array erfc_tail{
    -1.0672595214976916e-9, -6.4678444557829875e-9, -5.7565039961475074e-9, 4.1134756392158014e-8,
    8.9774806116085042e-8,  -1.4410354379681689e-7, -6.0565863893376592e-7, 3.6066863475424125e-7,
    3.4661596712796174e-6,  -7.3416316546683907e-7, -2.0098253837625928e-5, 4.9505523496346666e-6,
    1.250987929274765e-4,   -1.0516006241299548e-4, -7.7983218552592797e-4, 1.8886903981696801e-3,
    2.529391807900063e-3,   -0.023770514921937647,  0.068308027344406044,   -0.11927366341516857,
    0.12964515870275025,    -0.04756229435345306,   -0.1356211061245811,    1.2530080582697297};
#else
inline constexpr std::array erf_near_zero{7.87587506e-5, -8.01686429e-4, 5.18908742e-3, -0.026854212,
                                          0.112835947,   -0.376126267,   1.12837917};
inline constexpr std::array erfc_tail{-2.69006802e-4, -7.75897423e-4, 2.00978233e-3, 2.57290446e-3,
                                      -0.023800059,   0.0682927481,   -0.119270944,  0.129646858,
                                      -0.047562373,   -0.135621156,   1.25300806};
#endif

/// erfc(|x|), as the product of two factors.
struct Tail {
    FLUXNN_INLINE explicit Tail(Vector x) : decay(x), rest(x) {
        const Vector a = hn::Min(hn::Abs(x), splat(is_single<Vector> ? 11 : 28));
        const Vector square = hn::Mul(a, a);
        const Vector ratio = divide(polynomial(divide(hn::Sub(a, splat(3)), hn::Add(a, splat(3))), erfc_tail),
                                    hn::MulAdd(a, splat(2), splat(1)));
        decay = exp_of(hn::Neg(square));
        rest = hn::NegMulAdd(ratio, error_of_square(a, square), ratio);  // which the exponential would magnify
    }

    FLUXNN_INLINE Vector taken_from(Real whole) const { return hn::NegMulAdd(decay, rest, splat(whole)); }

    Vector decay;
    Vector rest;
};

FLUXNN_INLINE Vector erf_of(Vector x) {
    const Vector near = hn::Mul(x, polynomial(hn::Mul(x, x), erf_near_zero));
    return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(1)), hn::CopySign(Tail(x).taken_from(1), x), near);
}

FLUXNN_INLINE Vector erfc_of(Vector x) {
    const Tail tail(x);
    return unless_nan(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail.taken_from(2), hn::Mul(tail.decay, tail.rest)));
}
