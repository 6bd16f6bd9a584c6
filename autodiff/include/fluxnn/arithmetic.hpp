/// \file
/// Element-wise ops. Shapes broadcast as in NumPy, and the operands have one element type and one device.
#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

/// A tensor, or a C++ number that takes the type and device of the tensor beside it.
struct Operand {
    /// A tensor as an operand.
    Operand(Tensor value) : tensor(std::move(value)) {}
    /// A Buffer, or another type that derives from Tensor, as an operand.
    template <std::derived_from<Tensor> T>
    Operand(T value) : tensor(std::move(value)) {}
    /// A C++ number, which takes the type and device of the tensor beside it.
    template <Number T>
    Operand(T value) : number(value) {}

    Tensor tensor;                 ///< "none" if the operand is a number
    std::optional<Scalar> number;  ///< empty if the operand is a tensor
};

/// a + b for each element. Shapes broadcast, and two tensors must have one element type and one device.
Tensor operator+(const Operand& a, const Operand& b);
/// a - b for each element. Shapes broadcast, and two tensors must have one element type and one device.
Tensor operator-(const Operand& a, const Operand& b);
/// a times b for each element, with broadcasting. The matrix product is `matmul`.
Tensor operator*(const Operand& a, const Operand& b);
/// a / b for each element, with broadcasting, for floating types only. Integers have `floor_divide`.
Tensor operator/(const Operand& a, const Operand& b);
/// Each element with its sign turned.
Tensor operator-(const Tensor& x);
/// `base` to the power of `exponent` for each element, with broadcasting, for floating types only.
Tensor pow(const Operand& base, const Operand& exponent);
/// a / b, rounded down as in Python. It takes integers too, for which a divisor of 0 is an ArgumentError.
Tensor floor_divide(const Operand& a, const Operand& b);
/// a / b, rounded towards zero as in C++. It takes integers too, for which a divisor of 0 is an ArgumentError.
Tensor trunc_divide(const Operand& a, const Operand& b);
/// What `floor_divide` leaves over, with the sign of `b`: Python's `a % b`.
Tensor remainder(const Operand& a, const Operand& b);
/// What `trunc_divide` leaves over, with the sign of `a`: C++'s `a % b` and `std::fmod`.
Tensor fmod(const Operand& a, const Operand& b);
/// The larger of each pair of elements, with broadcasting. It propagates NaN, and halves the gradient at a tie.
Tensor maximum(const Operand& a, const Operand& b);
/// The smaller of each pair of elements, with broadcasting. It propagates NaN, and halves the gradient at a tie.
Tensor minimum(const Operand& a, const Operand& b);
/// Each element, kept within [low, high]. A value at either limit keeps its gradient.
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);

/// A bool tensor that is true where a equals b. Shapes broadcast.
Tensor operator==(const Operand& a, const Operand& b);
/// A bool tensor that is true where a differs from b. Shapes broadcast.
Tensor operator!=(const Operand& a, const Operand& b);
/// A bool tensor that is true where a is less than b. Shapes broadcast.
Tensor operator<(const Operand& a, const Operand& b);
/// A bool tensor that is true where a is at most b. Shapes broadcast.
Tensor operator<=(const Operand& a, const Operand& b);
/// A bool tensor that is true where a is greater than b. Shapes broadcast.
Tensor operator>(const Operand& a, const Operand& b);
/// A bool tensor that is true where a is at least b. Shapes broadcast.
Tensor operator>=(const Operand& a, const Operand& b);
/// A bool tensor that is true where `x` is NaN.
Tensor isnan(const Tensor& x);
/// A bool tensor that is true where `x` is an infinity of either sign.
Tensor isinf(const Tensor& x);
/// A bool tensor that is true where `x` is neither NaN nor an infinity.
Tensor isfinite(const Tensor& x);

/// And, of bool tensors, or of the bits of integers.
Tensor operator&(const Operand& a, const Operand& b);
/// Or, of bool tensors, or of the bits of integers.
Tensor operator|(const Operand& a, const Operand& b);
/// Exclusive or, of bool tensors, or of the bits of integers.
Tensor operator^(const Operand& a, const Operand& b);
/// Not, of a bool tensor.
Tensor operator!(const Tensor& x);
/// Shifts the bits of integers left. A count that is negative, or beyond the type's bits, moves all of them out.
Tensor operator<<(const Operand& a, const Operand& count);
/// Shifts the bits of integers right, and keeps the sign. A count that is negative, or beyond the type's bits, moves
/// all of them out.
Tensor operator>>(const Operand& a, const Operand& count);

/// `a` where the bool `condition` holds, and `b` elsewhere. Two numbers give float32.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

/// The absolute value of each element. Its derivative at 0 is 0.
Tensor abs(const Tensor& x);
/// -1, 0 or 1 for each element that is negative, zero or positive. It has no gradient.
Tensor sign(const Tensor& x);
/// Each element times itself.
Tensor square(const Tensor& x);
/// x if positive, else 0. It keeps NaN, and has derivative 0 at 0.
Tensor relu(const Tensor& x);

/// The square root of each element, for floating types only.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x) for each element, for floating types only.
Tensor rsqrt(const Tensor& x);
/// e to the power of each element, for floating types only.
Tensor exp(const Tensor& x);
/// exp(x) - 1 for each element, which keeps its digits near 0. For floating types only.
Tensor expm1(const Tensor& x);
/// The natural logarithm of each element, for floating types only.
Tensor log(const Tensor& x);
/// log(1 + x) for each element, which keeps its digits near 0. For floating types only.
Tensor log1p(const Tensor& x);
/// The sine of each element, which is in radians. For floating types only.
Tensor sin(const Tensor& x);
/// The cosine of each element, which is in radians. For floating types only.
Tensor cos(const Tensor& x);
/// The tangent of each element, which is in radians. For floating types only.
Tensor tan(const Tensor& x);
/// The inverse sine of each element, from -pi / 2 to pi / 2. For floating types only.
Tensor asin(const Tensor& x);
/// The inverse cosine of each element, from 0 to pi. For floating types only.
Tensor acos(const Tensor& x);
/// The inverse tangent of each element, from -pi / 2 to pi / 2. For floating types only.
Tensor atan(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi, for floating types only. At the origin its gradients are 0.
Tensor atan2(const Operand& y, const Operand& x);
/// The hyperbolic sine of each element, for floating types only.
Tensor sinh(const Tensor& x);
/// The hyperbolic cosine of each element, for floating types only.
Tensor cosh(const Tensor& x);
/// The inverse hyperbolic sine of each element, for floating types only.
Tensor asinh(const Tensor& x);
/// The inverse hyperbolic cosine of each element, which is NaN below 1. For floating types only.
Tensor acosh(const Tensor& x);
/// The inverse hyperbolic tangent of each element, which is NaN outside [-1, 1]. For floating types only.
Tensor atanh(const Tensor& x);
/// The error function of each element, from -1 to 1. For floating types only.
Tensor erf(const Tensor& x);
/// The logarithm of the absolute value of the gamma function, for floating types only.
Tensor lgamma(const Tensor& x);
/// The hyperbolic tangent of each element, from -1 to 1. For floating types only.
Tensor tanh(const Tensor& x);
/// 1 / (1 + exp(-x)) for each element, from 0 to 1. For floating types only.
Tensor sigmoid(const Tensor& x);
/// Each element rounded down to a whole number. It takes floating types only, and keeps the type.
Tensor floor(const Tensor& x);
/// Each element rounded up to a whole number. It takes floating types only, and keeps the type.
Tensor ceil(const Tensor& x);
/// Each element rounded towards zero to a whole number. It takes floating types only, and keeps the type.
Tensor trunc(const Tensor& x);
/// Each element rounded to the nearest whole number, and a half to the even one. For floating types only.
Tensor round(const Tensor& x);

}  // namespace fluxnn
