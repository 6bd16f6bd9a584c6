// Constant folding. With w and s fixed, y = conv(x, w) * sqrt(s) becomes y = conv(x, w2), where w2 = w * sqrt(s).
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#include <cmath>
#include <list>

namespace fluxnn::detail {
namespace {

/// x, then each of these steps with a constant for every channel, and perhaps a relu.
struct ChannelSteps {
    std::vector<std::pair<BinaryOp, Tensor>> steps;
    bool rectifies = false;
};

/// The operand as one value for each channel, which is the innermost axis; or none.
Tensor per_channel(const StridedOperand& operand, Index channels) {
    const Strides& strides = operand.strides;
    const Index places = strides.distinct_places();
    const bool fits = places == 1 || (places == channels && strides.lengths[0] == channels && strides.steps[0] != 0);
    return fits ? strided_view(operand.tensor, {channels}, {places == 1 ? 0 : strides.steps[0]}) : Tensor();
}

/// Null for an op that cannot take more steps into its weights.
bool* open_epilogue(Node& node) {
    auto* product = std::get_if<op::Matmul>(&node.op);
    auto* convolve = std::get_if<op::Convolve>(&node.op);
    bool* relu = nullptr;
    if (product != nullptr && node.inputs[1].rank() == 2) {
        relu = &product->relu;
    } else if (convolve != nullptr && convolve->pass == op::Convolve::Pass::forward) {
        relu = &convolve->relu;
    }
    return relu != nullptr && !*relu ? relu : nullptr;
}

/// Whether every element that is not 0 has a size between these. `x` is dense, or has one axis.
bool has_sizes_within(const Tensor& x, double least, double most) {
    const Index step = x.rank() == 1 ? x.strides()[0] : 1;
    const auto check = [&]<class T>(const T* values) {
        for (Index i = 0; i < x.size(); ++i) {
            if (const double size = std::abs(values[i * step]);
                size != 0 && (size < least || size > most || std::isnan(size))) {
                return false;
            }
        }
        return true;
    };
    return x.dtype() == DType::float64 ? check(elements<double>(x)) : check(elements<float>(x));
}

class Folder {
public:
    /// Runs and removes the nodes that none of the buffers which `varies` marks can reach.
    Folder(Graph& graph, std::vector<bool> varies) : graph_(graph), varies_(std::move(varies)) {
        mark_dependants(graph, varies_);
        std::vector<Node> left;
        for (Node& node : graph.nodes) {
            const Tensor& any = node.call().result();
            is_constant(buffer_of(any)) ? evaluate(node) : left.push_back(std::move(node));
        }
        graph.nodes = std::move(left);
    }

    bool is_constant(std::int32_t buffer) const { return buffer >= std::ssize(varies_) || !varies_[buffer]; }

    /// What scales or shifts each channel of a product or convolution goes into its weights and bias, and a relu into
    /// the op itself. That covers BatchNorm, however it is spelt.
    void fold_into_weights() {
        const std::vector<Graph::Uses> uses = graph_.uses();
        std::vector<bool> folded(graph_.nodes.size());
        for (Node& head : graph_.nodes) {
            while (open_epilogue(head) != nullptr && graph_.is_inner_value(head.outputs[0]) &&
                   std::all_of(head.inputs.begin() + 1, head.inputs.end(),
                               [&](const Tensor& x) { return x.is_none() || is_constant(buffer_of(x)); })) {
                const std::vector<std::int32_t>& readers = uses[buffer_of(head.outputs[0])].readers;
                if (readers.size() != 1 || !fold(head, graph_.nodes[readers[0]])) {
                    break;
                }
                folded[readers[0]] = true;
            }
        }
        erase_marked(graph_.nodes, folded);
    }

    /// Moves the constants that are still read into `constants`.
    void keep_constants(Constants& constants) {
        const std::vector<Graph::Extent> extents = graph_.extents();
        for (std::int32_t number = 0; number < std::ssize(extents); ++number) {
            if (!extents[number].dtype || !is_constant(number)) {
                continue;
            }
            const IndexRange& bytes = extents[number].bytes;
            GraphBuffer& buffer = graph_.buffers[number];
            void*& memory = buffer.storage->block.pointer;
            const auto* first = static_cast<const std::byte*>(memory);
            memory = constants.keep({first + bytes.begin, first + bytes.end}) - bytes.begin;
            buffer.storage->constants = &constants;
            buffer.role = buffer.role == Role::numbers ? Role::numbers : Role::constant;
            buffer.is_value = false;
        }
    }

private:
    std::optional<ChannelSteps> as_channel_steps(const FusedFormula& fused, const Tensor& x, Index channels) const {
        using Kind = Formula::Term::Kind;
        const auto terms = fused.formula.terms();
        const auto is_x = [&](const StridedOperand& operand) {
            return buffer_of(operand.tensor) == buffer_of(x) && operand.tensor.data().offset == 0 &&
                   operand.strides.is_dense();
        };
        const auto constant = [&](int term) {
            const StridedOperand* input = terms[term].kind == Kind::input ? &fused.inputs()[terms[term].code] : nullptr;
            return input != nullptr && input->tensor.dtype() == x.dtype() && is_constant(buffer_of(input->tensor))
                       ? per_channel(*input, channels)
                       : Tensor();
        };
        ChannelSteps found;
        int latest = -1;
        for (int place = 0; place < std::ssize(terms); ++place) {
            const Formula::Term& term = terms[place];
            const auto op = static_cast<BinaryOp>(term.code);
            const bool commutes = op == BinaryOp::add || op == BinaryOp::multiply;
            const int own = term.kind == Kind::binary && commutes && std::cmp_equal(term.terms[1], latest) ? 1 : 0;
            if (term.kind == Kind::input) {
                latest = latest < 0 && is_x(fused.inputs()[term.code]) ? place : latest;
                continue;
            }
            if (std::cmp_not_equal(term.terms[own], latest) || found.rectifies) {
                return std::nullopt;
            }
            if (term.kind == Kind::unary && static_cast<UnaryOp>(term.code) == UnaryOp::relu) {
                found.rectifies = true;
            } else if (term.kind != Kind::binary || (!commutes && op != BinaryOp::subtract && op != BinaryOp::divide) ||
                       found.steps.emplace_back(op, constant(term.terms[1 - own])).second.is_none()) {
                return std::nullopt;
            }
            latest = place;
        }
        return std::cmp_equal(fused.formula.results()[0].term, latest) ? std::optional(found) : std::nullopt;
    }

    void evaluate(const Node& node) {
        for_each_present(node.outputs, [&](const Tensor& y) {
            if (Block& block = y.data().storage->block; block.pointer == nullptr) {
                const auto bytes = static_cast<std::size_t>(graph_.buffer(y).bytes);
                block.pointer = memory_.emplace_back(backend(Device::cpu()).allocator(), bytes).block.pointer;
            }
        });
        emit(node.name, node.op, node.outputs, node.inputs);
    }

    Tensor computed(BinaryOp op, const Tensor& a, const Tensor& b) {
        const Tensor y = graph_.add_value(a.shape(), a.dtype());
        evaluate({"fold", op::Binary{op}, {y}, {a, b}, Phase::forward});
        return y;
    }

    bool fold(Node& head, const Node& follower) {
        const Tensor x = head.outputs[0];
        const Index channels = x.shape()[1];
        const std::optional<FusedFormula> fused = as_fused_formula(follower.call());
        if (!fused || fused->outputs().size() != 1 || fused->formula.reduces() || fused->count != x.size()) {
            return false;
        }
        const StridedOperand& y = fused->outputs()[0];
        const std::optional<ChannelSteps> found = as_channel_steps(*fused, x, channels);
        if (!found || y.tensor.dtype() != x.dtype() || !y.strides.is_dense() || !graph_.is_inner_value(y.tensor)) {
            return false;
        }
        // Beyond this, a sum's terms could overflow where the sum does not, or be flushed to 0.
        constexpr double moderate = 0x1p40;
        Tensor weight = head.inputs[1];
        Tensor bias = head.inputs.size() > 2 ? head.inputs[2] : Tensor();
        const auto* product = head.as<op::Matmul>();
        for (const auto& [op, values] : found->steps) {
            const bool scales = op == BinaryOp::multiply || op == BinaryOp::divide;
            if (scales) {
                weight =
                    computed(op, weight, along(values, weight, product != nullptr && !product->b_is_weight ? 1 : 0));
                if (!has_sizes_within(values, 1 / moderate, moderate) || !has_sizes_within(weight, 0, moderate)) {
                    return false;
                }
            } else if (bias.is_none()) {
                bias = graph_.add_value({channels}, x.dtype());
                evaluate({"fold", op::Fill{0}, {bias}, {}, Phase::forward});
            }
            bias = bias.is_none() ? bias : computed(op, bias, values);
            if (!bias.is_none() && !has_sizes_within(bias, 0, moderate)) {
                return false;
            }
        }
        head.inputs = {head.inputs[0], weight, bias};
        *open_epilogue(head) = found->rectifies;
        head.outputs[0] = moved_to(x, graph_.buffer(y.tensor).storage);
        return true;
    }

    Graph& graph_;
    std::vector<bool> varies_;
    std::list<Storage> memory_;
};

/// A value that is copied to a variable or a result, where it lies just as it did, is computed there.
void compute_in_place(Graph& graph) {
    const std::vector<Graph::Uses> uses = graph.uses();
    std::vector<bool> needless(graph.nodes.size());
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
        const Node& copy = graph.nodes[i];
        if (!copy.as<op::Copy>() || graph.buffer(copy.outputs[0]).role == Role::inner) {
            continue;
        }
        const Tensor from = copy.inputs[0];
        const Tensor to = copy.outputs[0];
        const StridedLoop<2> loop = element_loop(to, from);
        const bool same_order = loop.count == 1 || (loop.rank == 1 && loop.steps[0] == Offsets<2>{1, 1});
        if (!same_order || from.dtype() != to.dtype() || !graph.is_inner_value(from) ||
            !graph.covers_its_buffer(from) || uses[buffer_of(to)].writers.size() > 1) {
            continue;
        }
        const auto move = [&](Tensor& x) {
            if (buffer_of(x) == buffer_of(from)) {
                x = moved_to(x, to.data().storage, to.data().offset);
            }
        };
        for (const auto* users : {&uses[buffer_of(from)].writers, &uses[buffer_of(from)].readers}) {
            for (const std::int32_t user : *users) {
                for_each_present(graph.nodes[user].inputs, move);
                for_each_present(graph.nodes[user].outputs, move);
            }
        }
        needless[i] = true;
    }
    erase_marked(graph.nodes, needless);
}

}  // namespace

void fold_constants(Graph& graph, std::span<const std::int32_t> variables, std::span<const std::int32_t> results,
                    Bindings& bindings, Constants& constants) {
    std::erase_if(graph.nodes, [](const Node& node) { return node.as<op::Overwrite>() != nullptr; });
    const auto is_result = [&](const GraphBuffer& buffer) {
        return std::ranges::count(results, buffer.storage->buffer) > 0;
    };
    std::vector<bool> varies;
    for (GraphBuffer& buffer : graph.buffers) {
        if (buffer.role != Role::inner && buffer.role != Role::constant) {
            buffer.storage->block.pointer = bindings.address(buffer.role, buffer.binding);
        }
        varies.push_back(is_result(buffer));  // it is written in every run, even if it is the same each time
    }
    for (const std::int32_t variable : variables) {
        graph.buffers[variable].role = Role::outside;
        graph.buffers[variable].is_value = false;
        varies[variable] = true;
    }
    eliminate_common_subexpressions(graph);
    Folder folder(graph, std::move(varies));
    for (GraphBuffer& buffer : graph.buffers) {
        if (buffer.role == Role::kept && folder.is_constant(buffer.storage->buffer)) {
            bindings.completed.push_back(buffer.binding);  // such as a table that a layer makes on its first call
        } else if (buffer.role == Role::kept && !is_result(buffer)) {
            buffer.role = Role::inner;
        }
    }
    eliminate_dead_code(graph);
    folder.fold_into_weights();
    folder.keep_constants(constants);
    compute_in_place(graph);
}

}  // namespace fluxnn::detail
