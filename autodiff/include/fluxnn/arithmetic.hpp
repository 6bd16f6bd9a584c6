// Element-wise ops. Shapes broadcast as in NumPy, and the operands have one element type and one device.
#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

/// A tensor, or a C++ number that takes the type and device of the tensor beside it.
struct Operand {
    Operand(Tensor value) : tensor(std::move(value)) {}
    template <std::derived_from<Tensor> T>
    Operand(T value) : tensor(std::move(value)) {}
    template <Number T>
    Operand(T value) : number(value) {}

    Tensor tensor;
    std::optional<Scalar> number;
};

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// For floating types only, as is `pow`.
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
Tensor pow(const Operand& base, const Operand& exponent);
/// a / b, rounded down as in Python. It takes integers too, for which a divisor of 0 is an ArgumentError.
Tensor floor_divide(const Operand& a, const Operand& b);
/// a / b, rounded towards zero as in C++. It takes integers too, for which a divisor of 0 is an ArgumentError.
Tensor trunc_divide(const Operand& a, const Operand& b);
/// What `floor_divide` leaves over, with the sign of `b`: Python's `a % b`.
Tensor remainder(const Operand& a, const Operand& b);
/// What `trunc_divide` leaves over, with the sign of `a`: C++'s `a % b` and `std::fmod`.
Tensor fmod(const Operand& a, const Operand& b);
/// These two propagate NaN, and halve the gradient at a tie.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
/// A value at either limit keeps its gradient.
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);

/// Comparisons give bool tensors.
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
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

Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
/// Keeps NaN, and has derivative 0 at 0.
Tensor relu(const Tensor& x);

// The rest take floating types only.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi. At the origin its gradients are 0.
Tensor atan2(const Operand& y, const Operand& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
/// The logarithm of the absolute value of the gamma function.
Tensor lgamma(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);

}  // namespace fluxnn
