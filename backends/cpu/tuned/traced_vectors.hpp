// A stand-in for Highway whose functions compute nothing, and write a vector program instead. So the code generator
// gets each function's maths from the very source that the interpreter is compiled from.
#pragma once

#include <fluxnn/internal/element_ops.hpp>

#include <bit>
#include <limits>
#include <numbers>

#include "cpu/generated/routine.hpp"
#include "cpu/tuned/real.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL::traced {

/// The one that the calling thread is writing.
inline thread_local VectorProgram* program = nullptr;

struct Vector {
    std::int16_t place = -1;
};

/// The same lanes as unsigned integers.
struct Bits {
    Vector lanes;
};

/// Adds the op, unless an equal one is there.
[[gnu::noinline]] inline Vector add_op(VectorOp::Code code, Vector a = {}, Vector b = {}, Vector c = {},
                                       std::uint64_t number = 0) {
    const VectorOp op{code, {a.place, b.place, c.place}, number};
    const auto place = static_cast<std::int16_t>(std::ranges::find(program->ops, op) - program->ops.begin());
    if (std::cmp_equal(place, program->ops.size())) {
        program->ops.push_back(op);
    }
    return {place};
}

inline Vector splat(Real value) {
    using Word = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
    return add_op(VectorOp::constant, {}, {}, {}, std::bit_cast<Word>(value));
}

// NOLINTBEGIN(readability-identifier-naming): these are Highway's names
namespace hn {

template <class V>
using DFromV = Vector;
template <class D>
using RebindToUnsigned = Bits;

inline Bits BitCast(Bits /*tag*/, Vector x) { return {x}; }
inline Vector BitCast(Vector /*tag*/, Bits x) { return x.lanes; }
template <int Count>
Bits ShiftLeft(Bits x) {
    return {add_op(VectorOp::shift_left, x.lanes, {}, {}, Count)};
}
template <int Count>
Bits ShiftRight(Bits x) {
    return {add_op(VectorOp::shift_right, x.lanes, {}, {}, Count)};
}
inline Bits Sub(Bits a, Bits b) { return {add_op(VectorOp::subtract_bits, a.lanes, b.lanes)}; }

inline Vector Add(Vector a, Vector b) { return add_op(VectorOp::add, a, b); }
inline Vector Sub(Vector a, Vector b) { return add_op(VectorOp::subtract, a, b); }
inline Vector Mul(Vector a, Vector b) { return add_op(VectorOp::multiply, a, b); }
inline Vector Min(Vector a, Vector b) { return add_op(VectorOp::minimum, a, b); }
inline Vector Max(Vector a, Vector b) { return add_op(VectorOp::maximum, a, b); }
inline Vector Sqrt(Vector x) { return add_op(VectorOp::sqrt, x); }
inline Vector MulAdd(Vector a, Vector b, Vector c) { return add_op(VectorOp::mul_add, a, b, c); }
inline Vector NegMulAdd(Vector a, Vector b, Vector c) { return add_op(VectorOp::negated_mul_add, a, b, c); }
inline Vector Round(Vector x) { return add_op(VectorOp::round, x, {}, {}, 8); }
inline Vector Floor(Vector x) { return add_op(VectorOp::round, x, {}, {}, 9); }
inline Vector Ceil(Vector x) { return add_op(VectorOp::round, x, {}, {}, 10); }

inline Vector Eq(Vector a, Vector b) { return add_op(VectorOp::compare, a, b, {}, 0x00); }
inline Vector Lt(Vector a, Vector b) { return add_op(VectorOp::compare, a, b, {}, 0x11); }
inline Vector Le(Vector a, Vector b) { return add_op(VectorOp::compare, a, b, {}, 0x12); }
inline Vector Gt(Vector a, Vector b) { return add_op(VectorOp::compare, a, b, {}, 0x1E); }
inline Vector Or(Vector a, Vector b) { return add_op(VectorOp::bit_or, a, b); }
inline Vector AndNot(Vector a, Vector b) { return add_op(VectorOp::and_not, a, b); }
inline Vector IfThenElse(Vector mask, Vector a, Vector b) { return add_op(VectorOp::blend, mask, a, b); }
inline Vector IfThenElseZero(Vector mask, Vector a) { return add_op(VectorOp::bit_and, mask, a); }
inline Vector IfThenZeroElse(Vector mask, Vector b) { return AndNot(mask, b); }

inline Vector Neg(Vector x) { return add_op(VectorOp::bit_xor, x, splat(-0.0)); }
inline Vector Abs(Vector x) { return AndNot(splat(-0.0), x); }
inline Vector CopySignToAbs(Vector size, Vector sign) {
    return add_op(VectorOp::bit_or, size, add_op(VectorOp::bit_and, sign, splat(-0.0)));
}
inline Vector CopySign(Vector size, Vector sign) { return CopySignToAbs(Abs(size), sign); }

}  // namespace hn
// NOLINTEND(readability-identifier-naming)

template <class V>
inline constexpr bool is_single = sizeof(Real) == 4;

inline Vector like(Vector /*other*/, double value) { return splat(static_cast<Real>(value)); }
inline Vector divide(Vector a, Vector b) { return add_op(VectorOp::divide, a, b); }
inline Vector at_most(Vector x, double limit) { return hn::Min(like(x, limit), x); }
inline Vector at_least(Vector x, double limit) { return hn::Max(like(x, limit), x); }
inline Vector error_of_square(Vector a, Vector square) { return add_op(VectorOp::mul_sub, a, a, square); }

#define FLUXNN_INLINE inline
#include "cpu/tuned/simd/exponentials-inl.hpp"
#include "cpu/tuned/simd/short_functions-inl.hpp"
#undef FLUXNN_INLINE

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::traced
