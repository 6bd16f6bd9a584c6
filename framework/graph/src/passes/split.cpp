// Data parallelism within a plan. Each thread takes its samples through a whole region, in buffers of its own, so they
// stay in its core's cache and no op waits at a barrier.
//
//     h = tanh(x w); s = sum(h)    becomes    h0 = tanh(x[:n] w); s0 = sum(h0)  |  h1 = tanh(x[n:] w); s1 = sum(h1)
//                                             s = s0 + s1
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/passes.hpp>

#include "passes/split_choice.hpp"

namespace fluxnn::detail {
namespace {

class Splitter {
public:
    Splitter(Graph& graph, const SplitChoice& choice)
        : graph_(graph),
          choice_(choice),
          old_(std::exchange(graph.nodes, {})),
          is_shared_(graph.buffers.size()),
          own_(graph.buffers.size() * choice.parts),
          tables_(old_.size()) {
        for (std::size_t i = 0; i < old_.size(); ++i) {
            const std::optional<SplitNode>& split = choice.nodes[i];
            for_each_divided(old_[i], split ? &split->division : nullptr, [&](const Tensor& x, Index axis, bool) {
                if (!is_aligned(graph, x, axis) || graph.buffer(x).role != Role::inner) {
                    is_shared_[buffer_of(x)] = true;
                }
            });
        }
    }

    void run() {
        for (std::int32_t region = 0; region < std::ssize(choice_.regions); ++region) {
            for (int part = 0; part < (region % 2 == 1 ? choice_.parts : 1); ++part) {
                placement_ = {region, region % 2 == 1 ? part : Placement::whole};
                for (const auto& [node, output] : choice_.regions[region]) {
                    if (const std::optional<SplitNode>& split = choice_.nodes[node]; !split) {
                        graph_.nodes.emplace_back(std::move(old_[node])).placement = placement_;
                    } else if (output >= 0) {
                        combine(node, *split, output);
                    } else {
                        add_part(node, *split);
                    }
                }
            }
        }
        // No pass may take what several nodes write for a value.
        for (const std::int32_t buffer : written_in_parts_) {
            graph_.buffers[buffer].is_value = false;
        }
    }

private:
    /// The same view of a part's own buffer, which has `share` of `all` of the bytes.
    Tensor own_view(const Tensor& x, int part, Index share = 1, Index all = 1) {
        std::shared_ptr<Storage>& storage = own_[static_cast<std::size_t>(buffer_of(x)) * choice_.parts + part];
        if (!storage) {
            const bool is_value = graph_.buffer(x).is_value;
            GraphBuffer& buffer = graph_.add_buffer(Role::inner, graph_.buffer(x).bytes / all * share);
            buffer.is_value = is_value;
            storage = buffer.storage;
        }
        return moved_to(x, storage);
    }

    void add_part(std::int32_t place, const SplitNode& split) {
        const Node& node = old_[place];
        const int part = placement_.part;
        const auto [first, end] = share_of(split.samples, part, choice_.parts);
        if (first == end) {
            return;
        }
        Node own{
            node.name, op_for_part(node, first, split.samples), node.outputs, node.inputs, node.phase, node.ordinal,
            placement_};
        const bool fills_a_table = node.as<op::ScatterAdd>() != nullptr && split.division.outputs[0] == no_axis;
        for_each_divided(
            node, &split.division, [&, first = first, count = end - first](const Tensor& x, Index axis, bool written) {
                Tensor& view = written ? own.outputs[&x - node.outputs.data()] : own.inputs[&x - node.inputs.data()];
                if (axis == no_axis) {
                    view = (written && !fills_a_table) || split.adds_partials ? own_view(x, part) : x;
                    return;
                }
                const Index run = x.shape()[axis] / split.samples;
                if (!is_shared_[buffer_of(x)]) {
                    view = sliced_view(own_view(x, part, count, split.samples), axis, 0, count * run);
                    return;
                }
                view = sliced_view(x, axis, first * run, count * run);
                if (written) {
                    written_in_parts_.push_back(buffer_of(x));
                }
            });
        if (fills_a_table) {
            const Tensor& whole = node.outputs[0];
            const Tensor table =
                wrap_storage(graph_.add_buffer(Role::inner, static_cast<Index>(byte_count(whole))).storage,
                             whole.shape(), whole.dtype(), graph_.device, whole.layout());
            graph_.buffer(table).is_value = false;
            graph_.nodes.push_back(
                {"fill", op::Copy{}, {table}, {graph_.add_number(0, table.dtype())}, node.phase, -1, placement_});
            tables_[place].push_back(own.outputs[0] = own.inputs.back() = table);
        }
        graph_.nodes.push_back(std::move(own));
    }

    /// Adds an op of two inputs, whose result goes to `y`, or else to a new value that lies like `a`.
    Tensor add_binary(BinaryOp kind, const Tensor& a, const Tensor& b, Tensor y = {}) {
        if (y.is_none()) {
            y = moved_to(a, graph_.add_buffer(Role::inner, static_cast<Index>(byte_count(a))).storage);
        }
        graph_.nodes.push_back({"combine parts", op::Binary{kind}, {y}, {a, b}, phase_, -1, placement_});
        return y;
    }

    void reduce(BinaryOp kind, const std::vector<Tensor>& terms, const Tensor& y) {
        Tensor total = terms[0];
        for (std::size_t i = 1; i < terms.size(); ++i) {
            total = add_binary(kind, total, terms[i], i + 1 == terms.size() ? y : Tensor());
        }
    }

    void combine(std::int32_t place, const SplitNode& split, std::int32_t output) {
        using enum Formula::ReductionKind;
        const Node& node = old_[place];
        const Tensor& y = node.outputs[output];
        phase_ = node.phase;
        if (std::vector<Tensor>& tables = tables_[place]; !tables.empty()) {
            tables.push_back(y);
            reduce(BinaryOp::add, tables, y);
            return;
        }
        const Formula::ReductionKind kind = combination_of(node, output);
        std::vector<Tensor> terms;
        for (int part = 0; part < choice_.parts; ++part) {
            const auto [first, end] = share_of(split.samples, part, choice_.parts);
            if (first == end) {
                continue;
            }
            Tensor term = own_view(y, part);
            if (kind == mean || kind == variance) {
                // A mean is taken about the first part's, so that equal values keep theirs exactly.
                if (kind == mean) {
                    if (terms.empty()) {
                        terms.push_back(term);
                        continue;
                    }
                    term = add_binary(BinaryOp::subtract, term, terms[0]);
                } else {
                    const Tensor& centre = node.outputs[output - 1];
                    const Tensor shift = add_binary(BinaryOp::subtract, own_view(centre, part), centre);
                    term = add_binary(BinaryOp::add, term, add_binary(BinaryOp::multiply, shift, shift));
                }
                const double weight = static_cast<double>(end - first) / static_cast<double>(split.samples);
                term = add_binary(BinaryOp::multiply, term, graph_.add_number(weight, y.dtype()));
            }
            terms.push_back(term);
        }
        reduce(kind == max ? BinaryOp::maximum : kind == min ? BinaryOp::minimum : BinaryOp::add, terms, y);
    }

    Graph& graph_;
    const SplitChoice& choice_;
    std::vector<Node> old_;
    std::vector<bool> is_shared_;                ///< for each old buffer: not only its parts' own shares are used
    std::vector<std::shared_ptr<Storage>> own_;  ///< by old buffer and part
    std::vector<std::vector<Tensor>> tables_;    ///< for a ScatterAdd across the parts, what each adds to
    std::vector<std::int32_t> written_in_parts_;
    Placement placement_;
    Phase phase_ = Phase::forward;
};

}  // namespace

void split_batch(Graph& graph, bool forced) {
    if (const std::optional<SplitChoice> choice = choose_split(graph, forced)) {
        Splitter(graph, *choice).run();
    }
}

}  // namespace fluxnn::detail
