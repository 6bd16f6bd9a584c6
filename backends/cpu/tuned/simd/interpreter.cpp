// The machine that runs a formula. Its accumulator is eight vector registers, so an instruction's dispatch is shared by
// eight operations, and a value goes to memory only if it is needed again later.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/interpreter.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/maths-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <class Op>
constexpr int code_of(Opcode first, Op op) {
    return static_cast<int>(first) + static_cast<int>(op);
}

/// The accumulator. With `Count` 1 it is a vector that may be partly filled, for the end of a span.
template <int Count>
struct Block {
    Vector vectors[Count];  // NOLINT(modernize-avoid-c-arrays): as template arguments, vector types lose alignment
    Index lanes;

    HWY_INLINE Vector at(const Real* values, int i) const {
        return Count == 1 ? load(values, lanes) : load(values + i * width);
    }

    HWY_INLINE void read(const Real* values) {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            vectors[i] = at(values, i);
        }
    }

    HWY_INLINE void write(Real* values) const {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            if constexpr (Count == 1) {
                store(vectors[i], values, lanes);
            } else {
                store(vectors[i], values + i * width);
            }
        }
    }

    template <Vector (*function)(Vector)>
    HWY_INLINE void map() {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            vectors[i] = function(vectors[i]);
        }
    }

    /// Applies one of the usual activations' functions in place, if there are registers for it beside the accumulator.
    HWY_INLINE bool map_in_registers([[maybe_unused]] int code) {
        if constexpr (Count > 1 && sizeof(Real) == 4 && width == max_lanes) {
            if (code == code_of(Opcode::unary, UnaryOp::tanh)) {
                map<tanh_of<Vector>>();
                return true;
            }
            if (code == code_of(Opcode::unary, UnaryOp::sigmoid)) {
                map<sigmoid_of<Vector>>();
                return true;
            }
        }
        return false;
    }

    template <auto op, bool Swapped>
    HWY_INLINE void combine(const Real* values) {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            vectors[i] = Swapped ? apply<op>(at(values, i), vectors[i]) : apply<op>(vectors[i], at(values, i));
        }
    }

    HWY_INLINE void square() {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            vectors[i] = hn::Mul(vectors[i], vectors[i]);
        }
    }

    template <Opcode code>
    HWY_INLINE void choose(const Real* a, const Real* b) {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
            const auto is_false = hn::Eq(code == Opcode::choose ? vectors[i] : at(a, i), splat(0));
            vectors[i] = code == Opcode::choose    ? hn::IfThenElse(is_false, at(b, i), at(a, i))
                         : code == Opcode::keep_if ? hn::IfThenElse(is_false, at(b, i), vectors[i])
                                                   : hn::IfThenElse(is_false, vectors[i], at(b, i));
        }
    }
};

/// The other long functions would crowd the accumulator out of its registers, so they work on a copy in memory.
HWY_NOINLINE void call_function(int code, Real* values, const Real* other, Index count) {
    for (const BinaryOp op : {BinaryOp::power, BinaryOp::fmod, BinaryOp::atan2}) {
        if (const bool is_swapped = code == code_of(Opcode::swapped_binary, op);
            is_swapped || code == code_of(Opcode::binary, op)) {
            return combine_arrays(op, values, is_swapped ? other : values, is_swapped ? values : other, count);
        }
    }
    map_array(static_cast<UnaryOp>(code - static_cast<int>(Opcode::unary)), values, values, count);
}

#define FLUXNN_UNARY(op) \
    case code_of(Opcode::unary, UnaryOp::op): block.template map<apply<UnaryOp::op>>(); break
#define FLUXNN_BOTH_WAYS(kind, op)                                                          \
    case code_of(Opcode::kind, op): block.template combine<op, false>(slot(step.a)); break; \
    case code_of(Opcode::swapped_##kind, op): block.template combine<op, true>(slot(step.a)); break
#define FLUXNN_CHOICE(code) \
    case static_cast<int>(Opcode::code): block.template choose<Opcode::code>(slot(step.a), slot(step.b)); break

template <int Count>
HWY_NOINLINE void run_blocks(std::span<const Instruction> code, const Slot* slots, Index first, Index end) {
    alignas(64) std::array<Real, Count * width> copy;
    Block<Count> block{};
    for (Index at = first; at < end; at += Count * width) {
        block.lanes = std::min(end - at, Count * width);
        const auto slot = [&](int i) { return slots[i].values + (at & slots[i].mask); };
        for (const Instruction& step : code) {
            switch (static_cast<int>(step.code)) {
                case static_cast<int>(Opcode::load): block.read(slot(step.a)); break;
                case static_cast<int>(Opcode::store): block.write(slot(step.a)); break;
                case static_cast<int>(Opcode::square):
                    block.square();
                    break;
                    FLUXNN_CHOICE(choose);
                    FLUXNN_CHOICE(keep_if);
                    FLUXNN_CHOICE(keep_unless);
                    FLUXNN_UNARY(negate);
                    FLUXNN_UNARY(abs);
                    FLUXNN_UNARY(sign);
                    FLUXNN_UNARY(relu);
                    FLUXNN_UNARY(sqrt);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::add);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::subtract);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::multiply);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::maximum);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::minimum);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::divide);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::relu_gradient);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::tanh_gradient);
                    FLUXNN_BOTH_WAYS(binary, BinaryOp::sigmoid_gradient);
                    FLUXNN_BOTH_WAYS(compare, CompareOp::equal);
                    FLUXNN_BOTH_WAYS(compare, CompareOp::not_equal);
                    FLUXNN_BOTH_WAYS(compare, CompareOp::less);
                    FLUXNN_BOTH_WAYS(compare, CompareOp::less_equal);
                default:
                    if (!block.map_in_registers(static_cast<int>(step.code))) {
                        block.write(copy.data());
                        call_function(static_cast<int>(step.code), copy.data(), slot(step.a), block.lanes);
                        block.read(copy.data());
                    }
            }
        }
    }
}

#undef FLUXNN_UNARY
#undef FLUXNN_BOTH_WAYS
#undef FLUXNN_CHOICE

}  // namespace

void run_span(std::span<const Instruction> code, const Slot* slots, Index count) {
    constexpr int vectors = 8;
    static_assert(accumulator_length % (vectors * width) == 0);
    const Index whole = count / (vectors * width) * (vectors * width);
    if (whole > 0) {
        run_blocks<vectors>(code, slots, 0, whole);
    }
    if (whole < count) {
        run_blocks<1>(code, slots, whole, count);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

HWY_EXPORT(run_span);

void run_code(std::span<const Instruction> code, const Slot* slots, Index count) {
    HWY_DYNAMIC_DISPATCH(run_span)(code, slots, count);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
#endif
