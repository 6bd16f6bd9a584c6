#include "passes/division.hpp"

#include <fluxnn/internal/fused_formula.hpp>

namespace fluxnn::detail {
namespace {

/// The axis of `x` that broadcasting lines up with this one of `leader`.
Index axis_under(const Tensor& x, const Tensor& leader, Index axis) {
    const Index own = x.is_none() ? no_axis : axis - (leader.rank() - x.rank());
    return own >= 0 && x.shape()[own] > 1 ? own : no_axis;
}

/// Every operand on this axis, but for the `shared` inputs.
Division on_axis(const Node& node, Index axis, std::initializer_list<std::size_t> shared = {}) {
    Division division{Ints::filled(std::ssize(node.inputs), axis), Ints::filled(std::ssize(node.outputs), axis)};
    for (const std::size_t input : shared) {
        if (input < node.inputs.size()) {
            division.inputs[static_cast<Index>(input)] = no_axis;
        }
    }
    return division;
}

Division summed(Ints inputs) { return {inputs, {no_axis}}; }

std::optional<Division> divide_product(const Node& node, const op::Matmul& how) {
    const Tensor& a = node.inputs[op::Matmul::a];
    const Tensor& b = node.inputs[op::Matmul::b];
    if (a.rank() == 3) {
        return on_axis(node, 0, {op::Matmul::bias});
    }
    // In a weight's gradient, the samples are the depth.
    const bool sums_samples = node.phase == Phase::backward && how == op::Matmul{} && node.inputs.size() == 2 &&
                              !memory_order(a).empty() && memory_order(a)[-1] == 1 && b.strides()[0] >= b.strides()[1];
    return sums_samples ? summed({1, 0}) : on_axis(node, 0, {op::Matmul::b, op::Matmul::bias});
}

/// How many numbers the op draws. They come in pairs, so a part has to start at an even one.
Index draws_of(const Node& node) {
    if (node.as<op::Random>() != nullptr) {
        return node.outputs[0].size();
    }
    const Tensor& queries = node.inputs[op::Attend::queries];
    return queries.size() / queries.shape()[3] * node.inputs[op::Attend::keys].shape()[2];
}

std::optional<Division> divide_attention(const Node& node, const op::Attend& how) {
    const Tensor& queries = node.inputs[op::Attend::queries];
    if (how.dropout > 0 && draws_of(node) / queries.shape()[0] % 2 != 0) {
        return std::nullopt;
    }
    Division division = on_axis(node, 0, {op::Attend::random_state});
    for (Index input = op::Attend::bias; input <= op::Attend::mask && input < division.inputs.size(); ++input) {
        division.inputs[input] = axis_under(node.inputs[input], queries, 0);
    }
    return division;
}

/// For an op whose inputs broadcast to `leader`, and whose outputs have its axes, or those that it does not mix.
std::optional<Division> divide_like(const Node& node, const Tensor& leader) {
    const Ints order = memory_order(leader);
    if (order.empty()) {
        return std::nullopt;
    }
    const Index axis = order[-1];
    const AxisSet mixed = node.as<op::Require>() != nullptr ? AxisSet() : node.call().mixed_axes();
    Division division;
    for (const Tensor& x : node.inputs) {
        division.inputs.push_back(axis_under(x, leader, axis));
    }
    for (const Tensor& y : node.outputs) {
        division.outputs.push_back(y.is_none() || y.rank() == leader.rank() ? axis : axis - mixed.count_before(axis));
    }
    if (node.as<op::Random>() != nullptr) {
        const bool starts_even = draws_of(node) / leader.shape()[axis] % 2 == 0;
        return starts_even ? std::optional(on_axis(node, axis, {0})) : std::nullopt;
    }
    if (!mixed.contains(axis)) {
        return division;
    }
    if (node.as<op::Gather>() != nullptr) {
        division.inputs[0] = no_axis;
        return division;
    }
    if (node.as<op::ScatterAdd>() != nullptr) {
        return summed({axis, division.inputs[op::ScatterAdd::index], no_axis});
    }
    if (!is_any_of<op::Reduce, op::Evaluate>(node.op)) {
        return std::nullopt;
    }
    for (Index i = 0; i < division.outputs.size(); ++i) {
        division.outputs[i] = combination_of(node, i) == Formula::ReductionKind::none ? axis : no_axis;
    }
    return division;
}

}  // namespace

std::optional<Division> division_of(const Node& node) {
    using Found = std::optional<Division>;
    return std::visit(
        Overloaded{[&](const op::Matmul& how) -> Found { return divide_product(node, how); },
                   [&](const op::Convolve& how) -> Found {
                       return how.pass == ConvPass::filter
                                  ? summed({0, 0})
                                  : on_axis(node, 0, {op::Convolve::weight, op::Convolve::bias});
                   },
                   [&](const op::WeightProduct&) -> Found { return on_axis(node, 0, {op::WeightProduct::bias}); },
                   [&](const op::Fourier&) -> Found { return on_axis(node, 0, {op::Fourier::window}); },
                   [&](const op::Recur&) -> Found {
                       return on_axis(node, 0, {op::Recur::weight, op::Recur::bias});
                   },
                   [&](const op::RecurGradient&) -> Found { return on_axis(node, 0, {op::RecurGradient::weight}); },
                   [&](const op::Attend& how) -> Found { return divide_attention(node, how); },
                   [&](const op::AttendGradient& how) -> Found { return divide_attention(node, how.forward); },
                   [&](const op::Evaluate& how) -> Found {
                       return divide_like(node, how.axes.empty() ? node.outputs[0] : node.inputs[0]);
                   },
                   [&](const auto&) -> Found {
                       if (is_any_of<op::Pool, op::PoolGradient>(node.op)) {
                           return on_axis(node, 0);
                       }
                       if (is_any_of<op::Copy, op::Unary, op::Binary, op::Bitwise, op::Compare, op::Select, op::Gather,
                                     op::Random>(node.op)) {
                           return divide_like(node, node.outputs[0]);
                       }
                       if (is_any_of<op::Reduce, op::Cumsum, op::Cumprod, op::ArgExtreme, op::Argsort, op::Softmax,
                                     op::CrossEntropy, op::ScatterAdd, op::Scatter, op::Require>(node.op)) {
                           return divide_like(node, node.inputs[0]);
                       }
                       return std::nullopt;
                   }},
        node.op);
}

bool lies_in_shares(const Tensor& x, Index axis, Index buffer_bytes) {
    if (axis == no_axis) {
        return false;
    }
    const Index step = x.strides()[axis] * static_cast<Index>(element_bytes(x.dtype()));
    return step * x.shape()[axis] == buffer_bytes && byte_range(x).end - (x.shape()[axis] - 1) * step <= step;
}

/// Many threads do badly on a single op, so there it is worth leaving some idle.
bool is_balanced(Index samples, int parts) { return 10 * samples >= (parts == 2 ? 8 : 6) * round_up(samples, parts); }

Index work_of(const Node& node) {
    Index elements = 0;
    for_each_divided(node, nullptr, [&](const Tensor& x, Index /*axis*/, bool /*written*/) { elements += x.size(); });
    return static_cast<Index>(node.call().flops() / 128) + elements / 8;
}

Formula::ReductionKind combination_of(const Node& node, std::size_t output) {
    using enum Formula::ReductionKind;
    if (const auto* how = node.as<op::Evaluate>()) {
        return builtin_formula(how->formula, how->relu).results()[output].reduction_kind;
    }
    const auto* reduce = node.as<op::Reduce>();
    return reduce == nullptr || reduce->kind == ReduceOp::sum ? sum : reduce->kind == ReduceOp::max ? max : min;
}

Op op_for_part(const Node& node, Index before, Index all) {
    Op own = node.op;
    RandomDraw* draw =
        std::visit(Overloaded{[](op::Random& how) { return &how.draw; }, [](op::Attend& how) { return &how.draw; },
                              [](op::AttendGradient& how) { return &how.forward.draw; },
                              [](auto&) -> RandomDraw* { return nullptr; }},
                   own);
    if (draw != nullptr) {
        draw->first_block += draws_of(node) / all * before / 2;
    }
    return own;
}

}  // namespace fluxnn::detail
