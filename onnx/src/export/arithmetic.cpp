// Element-wise ops, products, reductions and normalisation.
#include <numbers>

#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

/// Runtimes have few kernels for uint8 and bool, so those go through int64.
template <class Write>
Name widened(const Site& at, const Write& write) {
    if (element_bytes(at.dtype_of(at.in.size() - 1)) > 1) {
        return write(at);
    }
    Site wide = at;
    for (std::size_t i = at.node.as<op::Select>() != nullptr ? 1 : 0; i < at.in.size(); ++i) {
        wide.in[i] = at.graph.cast(at.in[i], DType::int64);
    }
    return at.graph.cast(write(wide), at.dtype);
}

Name elementwise(const Site& site, const char* type) {
    return widened(site, [type](const Site& at) { return at.graph.add(type, at.in); });
}

Name not_equal(const Site& at) { return at.graph.add("Not", {at.graph.add("Equal", at.in)}); }

Name one(const Site& at) { return at.graph.scalar(1, at.dtype); }

Name choose(const Site& at, const Name& condition, const Name& if_so, const Name& otherwise) {
    return at.graph.add("Where", {condition, if_so, otherwise});
}

Name binary(const Site& at, const char* type, const Name& a, const Name& b) { return at.graph.add(type, {a, b}); }

// ONNX Runtime 1.24 misjudges int64 values beyond 32 bits in Max, Min, Clip, Sign, ReduceMax and ReduceMin. Its plain
// comparisons, ArgMax and ArgMin are right.

Name either(const Site& site, const char* type, const char* comparison) {
    return widened(site, [=](const Site& at) {
        return is_floating(at.dtype) ? at.graph.add(type, at.in)
                                     : choose(at, at.graph.add(comparison, at.in), at.in[0], at.in[1]);
    });
}

/// ONNX Runtime 1.24 takes the fmod of integers in float64, which rounds beyond 2^53.
Name left_over(const Site& at) {
    return is_floating(at.dtype) ? at.graph.add("Mod", at.in, {{"fmod", 1}})
                                 : binary(at, "Sub", at.in[0], binary(at, "Mul", at.graph.add("Div", at.in), at.in[1]));
}

Name rectify(const Site& at) {
    if (is_floating(at.dtype)) {
        return at.graph.add("Relu", at.in);
    }
    const Name zero = at.graph.scalar(0, DType::int64);
    return choose(at, binary(at, "Less", at.in[0], zero), zero, at.in[0]);
}

Name sign_of(const Site& at) {
    if (is_floating(at.dtype)) {
        return at.graph.add("Sign", at.in);
    }
    const Name zero = at.graph.scalar(0, DType::int64);
    const Name above = at.graph.cast(binary(at, "Greater", at.in[0], zero), DType::int64);
    return binary(at, "Sub", above, at.graph.cast(binary(at, "Less", at.in[0], zero), DType::int64));
}

// The next three keep their relative accuracy near 0, which the plain formulas and the runtimes' Sigmoid lose. A
// branch that is not taken gets harmless operands, so that the file has finite gradients when it is imported.

/// Kahan's form: log(u) x / (u - 1) makes up for the rounding of u = 1 + x.
Name log_of_1_plus(const Site& at) {
    const Name& x = at.in[0];
    const Name unit = one(at);
    const Name u = binary(at, "Add", x, unit);
    const Name kept = binary(at, "Sub", u, unit);
    const Name is_plain = binary(at, "Or", binary(at, "Equal", kept, x), binary(at, "Equal", u, unit));
    const Name above = choose(at, is_plain, unit, x);
    const Name factor = binary(at, "Div", above, choose(at, is_plain, unit, kept));
    const Name y = binary(at, "Mul", at.graph.add("Log", {u}), factor);
    return choose(at, binary(at, "Equal", u, unit), x, y);
}

/// Likewise (u - 1) x / log(u) for u = exp(x), while x is small.
Name exp_minus_1(const Site& at) {
    const Name& x = at.in[0];
    const Name unit = one(at);
    const Name u = at.graph.add("Exp", at.in);
    const Name is_small = binary(at, "Less", at.graph.add("Abs", at.in), unit);
    const Name needs_it = binary(at, "Xor", is_small, binary(at, "Equal", u, unit));
    const Name logarithm = at.graph.add("Log", {choose(at, needs_it, u, unit)});
    const Name above = choose(at, needs_it, x, unit);
    const Name factor = binary(at, "Div", above, choose(at, needs_it, logarithm, unit));
    const Name y = binary(at, "Mul", binary(at, "Sub", u, unit), factor);
    return choose(at, binary(at, "Equal", u, unit), x, y);
}

Name logistic(const Site& at) {
    const Name odds_against = at.graph.add("Exp", {at.graph.add("Neg", at.in)});
    return at.graph.add("Reciprocal", {binary(at, "Add", odds_against, one(at))});
}

/// ONNX has only Erf, whose complement has no digits left in the tail. Laplace's continued fraction takes over there.
Name error_complement(const Site& at) {
    const Name start = at.number(1.5);
    const Name in_tail = binary(at, "Greater", at.in[0], start);
    const Name x = choose(at, in_tail, at.in[0], start);
    Name fraction = x;
    for (int depth = 20; depth > 0; --depth) {
        fraction = binary(at, "Add", x, binary(at, "Div", at.number(depth / 2.0), fraction));
    }
    const Name bell = at.graph.add("Exp", {at.graph.add("Neg", {binary(at, "Mul", x, x)})});
    const Name tail = binary(at, "Div", binary(at, "Mul", bell, at.number(std::numbers::inv_sqrtpi)), fraction);
    return choose(at, in_tail, tail, binary(at, "Sub", one(at), at.graph.add("Erf", at.in)));
}

/// ONNX has only Atan. Two zeros or two infinities have no ratio, so their sign, 0 or 1, stands in.
Name angle_of(const Site& at) {
    Writer& graph = at.graph;
    const auto side = [&](const Name& x) {  // the reciprocal tells -0 from 0
        return graph.add("Sign", {binary(at, "Add", x, graph.add("Reciprocal", {x}))});
    };
    const Name height = graph.add("Abs", {at.in[0]});
    const Name width = graph.add("Abs", {at.in[1]});
    const Name ratio =
        choose(at, binary(at, "Equal", height, width), graph.add("Sign", {height}), binary(at, "Div", height, width));
    const Name acute = graph.add("Atan", {ratio});
    const Name is_left = binary(at, "Less", side(at.in[1]), at.number(0));
    const Name upper = choose(at, is_left, binary(at, "Sub", at.number(std::numbers::pi), acute), acute);
    return binary(at, "Mul", side(at.in[0]), upper);
}

/// BitShift takes only unsigned numbers, and leaves a count of 64 or more open.
Name shifted(const Site& at, bool to_left) {
    Writer& graph = at.graph;
    const Name& x = at.in[0];
    const Name zero = at.number(0);
    const Name count = binary(at, "BitwiseAnd", at.in[1], at.number(63));
    const auto as_unsigned = [&](const Name& y) {
        return graph.add("Cast", {y}, {{"to", Index{proto::TensorProto::UINT64}}});
    };
    const auto moved = [&](const Name& y, const Name& by, const char* direction) {
        const Attributes attributes{{"direction", direction}};
        return graph.cast(graph.add("BitShift", {as_unsigned(y), as_unsigned(by)}, attributes), DType::int64);
    };
    const Name is_in_range = binary(at, "Equal", count, at.in[1]);
    if (to_left) {
        // Two products that wrap, since a uint64 of 2^63 or more could not be imported again.
        const Name even = moved(at.number(1), binary(at, "BitwiseAnd", count, at.number(62)), "LEFT");
        const Name odd = binary(at, "Add", binary(at, "BitwiseAnd", count, at.number(1)), at.number(1));
        return choose(at, is_in_range, binary(at, "Mul", binary(at, "Mul", x, even), odd), zero);
    }
    const Name fill = choose(at, binary(at, "Less", x, zero), at.number(-1), zero);
    const Name y = binary(at, "BitwiseXor", moved(binary(at, "BitwiseXor", x, fill), count, "RIGHT"), fill);
    return choose(at, is_in_range, y, fill);
}

Attribute keepdims(const Site& at) { return {"keepdims", at.shape.size() == at.shape_of(0).size() ? 1 : 0}; }

Name extreme(const Site& at, const Integers& axes, bool largest) {
    Writer& graph = at.graph;
    if (at.dtype != DType::int64) {
        return graph.add(largest ? "ReduceMax" : "ReduceMin", at.in, {{"axes", axes}, keepdims(at)});
    }
    Name y = at.in[0];
    for (const Index axis : axes) {
        const Attributes along{{"axis", axis}};
        const Name place = graph.add(largest ? "ArgMax" : "ArgMin", {y}, along);
        y = graph.add("GatherElements", {y, place}, along);
    }
    return graph.reshape(y, at.shape);
}

}  // namespace

Name activated(const Site& at, bool relu, const Name& x) { return relu ? at.graph.add("Relu", {x}) : x; }

/// ONNX's Cast wraps around or leaves the result open, where ours saturates and takes NaN as 0.
Name translate(const op::Copy& /*how*/, const Site& at) {
    Writer& graph = at.graph;
    const DType from = at.dtype_of(0);
    const DType to = at.dtype;
    Name x = at.in[0];
    if (is_floating(from) && (to == DType::uint8 || to == DType::int64)) {
        const Name is_nan = graph.add("IsNaN", at.in);
        x = choose(at, is_nan, graph.scalar(0, from), x);
    }
    if (to == DType::uint8 && element_bytes(from) > 1) {
        const Name least = graph.scalar(0, from);
        const Name most = graph.scalar(255, from);
        x = choose(at, binary(at, "Less", x, least), least, x);
        x = choose(at, binary(at, "Greater", x, most), most, x);
    }
    return graph.cast(x, to);
}

Name translate(const op::Unary& how, const Site& at) {
    switch (how.kind) {
        case UnaryOp::negate: return elementwise(at, "Neg");
        case UnaryOp::abs: return elementwise(at, "Abs");
        case UnaryOp::sign: return widened(at, sign_of);
        case UnaryOp::relu: return widened(at, rectify);
        case UnaryOp::expm1: return exp_minus_1(at);
        case UnaryOp::log1p: return log_of_1_plus(at);
        case UnaryOp::erfc: return error_complement(at);
        case UnaryOp::sigmoid: return logistic(at);
        case UnaryOp::sqrt: return at.graph.add("Sqrt", at.in);
        case UnaryOp::exp: return at.graph.add("Exp", at.in);
        case UnaryOp::log: return at.graph.add("Log", at.in);
        case UnaryOp::sin: return at.graph.add("Sin", at.in);
        case UnaryOp::cos: return at.graph.add("Cos", at.in);
        case UnaryOp::tan: return at.graph.add("Tan", at.in);
        case UnaryOp::atan: return at.graph.add("Atan", at.in);
        case UnaryOp::erf: return at.graph.add("Erf", at.in);
        case UnaryOp::tanh: return at.graph.add("Tanh", at.in);
        case UnaryOp::floor: return at.graph.add("Floor", at.in);
        case UnaryOp::ceil: return at.graph.add("Ceil", at.in);
        case UnaryOp::round: return at.graph.add("Round", at.in);
        default: refuse(at.node.name, " has no ONNX mapping");
    }
}

Name translate(const op::Binary& how, const Site& at) {
    const bool on_masks = at.dtype == DType::boolean;
    switch (how.kind) {
        case BinaryOp::add: return elementwise(at, "Add");
        case BinaryOp::subtract: return elementwise(at, "Sub");
        case BinaryOp::multiply: return elementwise(at, "Mul");
        case BinaryOp::maximum: return on_masks ? at.graph.add("Or", at.in) : either(at, "Max", "Greater");
        case BinaryOp::minimum: return on_masks ? at.graph.add("And", at.in) : either(at, "Min", "Less");
        case BinaryOp::divide: return at.graph.add("Div", at.in);
        case BinaryOp::fmod: return widened(at, left_over);
        case BinaryOp::atan2: return angle_of(at);
        case BinaryOp::power: return at.graph.add("Pow", at.in);
        default: refuse(at.node.name, " has no ONNX mapping");
    }
}

Name translate(const op::Bitwise& how, const Site& at) {
    switch (how.kind) {
        case BitwiseOp::bit_and: return at.graph.add("BitwiseAnd", at.in);
        case BitwiseOp::bit_or: return at.graph.add("BitwiseOr", at.in);
        case BitwiseOp::bit_xor: return at.graph.add("BitwiseXor", at.in);
        default: return shifted(at, how.kind == BitwiseOp::shift_left);
    }
}

Name translate(const op::Compare& how, const Site& at) {
    return how.kind == CompareOp::not_equal ? widened(at, not_equal)
           : how.kind == CompareOp::equal   ? elementwise(at, "Equal")
                                            : elementwise(at, how.kind == CompareOp::less ? "Less" : "LessOrEqual");
}

Name translate(const op::Select& /*how*/, const Site& at) { return elementwise(at, "Where"); }

Name translate(const op::Reduce& how, const Site& at) {
    const Integers axes = listed(how.axes.list());
    return widened(at, [&](const Site& wide) {
        if (axes.empty()) {  // to ONNX, that means all of them
            return wide.in[0];
        }
        return how.kind == ReduceOp::sum
                   ? at.graph.add("ReduceSum", {wide.in[0], at.graph.integers(axes)}, {keepdims(at)})
                   : extreme(wide, axes, how.kind == ReduceOp::max);
    });
}

Name translate(const op::Cumsum& how, const Site& at) {
    return widened(at, [&](const Site& wide) {
        return at.graph.add("CumSum", {wide.in[0], at.graph.scalar(how.axis, DType::int64)});
    });
}

Name translate(const op::ArgExtreme& how, const Site& at) {
    return widened(at, [&](const Site& wide) {
        return at.graph.add(how.largest ? "ArgMax" : "ArgMin", wide.in, {{"axis", how.axis}, keepdims(at)});
    });
}

Name translate(const op::Argsort& how, const Site& at) {
    return widened(at, [&](const Site& wide) {
        const Name count = at.graph.lengths({at.shape[how.axis]});
        const Attributes attributes{{"axis", how.axis}, {"largest", how.descending ? 1 : 0}};
        return at.graph.add("TopK", {wide.in[0], count}, attributes, std::vector<Name>(2))[1];
    });
}

Name translate(const op::Scatter& how, const Site& at) {
    Writer& graph = at.graph;
    const DType dtype = at.dtype;
    const auto wide = [&](const Name& x) { return element_bytes(dtype) > 1 ? x : graph.cast(x, DType::int64); };
    const Name start = graph.add("Expand", {wide(at.number(how.start.value)), graph.lengths(at.shape)});
    const Name index = graph.add("Expand", {at.in[1], graph.lengths(at.shape_of(0))});
    const char* reduction = how.combine == BinaryOp::multiply  ? "mul"
                            : how.combine == BinaryOp::maximum ? "max"
                                                               : "min";
    const Name y =
        graph.add("ScatterElements", {start, index, wide(at.in[0])}, {{"axis", how.axis}, {"reduction", reduction}});
    return element_bytes(dtype) > 1 ? y : graph.cast(y, dtype);
}

/// ONNX gives NaN for a line of nothing but -inf, as a mask may leave, where ours gives probabilities of 0.
Name translate(const op::Softmax& how, const Site& at) {
    Writer& graph = at.graph;
    Name y = graph.add(how.logarithm ? "LogSoftmax" : "Softmax", at.in, {{"axis", how.axis}});
    const Node* product = at.match.made_by<op::Matmul>(at.node.inputs[0]);
    if (at.match.made_by<op::Convolve>(at.node.inputs[0]) ||
        (product != nullptr && product->as<op::Matmul>()->b_is_weight)) {
        return y;
    }
    const Name lowest = at.number(-std::numeric_limits<double>::infinity());
    const Name largest = graph.add("ReduceMax", at.in, {{"axes", Integers{how.axis}}});
    return choose(at, binary(at, "Equal", largest, lowest), how.logarithm ? lowest : at.number(0), y);
}

Name translate(const op::Matmul& how, const Site& at) {
    return how.b_is_weight ? activated(at, how.relu, at.graph.add("Gemm", at.in, {{"transB", 1}}))
                           : at.graph.add("MatMul", at.in);
}

/// The mean and the variance. Every other formula has been expanded.
Name translate(const op::Evaluate& how, const Site& at) {
    Writer& graph = at.graph;
    const Attribute axes{"axes", listed(how.axes.list())};
    const Name mean = graph.add("ReduceMean", {at.in[0]}, {axes});
    const Name centred = graph.add("Sub", {at.in[0], mean});
    at.define(at.node.outputs[1],
              graph.add("ReduceMean", {graph.add("Mul", {centred, centred})}, {axes, keepdims(at)}));
    return graph.add("ReduceMean", {at.in[0]}, {axes, keepdims(at)});
}

}  // namespace fluxnn::detail::onnx_export
