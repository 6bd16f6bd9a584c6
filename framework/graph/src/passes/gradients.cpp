// The rewrites that know what a backward pass looks like.
#include <map>

#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/update_op.hpp>

namespace fluxnn::detail {
namespace {

using Uses = std::vector<Graph::Uses>;

/// The node that makes `x`, if that is a whole value and the node is of this kind.
template <class Kind>
Node* maker_of(Graph& graph, const Uses& uses, const Tensor& x) {
    if (x.is_none() || !graph.buffer(x).is_value) {
        return nullptr;
    }
    Node& node = graph.nodes[uses[buffer_of(x)].writers.front()];
    const bool whole = std::ranges::any_of(node.outputs, [&](const Tensor& y) { return is_same_view(x, y); });
    return whole && node.as<Kind>() != nullptr ? &node : nullptr;
}

bool fills_with_zero(const Graph& graph, const Node& node) {
    return node.as<op::Copy>() && graph.buffer(node.inputs[0]).role == Role::numbers &&
           node.inputs[0].data().offset == zero_number && graph.covers_its_buffer(node.outputs[0]);
}

/// Whether the node adds fewer rows than the table has to a table of zeros that nothing else writes.
bool scatters_few_rows(const Graph& graph, const Uses& uses, const Node& node) {
    const auto* scatter = node.as<op::ScatterAdd>();
    if (scatter == nullptr || scatter->axis != 0 || !scatter->checked) {
        return false;
    }
    const Tensor& table = node.outputs[0];
    const std::vector<std::int32_t>& writers = uses[buffer_of(table)].writers;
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
    const std::optional<FusedFormula> fused = as_fused_formula(node.call());
    if (!fused || fused->formula.terms().size() != 3 || fused->outputs()[0].reduced.length != 0) {
        return false;
    }
    const auto code = static_cast<std::uint8_t>(BinaryOp::relu_gradient);
    const auto results = fused->formula.results();
    return fused->formula.terms()[2] == Formula::Term{Formula::Term::Kind::binary, code, {0, 1}} &&
           (results.size() == 1 || (results.size() == 2 && results[1].reduction_kind == Formula::ReductionKind::sum));
}

}  // namespace

void update_touched_rows(Graph& graph) {
    const Uses uses = graph.uses();
    for (Node& node : graph.nodes) {
        if (!scatters_few_rows(graph, uses, node)) {
            continue;
        }
        const Tensor table = node.outputs[0];
        const std::vector<std::int32_t>& readers = uses[buffer_of(table)].readers;
        const std::span others = std::span(readers).subspan(1);
        if (&graph.nodes[readers[0]] != &node ||
            !std::ranges::all_of(others, [&](std::int32_t i) { return can_read_rows(graph.nodes[i], table); })) {
            continue;
        }
        const Tensor sums = graph.new_value(node.inputs[0].shape(), table.dtype());
        const Tensor rows = graph.new_value({sums.shape()[0] + 1}, DType::int64);
        node = {"sum of touched rows", op::SumRows{}, {sums, rows}, {node.inputs[0], node.inputs[1]}, node.phase};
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

void fold_relu_into_pool_gradient(Graph& graph) {
    const Uses uses = graph.uses();
    for (Node& node : graph.nodes) {
        Node* gradient = node.inputs.size() == 2 ? maker_of<op::PoolGradient>(graph, uses, node.inputs[0]) : nullptr;
        if (gradient == nullptr || !is_relu_gradient(node)) {
            continue;
        }
        const Node* pool = maker_of<op::Pool>(graph, uses, gradient->inputs[1]);
        const Tensor before = node.inputs[0];
        const Tensor dz = node.outputs[0];
        if (pool == nullptr || !is_same_view(pool->outputs.back(), gradient->inputs[1]) || pool->outputs.size() != 2 ||
            !is_same_view(pool->inputs[0], node.inputs[1]) || !graph.buffer(node.inputs[1]).is_value ||
            !graph.buffer(pool->outputs[0]).is_value || !graph.is_inner_value(before) ||
            uses[buffer_of(before)].readers.size() != 1 || !graph.buffer(dz).is_value || dz.shape() != before.shape() ||
            dz.strides() != before.strides()) {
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

void check_gradients_where_made(Graph& graph) {
    constexpr Index least_size = 4 * max_span;  // anything smaller is still in cache at the check
    static const Formula largest_size =
        Formula::of([](Formula& f) { f.result(apply(UnaryOp::abs, f.input()), Formula::ReductionKind::max); });
    const Uses uses = graph.uses();
    std::multimap<std::size_t, Node> tests;  // after which node each goes
    for (Node& node : graph.nodes) {
        for (Tensor& gradient : node.as<op::CheckFinite>() ? std::span(node.inputs) : std::span<Tensor>()) {
            if (gradient.size() >= least_size && graph.buffer(gradient).is_value) {
                const std::int32_t maker = uses[buffer_of(gradient)].writers.front();
                const Tensor flat = strided_view(gradient, {gradient.size()}, {1});
                gradient = graph.new_value({}, gradient.dtype());
                const op::Evaluate test{&largest_size, AxisSet::of({0})};
                tests.emplace(maker, Node{"check", test, {gradient}, {flat}, Phase::backward});
            }
        }
    }
    std::vector<Node> nodes;
    nodes.reserve(graph.nodes.size() + tests.size());
    auto test = tests.begin();
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
        nodes.push_back(std::move(graph.nodes[i]));
        for (; test != tests.end() && test->first == i; ++test) {
            nodes.push_back(std::move(test->second));
        }
    }
    graph.nodes = std::move(nodes);
}

}  // namespace fluxnn::detail
