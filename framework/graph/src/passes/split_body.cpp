// Data parallelism across a loop. If no op of the body mixes samples, but to add to a gradient, each thread takes its
// own through every turn, and there is one barrier in all.
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/passes.hpp>

#include <numeric>

#include "passes/division.hpp"

namespace fluxnn::detail {
namespace {

class BodySplitter {
public:
    BodySplitter(const Graph& body, std::size_t states) : body_(body), kinds_(body.buffers.size()) {
        const std::vector<Graph::Extent> extents = body.extents();
        for (std::size_t i = 0; i < extents.size(); ++i) {
            const bool is_made = body.buffers[i].role == Role::inner || body.buffers[i].role == Role::kept;
            bytes_.push_back(is_made ? body.buffers[i].bytes : extents[i].bytes.end);
            kinds_[i] = extents[i].written ? Kind::unknown : Kind::read_only;
        }
        for (std::size_t i = 0; i < states; ++i) {
            bytes_[buffer_of(body.inputs[i])] = body.buffer(body.outputs[i]).bytes;
            kinds_[buffer_of(body.inputs[i])] = kinds_[buffer_of(body.outputs[i])] = Kind::divided;
        }
    }

    /// How many samples there are, or 0 if some op needs another part's.
    Index divide() {
        for (const Node& node : body_.nodes) {
            const std::optional<Division> division =
                adds_partials(node) ? Division{{no_axis, no_axis}, {no_axis}} : division_of(node);
            if (!division || !(adds_partials(node) ? note_sum(node) : note(node, *division))) {
                return 0;
            }
            divisions_.push_back(*division);
        }
        return samples_;
    }

    Graph part(IndexRange own) const {
        Graph graph = body_.clone();
        const Index count = own.end - own.begin;
        for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
            const Node& whole = body_.nodes[i];
            Node& node = graph.nodes[i];
            node.op = op_for_part(whole, own.begin, samples_);
            for_each_divided(whole, &divisions_[i], [&](const Tensor& x, Index axis, bool written) {
                if (axis != no_axis) {
                    Tensor& view =
                        written ? node.outputs[&x - whole.outputs.data()] : node.inputs[&x - whole.inputs.data()];
                    const Index run = x.shape()[axis] / samples_;
                    view =
                        sliced_view(view, axis, body_.buffer(x).role == Role::inner ? 0 : own.begin * run, count * run);
                }
            });
        }
        for (std::size_t i = 0; i < kinds_.size(); ++i) {
            if (GraphBuffer& buffer = graph.buffers[i]; kinds_[i] == Kind::divided && buffer.role == Role::inner) {
                buffer.bytes = buffer.bytes / samples_ * count;
            } else if (kinds_[i] == Kind::divided) {
                buffer.is_value = false;
            }
        }
        return graph;
    }

    bool is_sum(const Tensor& x) const { return kinds_[buffer_of(x)] == Kind::partial; }

private:
    enum class Kind : std::uint8_t { unknown, read_only, divided, partial };

    bool adds_partials(const Node& node) const {
        return node.op == Op(op::Binary{BinaryOp::add}) && is_sum(node.inputs[1]);
    }

    /// Partial sums are added to each other, and in the end to a tensor from outside.
    bool note_sum(const Node& node) {
        const Tensor& y = node.outputs[0];
        Kind& kind = kinds_[buffer_of(y)];
        const bool accumulates = body_.buffer(y).role == Role::outside && is_same_view(y, node.inputs[0]);
        const bool suits = accumulates || (body_.is_inner_value(y) && is_sum(node.inputs[0]));
        return suits && is_floating(y.dtype()) && std::exchange(kind, Kind::partial) != Kind::divided;
    }

    bool note(const Node& node, const Division& division) {
        bool suits = true;
        for_each_divided(node, &division, [&](const Tensor& x, Index axis, bool written) {
            Kind& kind = kinds_[buffer_of(x)];
            samples_ = std::gcd(samples_, axis != no_axis ? x.shape()[axis] : 0);
            if (written && axis == no_axis) {
                suits = suits && body_.is_inner_value(x) &&
                        combination_of(node, &x - node.outputs.data()) == Formula::ReductionKind::sum;
                kind = Kind::partial;
            } else if (kind != Kind::read_only) {
                suits = suits && kind != Kind::partial && lies_in_shares(x, axis, bytes_[buffer_of(x)]);
                kind = Kind::divided;
            }
        });
        return suits;
    }

    const Graph& body_;
    std::vector<Kind> kinds_;  ///< of the buffers
    std::vector<Index> bytes_;
    std::vector<Division> divisions_;
    Index samples_ = 0;
};

/// Each part reads all the weights in every turn, so they should fit its cache or serve many rows.
bool has_heavy_weights(const Graph& body, int parts) {
    return std::ranges::any_of(body.nodes, [&](const Node& node) {
        constexpr std::size_t bytes_in_cache = 1 << 19;
        return node.as<op::Matmul>() != nullptr && byte_count(node.inputs[op::Matmul::b]) > bytes_in_cache &&
               node.outputs[0].shape()[-2] < Index{16} * parts;
    });
}

}  // namespace

std::optional<SplitBody> split_body(Graph body, const op::Loop& loop, bool forced) {
    eliminate_common_subexpressions(body);
    eliminate_dead_code(body);
    Index work = 0;
    std::ranges::for_each(body.nodes, [&](const Node& node) { work += work_of(node); });
    // In a shorter turn, the cache lines that two parts share would cost more than the part saves.
    constexpr Index least_in_a_turn = 1536;
    const Index most_parts = std::clamp<Index>(work / least_in_a_turn, 1, thread_count());
    int parts = forced ? thread_count() : workers_for(most_parts, work * loop.count / most_parts);
    BodySplitter splitter(body, loop.states);
    const Index samples = parts > 1 ? splitter.divide() : 0;
    parts = static_cast<int>(std::min<Index>(parts, samples));
    if (parts < 2 || (!forced && has_heavy_weights(body, parts))) {
        return std::nullopt;
    }
    SplitBody split;
    for (int part = 0; part < parts; ++part) {
        split.parts.push_back(splitter.part(share_of(samples, part, parts)));
    }
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
        if (splitter.is_sum(body.inputs[i])) {
            split.sums.push_back(i);
        }
    }
    return split;
}

}  // namespace fluxnn::detail
