#include <fluxnn/creation.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {
namespace {

/// cuBLAS and cuDNN tell a tensor's alignment from its offset.
Index aligned_elements(DType dtype, Device device) {
    return device == Device::cpu() ? 1 : static_cast<Index>(gpu_alignment / element_bytes(dtype));
}

bool comes_from_outside(const GraphBuffer& buffer) {
    return buffer.role == Role::outside || buffer.role == Role::borrowed;
}

/// A body names no tensor: all that it uses comes in through its loop's operands.
std::shared_ptr<const Graph> sealed(Graph body) {
    for (GraphBuffer& buffer : body.buffers) {
        buffer.source = {};
    }
    return std::make_shared<const Graph>(std::move(body));
}

}  // namespace

Tensor stack_like(const Tensor& x, Index count) {
    const Tensor rows =
        empty({count, round_up(x.size(), aligned_elements(x.dtype(), x.device()))}, x.dtype(), x.device());
    return sliced_view(rows, 1, 0, x.size());
}

Tensor rows_as(const Tensor& stack, const Tensor& x) {
    Shape shape = x.shape();
    Ints strides = x.strides();
    shape.insert(0, stack.shape()[0]);
    strides.insert(0, stack.strides()[0]);
    return strided_view(stack, shape, strides, x.data().offset);
}

Tensor row_as(const Tensor& stack, Index row, const Tensor& x) {
    return moved_to(x, stack.data().storage, stack.data().offset + row * stack.strides()[0]);
}

bool do_the_same(const Graph& a, const Graph& b) {
    if (a != b) {
        return false;
    }
    const std::vector<bool> is_input = a.input_buffers();
    for (std::size_t i = 0; i < a.buffers.size(); ++i) {
        const Tensor& x = a.buffers[i].source;
        const Tensor& y = b.buffers[i].source;
        if (!comes_from_outside(a.buffers[i]) || is_input[i]) {
            continue;
        }
        if (a.device != Device::shape_only() ? x.data().storage != y.data().storage
            : has_data(x) && has_data(y)     ? !have_equal_values(x, y)
                                             : x.id() != y.id()) {
            return false;
        }
    }
    return true;
}

std::int32_t LoopBuilder::find(const Tensor& x) const {
    const auto found = std::ranges::find_if(step_.buffers, [&](const GraphBuffer& buffer) {
        return !buffer.source.is_none() && buffer.source.data().storage == x.data().storage;
    });
    return found != step_.buffers.end() ? found->storage->buffer : -1;
}

void LoopBuilder::carry(const Tensor& before, const Tensor& after, const Tensor& start, const Tensor& stack) {
    states_.push_back({find(before), start});
    next_states_.push_back({find(after), stack});
}

void LoopBuilder::feed(const Tensor& x, const Tensor& stack) {
    if (const std::int32_t buffer = find(x); buffer >= 0) {
        read_.push_back({buffer, stack});
    }
}

void LoopBuilder::collect(const Tensor& y, const Tensor& stack) { written_.push_back({find(y), stack}); }

void LoopBuilder::feed_random_state(std::size_t node, const Tensor& states) {
    step_.nodes[node].inputs = {step_.add_value({2}, DType::int64, Role::outside)};
    read_.push_back({buffer_of(step_.nodes[node].inputs[0]), states});
}

std::vector<bool> LoopBuilder::varying() const {
    std::vector<bool> varies(step_.buffers.size());
    for (const std::vector<Port>* ports : {&states_, &read_, &next_states_, &written_}) {
        std::ranges::for_each(*ports, [&](const Port& port) { varies[port.buffer] = true; });
    }
    for (const Node& node : step_.nodes) {
        for_each_present(node.outputs, [&](const Tensor& y) {
            varies[buffer_of(y)] = varies[buffer_of(y)] || comes_from_outside(step_.buffer(y));
        });
    }
    mark_dependants(step_, varies);
    return varies;
}

std::vector<std::pair<Tensor, Tensor>> LoopBuilder::collect_kept() {
    const std::vector<bool> varies = varying();
    const std::vector<Graph::Extent> extents = step_.extents();
    std::vector<std::pair<Tensor, Tensor>> kept;
    for (std::int32_t i = 0; i < std::ssize(step_.buffers); ++i) {
        const GraphBuffer& buffer = step_.buffers[i];
        if (const std::optional<DType> dtype = extents[i].dtype;
            dtype && buffer.role == Role::kept && varies[i] && !has(written_, i) && !has(next_states_, i)) {
            const Tensor y = wrap_storage(buffer.source.data().storage, {buffer.bytes / element_bytes(*dtype)}, *dtype,
                                          step_.device, Layout::channels_first);
            written_.push_back({i, kept.emplace_back(y, stack_like(y, count_)).second});
        }
    }
    return kept;
}

/// The real tensor for an operand that is the same in every turn.
Tensor LoopBuilder::outside(const Tensor& x) {
    GraphBuffer& buffer = step_.buffer(x);
    if (!comes_from_outside(buffer)) {
        buffer.source = empty({buffer.bytes}, DType::uint8, step_.device);
        static_cast<PackedGraph::Buffer&>(buffer) = {Role::outside, buffer.family};
        buffer.is_value = false;
    }
    return moved_to(x, buffer.source.data().storage);
}

void LoopBuilder::hoist_products() {
    const Matcher match(step_);
    const std::vector<bool> varies = varying();
    // A factor's values in all turns, as (count * depth, ...). One that no stack has yet gets one, in the same order.
    const auto stack_of = [&](const Tensor& factor) {
        for (const std::vector<Port>* ports : {&read_, &written_}) {
            if (const auto port = std::ranges::find(*ports, buffer_of(factor), &Port::buffer); port != ports->end()) {
                return port->stack;
            }
        }
        const Index size = step_.buffer(factor).bytes / static_cast<Index>(element_bytes(factor.dtype()));
        const Tensor stack = stack_like(strided_view(factor, {size}, {1}), count_);
        return written_.emplace_back(Port{buffer_of(factor), sliced_view(stack, 0, count_ - 1, count_, -1)}).stack;
    };
    const auto can_stack = [&](const Tensor& factor, const Node& product) {
        const std::int32_t buffer = buffer_of(factor);
        const std::vector<std::int32_t>& writers = match.uses(factor).writers;
        const bool is_complete =
            !comes_from_outside(step_.buffer(factor)) && !writers.empty() && &step_.nodes[writers.back()] < &product;
        return varies[buffer] && (has(read_, buffer) || (is_complete && !has(next_states_, buffer)));
    };
    std::vector<bool> hoisted(step_.nodes.size());
    for (const Node& add : step_.nodes) {
        const bool accumulates = add.op == Op(op::Binary{BinaryOp::add}) &&
                                 is_same_view(add.outputs[0], add.inputs[0]) &&
                                 comes_from_outside(step_.buffer(add.outputs[0]));
        const Node* product = accumulates && match.is_read_once(add.inputs[1]) ? match.writer(add.inputs[1]) : nullptr;
        if (product == nullptr || product->op != Op(op::Matmul{}) || product->inputs.size() != 2 ||
            product->outputs[0].rank() != 2 || !can_stack(product->inputs[0], *product) ||
            !can_stack(product->inputs[1], *product)) {
            continue;
        }
        const std::array factors{transposed_view(product->inputs[0]), product->inputs[1]};
        afterwards_.emplace_back([factors, stacks = std::array{stack_of(factors[0]), stack_of(factors[1])},
                                  total = outside(add.outputs[0]), term = add.inputs[1], like = product->outputs[0],
                                  count = count_] {
            // The turns of a gradient go backwards, so the rows are turned round to lie as they do in memory.
            const auto all = [&](std::size_t i) {
                const Tensor rows = rows_as(sliced_view(stacks[i], 0, count - 1, count, -1), factors[i]);
                return reshaped(rows, {count * rows.shape()[1], rows.shape()[2]});
            };
            const Tensor sum = emitted("matmul", op::Matmul{}, empty_like(like), {transposed_view(all(0)), all(1)});
            detail::emit("add", op::Binary{BinaryOp::add}, total, {total, moved_to(term, sum.data().storage)});
        });
        hoisted[&add - step_.nodes.data()] = true;
    }
    erase_marked(step_.nodes, hoisted);
}

/// The copies do not change from turn to turn, and so move out of the loop.
void LoopBuilder::transpose_weights() {
    const std::vector<bool> varies = varying();
    std::vector<std::pair<std::size_t, Node>> copies;
    for (std::size_t i = 0; i < step_.nodes.size(); ++i) {
        Node& node = step_.nodes[i];
        if (const auto* how = node.as<op::Matmul>(); how != nullptr && how->b_is_weight) {
            if (const Tensor& weight = node.inputs[op::Matmul::b];
                !varies[buffer_of(weight)] && weight.shape()[0] > 1) {
                copies.emplace_back(i, read_transposed(step_, node));
            }
        }
    }
    insert_nodes(step_.nodes, std::move(copies));
}

void LoopBuilder::emit(const char* name) {
    step_.inputs.clear();
    step_.outputs.clear();
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    const auto connect = [&](std::int32_t buffer, const Tensor& operand, bool is_output) {
        const Tensor inside = wrap_storage(step_.buffers[buffer].storage, {}, operand.dtype(), step_.device, {});
        (is_output ? step_.outputs : step_.inputs).push_back(inside);
        (is_output ? outputs : inputs).push_back(operand);
    };
    for (GraphBuffer& buffer : step_.buffers) {
        buffer.role = buffer.role == Role::kept ? Role::inner : buffer.role;
    }
    for (const std::vector<Port>* ports : {&states_, &read_, &next_states_, &written_}) {
        for (const auto& [buffer, stack] : *ports) {
            const bool is_output = ports == &next_states_ || ports == &written_;
            step_.buffers[buffer].role = is_output ? Role::kept : step_.buffers[buffer].role;
            connect(buffer, stack, is_output);
        }
    }
    eliminate_dead_code(step_);
    if (step_.device == Device::cpu() && count_ > 1) {
        transpose_weights();
    }

    const std::vector<bool> varies = varying();
    std::erase_if(step_.nodes, [&](Node& node) {
        const auto changes = [&](const Tensor& x) { return !x.is_none() && varies[buffer_of(x)]; };
        if (std::ranges::any_of(node.inputs, changes) || std::ranges::any_of(node.outputs, changes)) {
            return false;
        }
        for_each_present(node.inputs, [&](Tensor& x) { x = outside(x); });
        for_each_present(node.outputs, [&](Tensor& y) { y = outside(y); });
        detail::emit(node.name, node.op, node.outputs, node.inputs);
        return true;
    });

    // The rest of what the step uses comes in from its first byte on, so that the body is the same wherever that lies.
    const std::vector<bool> is_port = step_.input_buffers();
    const std::vector<Graph::Extent> extents = step_.extents();
    std::vector<Index> first_bytes(extents.size());
    for (std::int32_t i = 0; i < std::ssize(extents); ++i) {
        const auto& [bytes, dtype, written] = extents[i];
        if (!dtype || is_port[i] || !comes_from_outside(step_.buffers[i])) {
            continue;
        }
        const auto size = static_cast<Index>(element_bytes(*dtype));
        const Index first = bytes.begin / size & -aligned_elements(*dtype, step_.device);
        first_bytes[i] = first * size;
        const Tensor used = make_tensor(step_.buffers[i].source.data().storage, first, {bytes.end / size - first}, {1},
                                        *dtype, step_.device, Layout::channels_first);
        connect(i, used, false);
        if (written) {
            outputs.push_back(used);
            mark_overwritten(used);
        }
    }
    step_.for_each_operand([&](Tensor& x) {
        if (const Index shift = first_bytes[buffer_of(x)]; shift != 0) {
            x = moved_to(x, x.data().storage, -shift / static_cast<Index>(element_bytes(x.dtype())));
        }
    });
    if (!step_.nodes.empty()) {
        detail::emit(name, op::Loop{sealed(std::move(step_)), {}, count_, states_.size(), read_.size()}, outputs,
                     inputs);
    }
    std::ranges::for_each(afterwards_, [](const auto& work) { work(); });
}

op::Loop make_loop(Graph body, std::optional<Graph> first, Index count, std::size_t states,
                   std::vector<Tensor>& operands) {
    op::Loop loop{{}, {}, count, states, operands.size() - states};
    const auto seal = [&](Graph given) {
        Graph graph = simplified(std::move(given));
        graph.inputs.resize(operands.size());
        std::vector<bool> is_input = graph.input_buffers();
        std::vector<Tensor> others;
        graph.for_each_operand([&](const Tensor& x) {
            if (comes_from_outside(graph.buffer(x)) && !is_input[buffer_of(x)]) {
                is_input[buffer_of(x)] = true;
                others.push_back(x);
                operands.push_back(graph.buffer(x).source);
            }
        });
        graph.inputs.insert(graph.inputs.end(), others.begin(), others.end());
        return sealed(std::move(graph));
    };
    loop.body = seal(std::move(body));
    if (first) {
        first->inputs.insert(first->inputs.begin(), states, Tensor());
        loop.first = seal(std::move(*first));
    }
    return loop;
}

}  // namespace fluxnn::detail
