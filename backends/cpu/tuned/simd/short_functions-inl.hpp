// The element-wise ops that take a few instructions, on a vector. This file is included inside a namespace that has
// `hn`, `Vector`, `splat`, `like` and `divide`: once for each of Highway's targets, and once by the code generator.

/// Keeps NaN, which a plain maximum may not.
template <class V>
FLUXNN_INLINE V relu(V x) {
    return hn::IfThenZeroElse(hn::Le(x, like(x, 0)), x);
}

template <UnaryOp op>
FLUXNN_INLINE Vector apply(Vector x) {
    if constexpr (op == UnaryOp::negate) {
        return hn::Neg(x);
    } else if constexpr (op == UnaryOp::abs) {
        return hn::Abs(x);
    } else if constexpr (op == UnaryOp::sign) {
        return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(0)), hn::CopySign(splat(1), x), x);
    } else if constexpr (op == UnaryOp::relu) {
        return relu(x);
    } else if constexpr (op == UnaryOp::floor) {
        return hn::Floor(x);
    } else if constexpr (op == UnaryOp::ceil) {
        return hn::Ceil(x);
    } else if constexpr (op == UnaryOp::round) {
        return hn::Round(x);
    } else {
        static_assert(op == UnaryOp::sqrt);
        return hn::Sqrt(x);
    }
}

template <BinaryOp op>
FLUXNN_INLINE Vector apply(Vector a, Vector b) {
    if constexpr (op == BinaryOp::add) {
        return hn::Add(a, b);
    } else if constexpr (op == BinaryOp::subtract) {
        return hn::Sub(a, b);
    } else if constexpr (op == BinaryOp::multiply) {
        return hn::Mul(a, b);
    } else if constexpr (op == BinaryOp::maximum || op == BinaryOp::minimum) {
        return hn::IfThenElse(hn::AndNot(op == BinaryOp::maximum ? hn::Gt(a, b) : hn::Lt(a, b), hn::Eq(a, a)), b, a);
    } else if constexpr (op == BinaryOp::divide) {
        return divide(a, b);
    } else if constexpr (op == BinaryOp::relu_gradient) {
        return hn::IfThenZeroElse(hn::Le(b, splat(0)), a);
    } else if constexpr (op == BinaryOp::tanh_gradient) {
        return hn::Mul(a, hn::NegMulAdd(b, b, splat(1)));
    } else {
        static_assert(op == BinaryOp::sigmoid_gradient);
        return hn::Mul(hn::Mul(a, b), hn::Sub(splat(1), b));
    }
}

template <CompareOp op>
FLUXNN_INLINE Vector apply(Vector a, Vector b) {
    if constexpr (op == CompareOp::not_equal) {
        return hn::IfThenZeroElse(hn::Eq(a, b), splat(1));
    } else {
        return hn::IfThenElseZero(op == CompareOp::equal  ? hn::Eq(a, b)
                                  : op == CompareOp::less ? hn::Lt(a, b)
                                                          : hn::Le(a, b),
                                  splat(1));
    }
}
