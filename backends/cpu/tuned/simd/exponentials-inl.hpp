// The functions that rest on an exponential, in half the instructions of Highway's. Like short_functions-inl.hpp, this
// file is included inside a namespace, which also has `is_single`, `at_most`, `at_least` and `error_of_square`.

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

// (expm1(r) - r) / r^2 for |r| <= ln(2) / 2: a minimax fit for float32, and Taylor's series for float64.
inline constexpr std::array single_excess{0.00138825076, 0.00836658048, 0.0416672018, 0.166665432, 0.499999981};
inline constexpr std::array double_excess{1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
                                          1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24,
                                          1.0 / 6, 1.0 / 2};

/// exp(x) as 2^n (1 + excess).
template <class V>
struct Exponential {
    static constexpr int fraction_bits = is_single<V> ? 23 : 52;
    static constexpr int bias = is_single<V> ? 127 : 1023;
    /// Past these, exp(x) is infinite or 0.
    static constexpr double most = is_single<V> ? 89 : 710;
    static constexpr double least = is_single<V> ? -104 : -746;
    /// Past this, exp(-x) is lost beside 1.
    static constexpr double negligible = is_single<V> ? 20 : 40;

    /// 2^n is to be the product of this many `factors`.
    FLUXNN_INLINE Exponential(V x, int factors) : biased(x), excess(x) {
        // Adding this rounds to a whole number, which is left in the lowest bits.
        const V shift = like(x, (is_single<V> ? 0x1.8p23 : 0x1.8p52) + factors * bias);
        biased = hn::MulAdd(x, like(x, std::numbers::log2e), shift);
        const V n = hn::Sub(biased, shift);
        constexpr double short_ln2 = is_single<V> ? 355.0 / 512 : 0x1.62e42feep-1;  // its products with n are exact
        constexpr double surplus = is_single<V> ? short_ln2 - std::numbers::ln2 : -1.90821492927058770002e-10;
        const V rest = hn::MulAdd(n, like(x, surplus), hn::NegMulAdd(n, like(x, short_ln2), x));
        const V curve = is_single<V> ? polynomial(rest, single_excess) : polynomial(rest, double_excess);
        excess = hn::MulAdd(curve, hn::Mul(rest, rest), rest);
    }

    FLUXNN_INLINE auto bits() const { return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), biased); }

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
inline constexpr std::array erfc_tail{-2.69006802e-4, -7.75897423e-4, 2.00978233e-3, 2.57290446e-3, -0.023800059, 0.0682927481,
                               -0.119270944,   0.129646858,    -0.047562373,  -0.135621156,  1.25300806};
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
