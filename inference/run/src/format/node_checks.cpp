#include "format/node_checks.hpp"

#include <fluxnn/internal/dynamic_graph.hpp>
#include <fluxnn/internal/graph_text.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/perform.hpp>

#include <cmath>

namespace fluxnn::detail {
namespace {

bool broadcasts(const Shape& from, const Shape& to) {
    return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(),
                                                  [](Index a, Index b) { return a == 1 || a == b; });
}

/// An optional operand fits if it is none.
bool is(const Tensor& x, DType dtype, const Shape& shape) {
    return x.is_none() || (x.dtype() == dtype && x.shape() == shape);
}

bool spreads_to(const Tensor& x, DType dtype, const Shape& shape) {
    return x.is_none() || (x.dtype() == dtype && broadcasts(x.shape(), shape));
}

Shape with_first(Index length, Shape shape) {
    shape.insert(0, length);
    return shape;
}

/// Each call operator says whether the node's operands suit its op.
class Checker {
public:
    explicit Checker(Node& node) : in_(node.inputs), out_(node.outputs) {}

    bool operator()(op::Fill& /*how*/) { return has(0, 0); }
    bool operator()(op::Copy& /*how*/) { return has(1, 1) && broadcasts(x().shape(), y().shape()); }
    bool operator()(op::Random& how) {
        return has(0, 0) && (how.draw.distribution == Distribution::integer
                                 ? y().dtype() == DType::int64 && how.draw.low < how.draw.high
                                 : is_floating(y().dtype()));
    }
    bool operator()(op::IndexMap& how) {
        return has(0, 0) && y().dtype() == DType::int64 && (how.length > 0 || y().size() == 0);
    }
    bool operator()(op::Unary& how) {
        return has(1, 1) && are_alike(x(), y()) && (is_floating(x().dtype()) || !takes_only_floats(how.kind));
    }
    bool operator()(op::Binary& how) {
        return has(2, 2) && all_spread(0, y().dtype()) && (is_floating(y().dtype()) || !takes_only_floats(how.kind));
    }
    bool operator()(op::Bitwise& /*how*/) {
        return has(2, 2) && y().dtype() == DType::int64 && all_spread(0, DType::int64);
    }
    bool operator()(op::Compare& /*how*/) {
        return has(2, 2) && y().dtype() == DType::boolean && all_spread(0, x().dtype());
    }
    bool operator()(op::Select& /*how*/) {
        return has(3, 3) && spreads_to(x(), DType::boolean, y().shape()) && all_spread(1, y().dtype());
    }
    bool operator()(op::Evaluate& how) {
        return has(1, 1, 2) && is_floating(x().dtype()) && are_alike(y(), out_[1]) && reduces(how.axes, x().dtype());
    }
    bool operator()(op::Reduce& how) {
        return has(1, 1) && reduces(how.axes, how.kind == ReduceOp::sum ? total_type() : x().dtype());
    }
    bool operator()(op::Cumsum& how) {
        return has(1, 1) && how.axis < x().rank() && is(y(), total_type(), x().shape());
    }
    bool operator()(op::Cumprod& how) {
        return has(1, 2) && how.axis < x().rank() && element_bytes(x().dtype()) > 1 && are_alike(x(), y()) &&
               is(in_[1], y().dtype(), y().shape());
    }
    bool operator()(op::SearchSorted& /*how*/) {
        return has(2, 2) && x().rank() > 0 && x().size() > 0 && y().rank() > 0 &&
               is(y(), DType::int64, with_length(x().shape(), -1, y().shape()[-1])) &&
               is(in_[1], x().dtype(), y().shape());
    }
    bool operator()(op::ArgExtreme& how) { return has(1, 1) && reduces(AxisSet::of({how.axis}), DType::int64); }
    bool operator()(op::Argsort& how) {
        return has(1, 1) && how.axis < x().rank() && is(y(), DType::int64, x().shape());
    }
    bool operator()(op::Softmax& how) {
        return has(1, 1) && how.axis < x().rank() && is_floating(x().dtype()) && are_alike(x(), y());
    }
    bool operator()(op::Gather& how) {
        if (!has(2, 2) || !indexes(how.axis) || in_[1].shape()[how.axis] != y().shape()[how.axis]) {
            return false;
        }
        return broadcasts(with_length(x().shape(), how.axis, 1), y().shape()) &&
               broadcasts(in_[1].shape(), y().shape());
    }
    bool operator()(op::ScatterAdd& how) {
        return has(3, 3) && scatters(how.axis) && are_alike(in_[op::ScatterAdd::y], y());
    }
    bool operator()(op::Scatter& how) {
        return has(2, 2) && scatters(how.axis) && how.combine >= BinaryOp::multiply && how.combine <= BinaryOp::minimum;
    }
    bool operator()(op::Require& /*how*/) { return has(1, 1, 0) && x().dtype() == DType::boolean; }

    bool operator()(op::Matmul& how) {
        if (!has(2, 3) || !is_floating(y().dtype()) || (y().rank() != 2 && y().rank() != 3) ||
            x().rank() != y().rank()) {
            return false;
        }
        const Index depth = x().shape()[-1];
        const Index columns = y().shape()[-1];
        const Shape right = how.b_is_weight ? Shape{columns, depth} : with_length(y().shape(), -2, depth);
        return is(x(), y().dtype(), with_length(y().shape(), -1, depth)) &&
               is(in_[op::Matmul::b], y().dtype(), right) && is(in_[op::Matmul::bias], y().dtype(), {columns}) &&
               (y().rank() == 2 || (!how.b_is_weight && in_[op::Matmul::bias].is_none()));
    }

    bool operator()(op::Convolve& how) {
        Geometry& window = how.geometry.window;
        const bool is_forward = how.pass == ConvPass::forward;
        if (!has(2, 3) || how.pass == ConvPass::filter || !fit_window(window, is_forward)) {
            return false;
        }
        const Index inputs = (is_forward ? x() : y()).shape()[1];
        const Index outputs = (is_forward ? y() : x()).shape()[1];
        Shape filters{outputs, inputs / how.geometry.groups};
        double phases = 1;  // each is a correlation of its own
        for (const AxisGeometry& axis : std::span(window.axes).first(window.rank)) {
            filters.push_back(axis.kernel);
            phases *= is_forward ? 1 : static_cast<double>(std::min(axis.stride, axis.input));
            if (axis.adaptive || overhang(axis) > 0) {
                return false;
            }
        }
        return phases <= 0x1p14 && inputs % how.geometry.groups == 0 && outputs % how.geometry.groups == 0 &&
               is(in_[op::Convolve::weight], y().dtype(), filters) &&
               is(in_[op::Convolve::bias], y().dtype(), {y().shape()[1]});
    }

    bool operator()(op::Pool& how) {
        Geometry& window = how.geometry.window;
        const bool is_max = how.geometry.kind == PoolKind::max;
        if (!has(1, 2, 1, 2) || !out_[op::Pool::argmax].is_none() || !fit_window(window, true) ||
            x().shape()[1] != y().shape()[1] || !are_alike(in_[op::Pool::x], is_max ? x() : Tensor())) {
            return false;
        }
        return std::ranges::all_of(window.axes, [](const AxisGeometry& axis) {
            if (axis.adaptive) {
                return std::max(axis.input, axis.output) <= max_window_value;
            }
            // Every window has a pixel. Only one whose taps are further apart than the input is long can step over it.
            bool all = axis.pixels(0).count > 0 && axis.pixels(axis.output - 1).count > 0;
            for (Index output = 1; all && axis.dilation > axis.input && output < axis.output; ++output) {
                all = axis.pixels(output).count > 0;
            }
            return all;
        });
    }

    bool operator()(op::Recur& how) {
        using R = op::Recur;
        if (!has(2, R::lengths + 1, 1, R::states_before + 1) || !is_floating(y().dtype()) || y().rank() != 3) {
            return false;
        }
        const Index width = y().shape()[2];
        const Index gates = (how.cell == CellKind::lstm ? 4 : how.cell == CellKind::gru ? 3 : 1) * width;
        const auto is_state = [&](const Tensor& state) { return is(state, y().dtype(), {y().shape()[0], width}); };
        return y().size() > 0 && is(x(), y().dtype(), with_length(y().shape(), 2, gates)) &&
               is(in_[R::weight], y().dtype(), {gates, width}) && is(in_[R::bias], y().dtype(), {gates}) &&
               is(in_[R::lengths], DType::int64, {y().shape()[0]}) &&
               std::ranges::all_of(
                   std::array{in_[R::hidden], in_[R::memory], out_[R::last_hidden], out_[R::last_memory]}, is_state) &&
               out_[R::saved].is_none() && out_[R::states_before].is_none();
    }

    bool operator()(op::Attend& /*how*/) {
        using A = op::Attend;
        if (!has(3, A::random_state + 1) || !is_floating(y().dtype()) || y().rank() != 4 || in_[A::keys].rank() != 4) {
            return false;
        }
        const Shape& keys = in_[A::keys].shape();
        const Shape queries = with_length(y().shape(), 3, keys[3]);
        const Shape scores = with_length(y().shape(), 3, keys[2]);
        return is(x(), y().dtype(), queries) && keys[1] > 0 && queries[1] % keys[1] == 0 &&
               is(in_[A::keys], y().dtype(), with_length(keys, 0, queries[0])) &&
               is(in_[A::values], y().dtype(), with_length(keys, 3, y().shape()[3])) &&
               spreads_to(in_[A::bias], y().dtype(), scores) && spreads_to(in_[A::mask], DType::boolean, scores) &&
               in_[A::random_state].is_none();
    }

    bool operator()(op::Concatenate& how) {
        if (in_.empty() || !has(in_.size(), in_.size()) || how.axis >= y().rank()) {
            return false;
        }
        Index left = y().shape()[how.axis];
        const auto fits = [&](const Tensor& part) {
            const Index length = part.rank() == y().rank() ? part.shape()[how.axis] : 0;
            return (left -= length) >= 0 && is(part, y().dtype(), with_length(y().shape(), how.axis, length));
        };
        return std::ranges::all_of(in_, fits) && left == 0;
    }

    bool operator()(op::PadConstant& how) {
        if (!has(1, 1) || how.widths.size() != 2 * x().rank()) {
            return false;
        }
        Shape shape = x().shape();
        for (Index axis = 0; axis < shape.size(); ++axis) {
            shape[axis] += how.widths[2 * axis] + how.widths[2 * axis + 1];
        }
        return is(y(), x().dtype(), shape);
    }

    bool operator()(op::Reverse& how) { return has(1, 1) && are_alike(x(), y()) && has_axes(how.axes); }
    bool operator()(op::Reshape& /*how*/) {
        return has(1, 1) && x().dtype() == y().dtype() && x().size() == y().size();
    }
    bool operator()(op::Broadcast& /*how*/) { return has(1, 1) && spreads_to(x(), y().dtype(), y().shape()); }
    bool operator()(op::Slice& how) { return has(1, 1) && slices(how, x(), y()); }
    bool operator()(op::SliceGradient& how) { return has(1, 1) && slices(how.slice, y(), x()); }

    bool operator()(op::Permute& how) {
        if (!has(1, 1) || how.order.size() != x().rank() || AxisSet::of(how.order) != AxisSet::below(x().rank())) {
            return false;
        }
        Shape shape;
        std::ranges::for_each(how.order, [&](Index axis) { shape.push_back(x().shape()[axis]); });
        return is(y(), x().dtype(), shape);
    }

    bool operator()(op::Loop& how) {
        return in_.size() >= how.states + how.sequences && out_.size() >= how.states && !out_.empty() &&
               std::ranges::all_of(std::span(in_).subspan(how.states, how.sequences),
                                   [&](const Tensor& rows) { return has_rows(rows, how.count); }) &&
               takes_turns(how, *how.body) && (!how.first || takes_turns(how, *how.first));
    }

    bool operator()(auto& /*other*/) { return false; }

private:
    const Tensor& x() const { return in_[0]; }
    const Tensor& y() const { return out_[0]; }

    /// The first so many inputs and outputs have to be there, and the rest may be.
    bool has(std::size_t inputs, std::size_t most_inputs, std::size_t outputs = 1, std::size_t most_outputs = 0) {
        const auto fit = [](std::vector<Tensor>& operands, std::size_t needed, std::size_t most) {
            const bool are_few = operands.size() <= most;
            operands.resize(most);
            return are_few && std::ranges::none_of(std::span(operands).first(needed), &Tensor::is_none);
        };
        return fit(in_, inputs, most_inputs) && fit(out_, outputs, std::max(outputs, most_outputs));
    }

    bool all_spread(std::size_t first, DType dtype) const {
        return std::ranges::all_of(std::span(in_).subspan(first),
                                   [&](const Tensor& input) { return spreads_to(input, dtype, y().shape()); });
    }

    bool has_axes(AxisSet axes) const { return axes.empty() || axes.list()[-1] < x().rank(); }
    DType total_type() const { return is_floating(x().dtype()) ? x().dtype() : DType::int64; }

    bool reduces(AxisSet axes, DType dtype) const {
        Shape others;
        for (Index axis = 0; axis < x().rank(); ++axis) {
            axes.contains(axis) ? void() : others.push_back(x().shape()[axis]);
        }
        return has_axes(axes) && (is(y(), dtype, others) || is(y(), dtype, kept_shape(x(), axes)));
    }

    bool indexes(Index axis) const {
        return axis < x().rank() && in_[1].dtype() == DType::int64 && in_[1].rank() == x().rank() &&
               y().rank() == x().rank() && y().dtype() == x().dtype();
    }

    bool scatters(Index axis) const {
        return indexes(axis) && broadcasts(in_[1].shape(), x().shape()) &&
               with_length(y().shape(), axis, x().shape()[axis]) == x().shape();
    }

    bool fit_window(Geometry& window, bool is_forward) const {
        if (window.rank == 0 || !is_floating(x().dtype()) || y().dtype() != x().dtype() ||
            x().rank() != window.rank + 2 || y().rank() != x().rank() || x().shape()[0] != y().shape()[0]) {
            return false;
        }
        double taps = 1;
        for (int i = 0; i < window.rank; ++i) {
            AxisGeometry& axis = window.axes[i];
            axis.input = (is_forward ? x() : y()).shape()[2 + i];
            axis.output = (is_forward ? y() : x()).shape()[2 + i];
            taps *= static_cast<double>(axis.kernel);
            if (std::min(axis.input, axis.output) == 0 ||
                static_cast<double>(axis.output) * static_cast<double>(axis.stride) > 0x1p50) {
                return false;
            }
        }
        return taps <= 0x1p50;
    }

    static bool slices(const op::Slice& how, const Tensor& whole, const Tensor& part) {
        if (how.axis >= whole.rank() || part.rank() != whole.rank() || how.step == 0) {
            return false;
        }
        const Index length = whole.shape()[how.axis];
        const Index count = part.shape()[how.axis];
        const Index room = how.step > 0 ? length - 1 - how.first : how.first;
        return is(part, whole.dtype(), with_length(whole.shape(), how.axis, count)) && how.first >= 0 &&
               (count == 0 ? how.first <= length : how.first < length && count - 1 <= room / std::abs(how.step));
    }

    static bool has_rows(const Tensor& x, Index count) { return !x.is_none() && x.rank() > 0 && x.shape()[0] == count; }

    bool takes_turns(const op::Loop& loop, const Graph& body) const {
        if (body.inputs.size() > in_.size() || body.outputs.size() != out_.size()) {
            return false;
        }
        for (std::size_t i = 0; i < body.inputs.size(); ++i) {
            const bool is_sequence = i >= loop.states && i < loop.states + loop.sequences;
            if (const Tensor& own = body.inputs[i];
                !own.is_none() &&
                (in_[i].is_none() || !is(own, in_[i].dtype(), in_[i].shape().from(is_sequence ? 1 : 0)))) {
                return false;
            }
        }
        for (std::size_t i = 0; i < out_.size(); ++i) {
            const Tensor& own = body.outputs[i];
            const bool fits = i < loop.states ? are_alike(own, in_[i]) && are_alike(own, out_[i])
                                              : !own.is_none() && has_rows(out_[i], loop.count) &&
                                                    is(out_[i], own.dtype(), with_first(loop.count, own.shape()));
            if (!fits) {
                return false;
            }
        }
        return true;
    }

    std::vector<Tensor>& in_;
    std::vector<Tensor>& out_;
};

/// No kernel takes an empty input, so only the ops that are done without one in that case may have any.
bool has_inputs_for_its_results(const Node& node) {
    const auto is_empty = [](const Tensor& x) { return !x.is_none() && x.size() == 0; };
    const bool sums_nothing =
        is_any_of<op::Matmul, op::Reduce, op::ScatterAdd, op::Scatter>(node.op) && is_empty(node.inputs[0]);
    return sums_nothing || is_any_of<op::Concatenate, op::PadConstant, op::SliceGradient, op::Loop>(node.op) ||
           is_empty(node.call().result()) || std::ranges::none_of(node.inputs, is_empty);
}

bool has_weights_in_their_places(const Node& node, const Graph& graph, const SavedModel& model) {
    const auto* product = node.as<op::Matmul>();
    const Index place = node.as<op::Gather>() ? 0
                        : is_any_of<op::Convolve, op::Recur>(node.op) || (product != nullptr && product->b_is_weight)
                            ? 1
                            : -1;
    return std::ranges::all_of(node.inputs, [&](const Tensor& x) {
        return x.is_none() || &x - node.inputs.data() == place || model.weight_of(graph.buffer(x).source) == nullptr;
    });
}

/// What making a graph's plan takes.
struct Cost {
    double ops = 0;
    double folded_bytes = 0;  ///< these two are of the nodes that the inputs do not reach, which run at once
    double folded_operations = 0;

    void add(const Graph& graph, std::vector<bool> varies, double times) {
        for (const Node& node : graph.nodes) {
            const auto is_marked = [&](const Tensor& x) { return !x.is_none() && varies[buffer_of(x)]; };
            const bool is_folded = std::ranges::none_of(node.inputs, is_marked) && !node.as<op::Random>();
            ops += times * static_cast<double>(1 + node.inputs.size());
            folded_operations += is_folded ? times * operations_of(node) : 0;
            for_each_present(node.outputs, [&](const Tensor& y) {
                varies[buffer_of(y)] = !is_folded;
                folded_bytes += is_folded ? times * static_cast<double>(byte_count(y)) : 0;
            });
            if (const auto* loop = node.as<op::Loop>()) {
                const double turns =
                    is_unrolled(*loop, node.inputs, node.outputs) ? static_cast<double>(loop->count) : 1;
                ops += times * turns;
                for (const Graph* body : {loop->body.get(), loop->first.get()}) {
                    if (body != nullptr) {
                        add(*body, varying_inputs(*body, node, is_marked),
                            body == loop->body.get() ? times * turns : times);
                    }
                }
            }
        }
    }

    /// A turn's state varies if anything does, but may take some turns to.
    static std::vector<bool> varying_inputs(const Graph& body, const Node& loop,
                                            FunctionRef<bool(const Tensor&)> varies) {
        std::vector<bool> marked(body.buffers.size());
        for_each_present(body.inputs,
                         [&](const Tensor& x) { marked[buffer_of(x)] = varies(loop.inputs[&x - body.inputs.data()]); });
        return marked;
    }
};

}  // namespace

double operations_of(const Node& node) {
    double operations = node.call().flops();
    for (const std::vector<Tensor>* operands : {&node.inputs, &node.outputs}) {
        for_each_present(*operands, [&](const Tensor& x) { operations += static_cast<double>(x.size()); });
    }
    if (const auto* pool = node.as<op::Pool>()) {
        operations *= static_cast<double>(std::min(pool->geometry.window.taps(), pool->geometry.window.input_pixels()));
    } else if (node.as<op::Attend>()) {
        operations *= static_cast<double>(node.inputs[op::Attend::keys].shape()[2]);
    } else if (const auto* loop = node.as<op::Loop>()) {
        double turn = 1;
        for (const Graph* body : {loop->body.get(), loop->first.get()}) {
            for (const Node& inner : body != nullptr ? std::span(body->nodes) : std::span<const Node>()) {
                turn += operations_of(inner);
            }
        }
        operations += static_cast<double>(loop->count) * turn;
    }
    return operations;
}

void check_node(Node& node, const Graph& graph, const SavedModel& model) {
    Checker checker(node);
    if (!std::visit(checker, node.op) || !has_inputs_for_its_results(node) ||
        !has_weights_in_their_places(node, graph, model)) {
        model.refuse("the operands of op ", graph.nodes.size(), ", ", facts_of(node.op).name, ", do not fit");
    }
}

void check_cost(const Graph& graph, const SavedModel& model) {
    Cost cost;
    cost.add(graph, graph.input_buffers(), 1);
    model.check_bytes(cost.folded_bytes);
    // Both limits leave a plan some seconds to be made in, and grow with the memory that it may take.
    const auto limit = static_cast<double>(model.memory_limit);
    if (cost.ops > limit / 4096 || cost.folded_operations > 8 * limit) {
        throw FileError(model.source,
                        "its plan would take too long to make. If you trust the file, raise .memory_limit.");
    }
}

}  // namespace fluxnn::detail
