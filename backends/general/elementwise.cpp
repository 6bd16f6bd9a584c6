// Element-wise (pointwise) ops with broadcasting, one op at a time: [1, 2] + [10] gives [11, 12].
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <UnaryOp op, class T>
void map_unary(const Tensor& out, const Tensor& x) {
    T* to = elements<T>(out);
    const T* from = elements<T>(x);
    launch_elements(out.device(), element_loop(out, x),
                    [=] FLUXNN_KERNEL(Offsets<2> at) { to[at[0]] = apply<op>(from[at[1]]); });
}

template <class Op, Op op, class Result, class T>
void map_binary(const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor& a = call.inputs[0];
    const Tensor& b = call.inputs[1];
    auto* to = elements<Result>(out);
    const T* left = elements<T>(a);
    const T* right = elements<T>(b);
    launch_elements(out.device(), element_loop(out, a, b),
                    [=] FLUXNN_KERNEL(Offsets<3> at) { to[at[0]] = apply<op>(left[at[1]], right[at[2]]); });
}

template <class T>
void map_select(const Tensor& out, const Tensor& condition, const Tensor& a, const Tensor& b) {
    T* to = elements<T>(out);
    const auto* holds = elements<std::uint8_t>(condition);
    const T* left = elements<T>(a);
    const T* right = elements<T>(b);
    launch_elements(out.device(), element_loop(out, condition, a, b), [=] FLUXNN_KERNEL(Offsets<4> at) {
        const T if_true = left[at[2]];  // both are loaded, so that the choice needs no branch
        const T if_false = right[at[3]];
        to[at[0]] = holds[at[1]] != 0 ? if_true : if_false;
    });
}

FLUXNN_SHARED Index combine_bits(BitwiseOp kind, Index a, Index b) {
    const bool keeps_bits = b >= 0 && b < 64;
    switch (kind) {
        case BitwiseOp::bit_and: return a & b;
        case BitwiseOp::bit_or: return a | b;
        case BitwiseOp::bit_xor: return a ^ b;
        case BitwiseOp::shift_left: return keeps_bits ? static_cast<Index>(static_cast<std::uint64_t>(a) << b) : 0;
        default: return a >> (keeps_bits ? b : 63);
    }
}

template <BitwiseOp kind>
void map_bits(const Tensor& out, const Tensor& a, const Tensor& b) {
    auto* to = elements<Index>(out);
    const auto* left = elements<Index>(a);
    const auto* right = elements<Index>(b);
    launch_elements(out.device(), element_loop(out, a, b),
                    [=] FLUXNN_KERNEL(Offsets<3> at) { to[at[0]] = combine_bits(kind, left[at[1]], right[at[2]]); });
}

template <class T>
void finish_in_place(const Tensor& y, const Epilogue& epilogue, Index axis) {
    T* values = elements<T>(y);
    const T* bias = elements<T>(epilogue.bias);
    const bool relu = epilogue.relu;
    launch_elements(
        y.device(), element_loop(y, bias != nullptr ? along(epilogue.bias, y, axis) : y),
        [=] FLUXNN_KERNEL(Offsets<2> at) { values[at[0]] = after_epilogue(values[at[0]], bias, at[1], relu); });
}

}  // namespace

void apply_epilogue(const Tensor& y, const Epilogue& epilogue, Index axis) {
    if (!epilogue.bias.is_none() || epilogue.relu) {
        with_floating_type(y.dtype(), [&]<class T>(T) { finish_in_place<T>(y, epilogue, axis); });
    }
}

void run_plain(const op::Unary& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor& x = call.inputs[0];
    with_type(x.dtype(), [&]<class T>(T) {
        with_constant(how.kind, [&]<class Op>(Op) {
            if constexpr (std::is_floating_point_v<T> || !takes_only_floats(Op::value)) {
                map_unary<Op::value, T>(out, x);
            }
        });
    });
}

void run_plain(const op::Binary& how, const OpCall& call) {
    with_type(call.inputs[0].dtype(), [&]<class T>(T) {
        with_constant(how.kind, [&]<class Op>(Op) {
            if constexpr (std::is_floating_point_v<T> || !takes_only_floats(Op::value)) {
                map_binary<BinaryOp, Op::value, T, T>(call);
            }
        });
    });
}

void run_plain(const op::Bitwise& how, const OpCall& call) {
    using enum BitwiseOp;
    constexpr std::array kernels{map_bits<bit_and>, map_bits<bit_or>, map_bits<bit_xor>, map_bits<shift_left>,
                                 map_bits<shift_right>};
    kernels.at(static_cast<std::size_t>(how.kind))(call.outputs[0], call.inputs[0], call.inputs[1]);
}

void run_plain(const op::Compare& how, const OpCall& call) {
    with_type(call.inputs[0].dtype(), [&]<class T>(T) {
        with_constant(how.kind, [&]<class Op>(Op) { map_binary<CompareOp, Op::value, bool, T>(call); });
    });
}

void run_plain(const op::Select& /*how*/, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    with_type(out.dtype(), [&]<class T>(T) {
        map_select<T>(out, call.inputs[op::Select::condition], call.inputs[op::Select::if_true],
                      call.inputs[op::Select::if_false]);
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
