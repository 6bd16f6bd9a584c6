// Element-wise ops on two or three operands.
#include <fluxnn/internal/fused.hpp>

#include <cmath>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Tensor as_tensor(const char* op, const Operand& operand, const Operand& other) {
    if (!operand.number) {
        return operand.tensor;
    }
    if (other.number) {
        throw ArgumentError(op, "expected at least one tensor, got two numbers");
    }
    return in_name_of(op, [&] { return full({}, *operand.number, options_of(other.tensor)); });
}

/// What the larger of two operands gets: all of `dy`, or half at a tie.
Tensor winners_share(In dy, In own, In other) { return where(own < other, 0, where(own == other, dy / 2, dy)); }

/// other / (own² + other²), with both scaled so that no square overflows or vanishes.
Tensor angle_slope(In own, In other) {
    const Tensor size = ignore_derivatives([&] { return maximum(abs(own), abs(other)); });
    const Tensor is_origin = size == 0;
    const Tensor unit = where(is_origin, 1, size);
    return other / unit / where(is_origin, 1, square(own / unit) + square(other / unit)) / unit;
}

/// The gradient of `a`, or else of `b`, before broadcasting is undone. It reads only the operands that it needs.
Tensor operand_gradient(BinaryOp kind, bool of_a, In dy, const Saved& a, const Saved& b) {
    switch (kind) {
        case BinaryOp::multiply: return of_a ? dy * *b : dy * *a;
        case BinaryOp::divide: return of_a ? dy / *b : -dy * (*a / *b) / *b;
        case BinaryOp::fmod: return of_a ? dy : -dy * round((*a - fmod(*a, *b)) / *b);
        case BinaryOp::atan2: return of_a ? dy * angle_slope(*a, *b) : -dy * angle_slope(*b, *a);
        case BinaryOp::maximum: return of_a ? winners_share(dy, *a, *b) : winners_share(dy, *b, *a);
        case BinaryOp::minimum: return of_a ? winners_share(dy, *b, *a) : winners_share(dy, *a, *b);
        default:  // a power, whose replaced operands keep 0 * infinity out of the derivatives at a base of 0
            return of_a ? dy * (*b * pow(where((*b == 0) & (*a == 0), 1, *a), *b - 1))
                        : dy * (pow(*a, *b) * log(where(*a == 0, 1, *a)));
    }
}

/// Two operands, checked, and what their result looks like.
struct Pair {
    Pair(const char* name, const Operand& left, const Operand& right)
        : op(name),
          a(as_tensor(op, left, right)),
          b(as_tensor(op, right, left)),
          shape(broadcast_shape(op, a.shape(), b.shape())),
          device(check_alike(op, a, b)) {}

    /// An image stays channels-last if a full-size operand is.
    Tensor new_result(DType dtype) const {
        const auto leads = [&](const Tensor& x) { return x.layout() == Layout::channels_last && x.shape() == shape; };
        return empty(shape, dtype, device, leads(a) || leads(b) ? Layout::channels_last : Layout::channels_first);
    }

    Tensor apply(BinaryOp kind) const {
        if (takes_only_floats(kind)) {
            check_floating(op, a);
        } else if (a.dtype() == DType::boolean && kind != BinaryOp::maximum && kind != BinaryOp::minimum) {
            throw ArgumentError(op, "cannot do arithmetic on bool. Use &, | and !, or convert it with cast<T>(x).");
        }
        return emitted(op, op::Binary{kind}, new_result(a.dtype()), {a, b});
    }

    /// The same with its rule, for a kind that `operand_gradient` knows.
    Tensor recorded(BinaryOp kind) const {
        return record(op, apply(kind), {a, b},
                      [kind, a = Saved(a), b = Saved(b), a_shape = a.shape(), b_shape = b.shape()](Backward& back) {
                          back.give(0, [&] { return sum_to(operand_gradient(kind, true, back.dy, a, b), a_shape); });
                          back.give(1, [&] { return sum_to(operand_gradient(kind, false, back.dy, a, b), b_shape); });
                      });
    }

    const char* op;
    Tensor a;
    Tensor b;
    Shape shape;
    Device device;
};

Tensor add_or_subtract(const Pair& pair, BinaryOp kind) {
    return record(pair.op, pair.apply(kind), {pair.a, pair.b},
                  [kind, a = pair.a.shape(), b = pair.b.shape()](Backward& back) {
                      back.give(0, [&] { return sum_to(back.dy, a); });
                      back.give(1, [&] { return kind == BinaryOp::add ? sum_to(back.dy, b) : -sum_to(back.dy, b); });
                  });
}

/// The operands of a division that also takes integers.
Pair division(const char* op, const Operand& a, const Operand& b) {
    Pair pair(op, a, b);
    if (!is_floating(pair.b.dtype())) {
        if (!b.number) {
            emit("check", op::Require{Requirement::divisor_is_not_zero}, {}, pair.b != 0);
        } else if (b.number->as<double>() == 0) {
            throw ArgumentError(op, "an integer was divided by 0");
        }
    }
    return pair;
}

/// Where what a truncating division leaves over has the other sign than the divisor, so that rounding down differs.
Tensor opposes(const Tensor& rest, const Tensor& divisor) { return where(divisor<0, rest> 0, rest < 0); }

Tensor compare(const char* op, CompareOp kind, const Operand& a, const Operand& b) {
    const Pair pair(op, a, b);
    return emitted(op, op::Compare{kind}, pair.new_result(DType::boolean), {pair.a, pair.b});
}

Tensor bitwise(const char* op, BitwiseOp kind, const Operand& a, const Operand& b) {
    const Pair pair(op, a, b);
    const DType dtype = pair.a.dtype();
    const bool shifts = kind >= BitwiseOp::shift_left;
    if (is_floating(dtype) || (shifts && dtype == DType::boolean)) {
        throw ArgumentError(op, text("expected integers", shifts ? "" : " or a mask", ", got ", dtype));
    }
    if (dtype == DType::boolean) {
        return kind == BitwiseOp::bit_xor
                   ? pair.a != pair.b
                   : pair.apply(kind == BitwiseOp::bit_and ? BinaryOp::minimum : BinaryOp::maximum);
    }
    if (dtype == DType::int64) {
        return emitted(op, op::Bitwise{kind}, pair.new_result(dtype), {pair.a, pair.b});
    }
    const Tensor wide = bitwise(op, kind, cast<Index>(pair.a), cast<Index>(pair.b));
    return cast(kind == BitwiseOp::shift_left ? wide & 255 : wide, dtype);  // a cast saturates
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) { return add_or_subtract({"add", a, b}, BinaryOp::add); }
Tensor operator-(const Operand& a, const Operand& b) { return add_or_subtract({"subtract", a, b}, BinaryOp::subtract); }

Tensor operator*(const Operand& a, const Operand& b) { return Pair("multiply", a, b).recorded(BinaryOp::multiply); }

Tensor operator/(const Operand& a, const Operand& b) {
    const Pair pair("divide", a, b);
    check_floating(pair.op, pair.a);
    return pair.recorded(BinaryOp::divide);
}

Tensor trunc_divide(const Operand& a, const Operand& b) {
    const Tensor quotient = division("trunc_divide", a, b).apply(BinaryOp::divide);
    return is_floating(quotient.dtype()) ? trunc(quotient) : quotient;
}

Tensor floor_divide(const Operand& a, const Operand& b) {
    const Pair pair = division("floor_divide", a, b);
    const Tensor quotient = pair.apply(BinaryOp::divide);
    if (!is_floating(quotient.dtype())) {
        return quotient - cast(opposes(pair.a - quotient * pair.b, pair.b), quotient.dtype());
    }
    // a / b can round up to a whole number that the true quotient does not reach, as 1 / 0.1 does.
    return ignore_derivatives([&] {
        const Tensor by_zero = pair.b == 0;
        const Tensor divisor = where(by_zero, 1, pair.b);
        const Tensor rest = fmod(pair.a, divisor);
        return where(by_zero, quotient, round((pair.a - rest) / divisor) - cast(opposes(rest, divisor), rest.dtype()));
    });
}

Tensor fmod(const Operand& a, const Operand& b) { return division("fmod", a, b).recorded(BinaryOp::fmod); }

Tensor remainder(const Operand& a, const Operand& b) {
    const Pair pair = division("remainder", a, b);
    const Tensor rest = pair.recorded(BinaryOp::fmod);
    const bool is_positive = b.number && b.number->as<double>() > 0;
    return where(is_positive ? rest < 0 : opposes(rest, pair.b), rest + pair.b, rest);
}

Tensor pow(const Operand& base, const Operand& exponent) {
    // A product fuses into generated code, and so does its gradient.
    if (!base.number && exponent.number && exponent.number->as<double>() == 2 && is_floating(base.tensor.dtype())) {
        return Pair("pow", base, base).recorded(BinaryOp::multiply);
    }
    return Pair("pow", base, exponent).recorded(BinaryOp::power);
}

Tensor atan2(const Operand& y, const Operand& x) { return Pair("atan2", y, x).recorded(BinaryOp::atan2); }

Tensor maximum(const Operand& a, const Operand& b) { return Pair("maximum", a, b).recorded(BinaryOp::maximum); }
Tensor minimum(const Operand& a, const Operand& b) { return Pair("minimum", a, b).recorded(BinaryOp::minimum); }

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
    // A limit that is a tensor is not read, so it stands for no limit here.
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const auto lower = low.number.value_or(-infinity).as<double>();
    const auto upper = high.number.value_or(infinity).as<double>();
    if (std::isnan(lower) || std::isnan(upper) || lower > upper) {
        throw ArgumentError("clamp", text("expected a lower limit and then an upper one, got ", lower, " and ", upper));
    }
    const auto between = [](const Tensor& value, const Operand& least, const Operand& most) {
        const Tensor raised = where(value < least, least, value);
        return where(raised > most, most, raised);
    };
    if (!low.number || !high.number || !is_floating(x.dtype())) {
        return between(x, low, high);
    }
    return fused("clamp", {x}, [=](std::span<const Tensor> in) { return between(in[0], lower, upper); });
}

Tensor detail::activation_gradient(BinaryOp kind, const Tensor& dy, const Tensor& y) {
    const Pair pair("activation gradient", dy, y);
    return record(pair.op, pair.apply(kind), {dy, y}, [kind, first = Saved(dy), y = Saved(y)](Backward& back) {
        back.give(0, [&] { return activation_gradient(kind, back.dy, *y); });
        if (kind != BinaryOp::relu_gradient) {
            back.give(1, [&] { return back.dy * *first * ((kind == BinaryOp::tanh_gradient ? 0 : 1) - 2 * *y); });
        }
    });
}

Tensor operator==(const Operand& a, const Operand& b) { return compare("equal", CompareOp::equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare("not equal", CompareOp::not_equal, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare("less", CompareOp::less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare("less or equal", CompareOp::less_equal, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor isnan(const Tensor& x) { return compare("isnan", CompareOp::not_equal, x, x); }
Tensor isinf(const Tensor& x) {
    return is_floating(x.dtype()) ? abs(ignore_derivatives(x)) == std::numeric_limits<double>::infinity() : isnan(x);
}
Tensor isfinite(const Tensor& x) {
    return is_floating(x.dtype()) ? abs(ignore_derivatives(x)) < std::numeric_limits<double>::infinity() : !isnan(x);
}

Tensor operator&(const Operand& a, const Operand& b) { return bitwise("and", BitwiseOp::bit_and, a, b); }
Tensor operator|(const Operand& a, const Operand& b) { return bitwise("or", BitwiseOp::bit_or, a, b); }
Tensor operator^(const Operand& a, const Operand& b) { return bitwise("xor", BitwiseOp::bit_xor, a, b); }
Tensor operator<<(const Operand& a, const Operand& count) { return bitwise("shift", BitwiseOp::shift_left, a, count); }
Tensor operator>>(const Operand& a, const Operand& count) { return bitwise("shift", BitwiseOp::shift_right, a, count); }

Tensor operator!(const Tensor& x) {
    check_dtype("not", "a mask", x, DType::boolean);
    return x == 0;
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
    check_dtype("where", "the condition", condition, DType::boolean);
    const Pair pair("where", a.number && b.number ? Operand(full({}, *a.number, {.device = condition.device()})) : a,
                    b);
    const Shape shape = broadcast_shape("where", condition.shape(), pair.shape);
    const Tensor& like = pair.a.shape() == shape ? pair.a : pair.b.shape() == shape ? pair.b : condition;
    const Tensor y = empty(shape, pair.a.dtype(), common_device("where", pair.device, condition), like.layout());
    emit("where", op::Select{}, y, {condition, pair.a, pair.b});
    return record("where", y, {pair.a, pair.b},
                  [condition = Saved(condition), a = pair.a.shape(), b = pair.b.shape()](Backward& back) {
                      back.give(0, [&] { return sum_to(where(*condition, back.dy, 0), a); });
                      back.give(1, [&] { return sum_to(where(*condition, 0, back.dy), b); });
                  });
}

}  // namespace fluxnn
