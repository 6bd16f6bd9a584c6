// Other inputs than the file's: values in the middle of its graph, and constants.
#include <set>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// For a value that the file does not declare. The nodes before it need not be supported, so it may be a guess.
DType inferred_type(Graph graph, Slot slot) {
    graph.main.outputs = {slot};
    arrange(graph);
    infer_types(graph);
    const ElementType type = graph.variables[slot].type;
    return type != ElementType::unknown ? refusing(graph, "an input", [&] { return widened(type); }) : DType::float32;
}

void drop_inputs(Graph& graph, const std::function<bool(Slot, const OnnxPort&)>& drops) {
    for (Index i = std::ssize(graph.inputs) - 1; i >= 0; --i) {
        if (drops(graph.main.inputs[i], graph.inputs[i])) {
            graph.main.inputs.erase(graph.main.inputs.begin() + i);
            graph.inputs.erase(graph.inputs.begin() + i);
        }
    }
}

void cut_before(Graph& graph, const Words& names) {
    std::vector<Slot> slots;
    std::vector<OnnxPort> ports;
    for (const std::string& name : names) {
        auto [slot, port] = named_value(graph, name);
        if (std::ranges::count(slots, slot) > 0) {
            throw ArgumentError("import_onnx", text(".inputs has ", quote(name), " twice"));
        }
        port.dtype = port.dtype ? port.dtype : inferred_type(graph, slot);
        slots.push_back(slot);
        ports.push_back(std::move(port));
    }
    const auto is_cut = [&](Slot slot) { return std::ranges::count(slots, slot) > 0; };
    for (const Slot slot : slots) {
        Variable& variable = graph.variables[slot];
        variable = {variable.name, variable.type};
    }
    for (Node& node : graph.main.nodes) {
        std::ranges::replace_if(node.outputs, is_cut, absent);
    }
    drop_inputs(graph, [&](Slot input, const OnnxPort& /*port*/) { return is_cut(input); });
    graph.main.inputs.insert(graph.main.inputs.begin(), slots.begin(), slots.end());
    graph.inputs.insert(graph.inputs.begin(), ports.begin(), ports.end());
}

Slot fix(Graph& graph, const std::string& name, const OnnxValue& given) {
    const auto found = std::ranges::find(graph.inputs, name, &OnnxPort::name);
    if (found == graph.inputs.end()) {
        throw ArgumentError("import_onnx", text(graph.source, " has no input named ", quote(name), " to fix"));
    }
    const OnnxPort& port = *found;
    Tensor value = given.tensor.is_none() ? Tensor() : deepcopy(cpu(ignore_derivatives(given.tensor)));
    bool is_held = true;
    try {
        value = !value.is_none()
                    ? value
                    : full(Ints::filled(port.shape ? port.shape->size() : 0, 1), given.number, {.dtype = port.dtype});
    } catch (const ArgumentError&) {
        is_held = false;
    }
    const auto fits = [](Index declared, Index length) { return declared < 0 || declared == length; };
    if (!is_held || value.dtype() != port.dtype ||
        (port.shape && !std::ranges::equal(*port.shape, value.shape(), fits))) {
        throw ArgumentError("import_onnx", text("the value in .fixed does not fit ", port));
    }
    const Slot slot = graph.main.inputs[found - graph.inputs.begin()];
    graph.variables[slot].read = [value] { return value; };
    graph.variables[slot].declared_learned = false;
    drop_inputs(graph, [&](Slot input, const OnnxPort& /*port*/) { return input == slot; });
    return slot;
}

/// `before` has the nodes that the condition is made by.
bool holds(Graph graph, std::vector<Node> before, Slot condition) {
    graph.main = {.name = "", .inputs = {}, .outputs = {condition}, .nodes = std::move(before)};
    graph.inputs.clear();
    graph.outputs = {{"condition"}};
    const OnnxModel model = finished(graph, {});
    return refusing(graph, "the condition of an If", [&] { return model.apply({})[0].item<Index>() != 0; });
}

void fold_branches(Graph& graph, std::set<Slot> from_fixed) {
    std::vector<Node> settled;  // those that read only constants
    std::set<Slot> made;
    const auto is_settled = [&](Slot slot) {
        return slot == absent || graph.variables[slot].read || made.contains(slot);
    };
    std::vector<Node> left = std::exchange(graph.main.nodes, {});
    std::vector<Node> kept;
    for (std::ranges::reverse(left); !left.empty();) {
        Node node = std::move(left.back());
        left.pop_back();
        const bool reads_constants = std::ranges::all_of(node.inputs, is_settled);
        const bool reads_fixed = std::ranges::any_of(node.inputs, [&](Slot slot) { return from_fixed.contains(slot); });
        if (node.type == "If" && reads_constants && reads_fixed && node.blocks.size() == 2) {
            Block& branch = node.blocks[holds(graph, settled, node.inputs[0]) ? 1 : 0];
            for_each_pair(branch.outputs, 0, node.outputs, 0, [&](Slot from, Slot to) {
                to == absent ? void() : left.push_back({"Identity", node.name, node.opset, {from}, {to}});
            });
            std::move(branch.nodes.rbegin(), branch.nodes.rend(), std::back_inserter(left));
            continue;
        }
        if (reads_constants && node.blocks.empty() && !node.type.starts_with("Random")) {
            made.insert(node.outputs.begin(), node.outputs.end());
            std::ranges::copy_if(node.outputs, std::inserter(from_fixed, from_fixed.end()),
                                 [&](Slot slot) { return reads_fixed && slot != absent; });
            settled.push_back(node);
        }
        kept.push_back(std::move(node));
    }
    graph.main.nodes = std::move(kept);
}

}  // namespace

void choose_inputs(Graph& graph, const OnnxImportOptions& options) {
    cut_before(graph, options.inputs);
    graph.named.clear();
    std::set<Slot> fixed;
    for (const auto& [name, value] : options.fixed) {
        fixed.insert(fix(graph, name, value));
    }
    arrange(graph);
    if (!fixed.empty()) {
        fold_branches(graph, fixed);
        arrange(graph);
    }
    drop_inputs(graph, [&](Slot input, const OnnxPort& port) {
        return input == absent && !options.inputs.empty() && std::ranges::count(options.inputs, port.name) == 0;
    });
}

}  // namespace fluxnn::detail::onnx_import
