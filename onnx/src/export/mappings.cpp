// Writes a graph node by node, and a loop as a Scan of its body.
#include "mappings.hpp"

#include <fluxnn/convert.hpp>

namespace fluxnn::detail::onnx_export {
namespace {

template <class Kind>
concept Translatable = requires(const Kind& how, const Site& at) { translate(how, at); };

/// One whose shape varies only repeats itself.
Name write_constant(Writer& writer, const Graph& graph, const Tensor& x) {
    Tensor values = graph.buffer(x).source;
    if (values.is_none() || values.device() == Device::shape_only()) {
        refuse(values.is_none() ? "a second result of an op" : "a tensor that no op has made", " has no ONNX mapping");
    }
    const Lengths shape = writer.dynamic.shape(x);
    if (std::ranges::none_of(shape, &Length::varies)) {
        return writer.constant(cpu(values));
    }
    for (Index axis = 0; axis < x.rank(); ++axis) {
        values = shape[axis].varies() ? sliced_view(values, axis, 0, 1) : values;
    }
    return writer.add("Expand", {writer.constant(cpu(values)), writer.lengths(shape)});
}

/// Writes a loop's body on these operands, and returns its outputs.
std::vector<Name> write_body(Writer& writer, const Graph& body, const std::vector<Name>& operands) {
    std::vector<Name> names(body.buffers.size());
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
        if (!body.inputs[i].is_none()) {
            names[buffer_of(body.inputs[i])] = operands[i];
        }
    }
    return write_graph(writer, body, std::move(names));
}

/// Runtimes have no Where for bool.
Name either_of(Writer& writer, const Name& condition, const Name& a, const Name& b, DType dtype) {
    const auto wide = [&](const Name& x) { return element_bytes(dtype) > 1 ? x : writer.cast(x, DType::int64); };
    const Name y = writer.add("Where", {condition, wide(a), wide(b)});
    return element_bytes(dtype) > 1 ? y : writer.cast(y, dtype);
}

}  // namespace

bool needs_opset_18(const Graph& graph) {
    return std::ranges::any_of(graph.nodes, [](const Node& node) {
        const auto* scatter = node.as<op::Scatter>();
        const auto* loop = node.as<op::Loop>();
        return loop != nullptr
                   ? needs_opset_18(*loop->body) || (loop->first && needs_opset_18(*loop->first))
                   : node.as<op::Bitwise>() || (scatter != nullptr && scatter->combine != BinaryOp::multiply);
    });
}

std::vector<Name> write_graph(Writer& writer, const Graph& graph, std::vector<Name> names) {
    const Matcher match(const_cast<Graph&>(graph));  // nothing is changed through it
    const auto name_of = [&](const Tensor& x) {
        if (!x.is_none() && names[buffer_of(x)].empty()) {
            names[buffer_of(x)] = write_constant(writer, graph, x);
        }
        return x.is_none() ? Name() : names[buffer_of(x)];
    };
    for (const Node& node : graph.nodes) {
        writer.current = &node;
        const Tensor& y = node.call().result();
        Site at{writer, match, node, names, y.dtype(), writer.dynamic.shape(y), {}};
        std::ranges::transform(node.inputs, std::back_inserter(at.in), name_of);
        at.define(y, std::visit(
                         [&]<class Kind>(const Kind& how) -> Name {
                             if constexpr (Translatable<Kind>) {
                                 const Name fused = usual_form(at);
                                 return fused.empty() ? translate(how, at) : fused;
                             } else {
                                 refuse(node.name, " has no ONNX mapping");
                             }
                         },
                         node.op));
    }
    std::vector<Name> outputs;
    std::ranges::transform(graph.outputs, std::back_inserter(outputs), name_of);
    return outputs;
}

void Site::define(const Tensor& y, const Name& name) const {
    if (!y.is_none()) {
        graph.offer_lengths(names[buffer_of(y)] = name, graph.dynamic.shape(y));
    }
}

/// A first turn that differs runs before the Scan, whose own first turn then gives way to it. So the Scan is never
/// empty.
Name translate(const op::Loop& loop, const Site& at) {
    Writer& writer = at.graph;
    const Graph& body = *loop.body;
    const std::size_t moving = loop.states + loop.sequences;
    std::vector<Name> operands = at.in;
    std::vector<Name> firsts;
    if (loop.first) {
        for (std::size_t i = loop.states; i < moving; ++i) {
            operands[i] = writer.add("Gather", {at.in[i], writer.scalar(0)});
        }
        firsts = write_body(writer, *loop.first, operands);
    }
    std::vector<Name> scanned;
    const bool counts_turns = loop.first || loop.sequences == 0;
    const Name turns = writer.add("Range", {writer.scalar(0), writer.scalar(at.length()), writer.scalar(1)});
    const auto write_turn = [&] {
        for (std::size_t i = 0; i < moving; ++i) {
            if (const Tensor& x = body.inputs[i]; !x.is_none()) {
                scanned.push_back(loop.first && i < loop.states ? firsts[i] : at.in[i]);
                writer.add_input(operands[i] = writer.fresh_name("turn"), x.dtype(), writer.dynamic.shape(x));
            }
        }
        const Name counter = counts_turns ? writer.fresh_name("turn") : "";
        if (counts_turns) {
            scanned.push_back(turns);
            writer.add_input(counter, DType::int64, {});
        }
        const std::vector<Name> results = write_body(writer, body, operands);
        const Name is_first = loop.first ? writer.add("Equal", {counter, writer.scalar(0, DType::int64)}) : "";
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (const Tensor& y = body.outputs[i]; !y.is_none()) {
                const Name own = loop.first ? either_of(writer, is_first, firsts[i], results[i], y.dtype())
                                            : writer.add("Identity", {results[i]});
                writer.add_output(own, y);
            }
        }
    };
    const proto::GraphProto turn = writer.subgraph(write_turn);
    const auto sequences = static_cast<Index>(loop.sequences + (counts_turns ? 1 : 0));
    const std::vector<Name> results = writer.add("Scan", scanned, {{"body", turn}, {"num_scan_inputs", sequences}},
                                                 std::vector<Name>(turn.output_size()));
    auto result = results.begin();
    for_each_present(at.node.outputs, [&](const Tensor& y) { at.define(y, *result++); });
    return at.name_of(at.node.call().result());
}

}  // namespace fluxnn::detail::onnx_export
