// The rewrites that know what a backward pass looks like.
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/update_op.hpp>

namespace fluxnn::detail {
namespace {

bool fills_with_zero(const Graph& graph, const Node& node) {
    return node.as<op::Copy>() && graph.buffer(node.inputs[0]).role == Role::numbers &&
           node.inputs[0].data().offset == zero_number && graph.covers_its_buffer(node.outputs[0]);
}

/// Whether the node adds fewer rows than the table has to a table of zeros that nothing else writes.
bool scatters_few_rows(const Graph& graph, const Matcher& match, const Node& node) {
    const auto* scatter = node.as<op::ScatterAdd>();
    if (scatter == nullptr || scatter->axis != 0) {
        return false;
    }
    const Tensor& table = node.outputs[0];
    const std::vector<std::int32_t>& writers = match.uses(table).writers;
    return table.rank() == 2 && is_dense(table) && graph.covers_its_buffer(table) &&
           graph.buffer(table).role == Role::inner && node.inputs[0].shape()[0] < table.shape()[0] &&
           node.inputs[1].shape() == Shape{node.inputs[0].shape()[0], 1} && writers.size() == 2 &&
           fills_with_zero(graph, graph.nodes[writers[0]]);
}

/// Only the tuned kernel reads rows, and that takes parameters of one precision.
bool has_one_precision(const Node& update, DType dtype) {
    for (std::size_t i = 0; i < update.outputs.size(); i += outputs_per_update_item) {
        if (!update.outputs[i].is_none() && update.outputs[i].dtype() != dtype) {
            return false;
        }
    }
    return true;
}

bool can_read_rows(const Node& node, const Tensor& table) {
    const auto is_whole = [&](const Tensor& x) {
        return x.is_none() || buffer_of(x) != buffer_of(table) || is_same_view(x, table);
    };
    const auto* update = node.as<op::Update>();
    return std::ranges::all_of(node.inputs, is_whole) &&
           (node.as<op::CheckFinite>() ||
            (update != nullptr && !clips_norm(update->rule) && has_one_precision(node, table.dtype())));
}

bool is_relu_gradient(const Node& node) {
    const auto* formula = node.as<op::Evaluate>();
    return node.op == Op(op::Binary{BinaryOp::relu_gradient}) ||
           (formula != nullptr && formula->formula == BuiltinFormula::relu_gradient_and_sum);
}

}  // namespace

/// A sparse update: update(scatter_add(zeros, rows, dy)) becomes update(sums of dy, the distinct rows).
void update_touched_rows(Graph& graph) {
    const Matcher match(graph);
    for (Node& node : graph.nodes) {
        if (!scatters_few_rows(graph, match, node)) {
            continue;
        }
        const Tensor table = node.outputs[0];
        const std::vector<std::int32_t>& readers = match.uses(table).readers;
        const std::span others = std::span(readers).subspan(1);
        if (&graph.nodes[readers[0]] != &node ||
            !std::ranges::all_of(others, [&](std::int32_t i) { return can_read_rows(graph.nodes[i], table); })) {
            continue;
        }
        const Tensor sums = graph.add_value(node.inputs[0].shape(), table.dtype());
        const Tensor rows = graph.add_value({sums.shape()[0] + 1}, DType::int64);
        node = {"sum of touched rows",
                op::SumRows{table.shape()[0]},
                {sums, rows},
                {node.inputs[0], node.inputs[1]},
                node.phase};
        for (const std::int32_t i : others) {
            Node& reader = graph.nodes[i];
            for (std::size_t input = 0; input < reader.inputs.size(); ++input) {
                if (is_same_view(reader.inputs[input], table)) {
                    reader.inputs[input] = sums;
                    if (reader.as<op::Update>()) {
                        reader.inputs[input + inputs_per_update_item - 1] = rows;
                    }
                }
            }
        }
    }
}

/// With z = relu(...) and y = maxpool(z), relu_gradient(maxpool_gradient(dy), z) becomes maxpool_gradient(dy, y).
void fold_relu_into_pool_gradient(Graph& graph) {
    const Matcher match(graph);
    for (Node& node : graph.nodes) {
        Node* gradient = match.made_by<op::PoolGradient>(node.call().inputs[0]);
        if (gradient == nullptr || node.inputs.size() != 2 || !is_relu_gradient(node)) {
            continue;
        }
        const Tensor& argmax = gradient->inputs[1];
        const Node* pool = match.made_by<op::Pool>(argmax);
        if (pool == nullptr || !is_same_view(pool->call().outputs[1], argmax)) {
            continue;
        }
        const Tensor before = node.inputs[0];
        const Tensor& z = node.inputs[1];
        const Tensor dz = node.outputs[0];
        const auto is_value = [&](const Tensor& x) { return graph.buffer(x).is_value; };
        const bool pools_the_relu = is_same_view(pool->inputs[0], z) && is_value(z) && is_value(pool->outputs[0]);
        const bool can_write_dz = is_value(dz) && dz.shape() == before.shape() && dz.strides() == before.strides();
        if (!pools_the_relu || !can_write_dz || !match.is_read_once(before)) {
            continue;
        }
        gradient->name = "maxpool and relu";
        gradient->inputs = {gradient->inputs[0], gradient->inputs[1], pool->outputs[0]};
        gradient->outputs = {dz};
        if (node.outputs.size() == 2) {
            const op::Reduce sum{ReduceOp::sum, node.as<op::Evaluate>()->axes};
            node = {"bias", sum, {node.outputs[1]}, {dz}, node.phase};
        } else {
            node = {node.name, op::Copy{}, {before}, {dz}, node.phase};  // which nothing reads
        }
    }
}

/// check(dw) becomes check(max(abs(dw))), whose formula follows the kernel that makes dw.
void check_gradients_where_made(Graph& graph) {
    constexpr Index least_size = 4 * max_span;  // anything smaller is still in cache at the check
    const Matcher match(graph);
    std::vector<std::pair<std::size_t, Node>> tests;
    for (Node& node : graph.nodes) {
        for (Tensor& gradient : node.as<op::CheckFinite>() ? std::span(node.inputs) : std::span<Tensor>()) {
            if (gradient.size() >= least_size && graph.buffer(gradient).is_value) {
                const std::int32_t maker = match.uses(gradient).writers.front();
                const Tensor flat = strided_view(gradient, {gradient.size()}, {1});
                gradient = graph.add_value({}, gradient.dtype());
                const op::Evaluate test{BuiltinFormula::largest_magnitude, AxisSet::of({0})};
                tests.emplace_back(maker + 1, Node{"check", test, {gradient}, {flat}, Phase::backward});
            }
        }
    }
    insert_nodes(graph.nodes, std::move(tests));
}

}  // namespace fluxnn::detail
