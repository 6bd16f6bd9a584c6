#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/fused_formula.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/internal/perform.hpp>

#include <ranges>

namespace fluxnn::detail {
namespace {

using Tensors = std::vector<Tensor>;

/// None for an op that is no view.
Tensor as_view(const Op& op, const Tensor& x, const Shape& shape) {
    if (const auto* slice = std::get_if<op::Slice>(&op)) {
        return sliced_view(x, slice->axis, slice->first, shape[slice->axis], slice->step);
    }
    if (const auto* permute = std::get_if<op::Permute>(&op)) {
        return permuted_view(x, permute->order);
    }
    return is_any_of<op::Reshape>(op)     ? reshaped(x, shape)
           : is_any_of<op::Broadcast>(op) ? broadcast_view(x, shape)
                                          : Tensor();
}

/// Gives the inputs what the op asks of them, and returns its result's layout.
Layout arrange(const Op& op, Tensors& inputs, Index rank) {
    const auto make_dense_from = [&](std::size_t first) {
        for (Tensor& x : inputs | std::views::drop(first)) {
            x = x.is_none() ? x : dense(x);
        }
    };
    if (is_any_of<op::Matmul, op::Recur>(op)) {
        make_dense_from(is_any_of<op::Matmul>(op) ? 2 : 0);
        return Layout::channels_first;
    }
    if (is_any_of<op::Attend>(op)) {
        std::transform(inputs.begin(), inputs.begin() + op::Attend::bias, inputs.begin(), with_plain_rows);
    }
    if (is_any_of<op::Convolve, op::Pool, op::BatchNorm>(op)) {
        const Layout layout = is_any_of<op::BatchNorm>(op) ? inputs[0].layout() : Layout::channels_last;
        const std::uint64_t given = inputs[0].id();
        inputs[0] = dense(inputs[0], layout);
        if (!is_any_of<op::Pool>(op)) {
            make_dense_from(1);
        } else if (inputs.size() > 1 && !inputs[1].is_none()) {
            inputs[1] = inputs[1].id() == given ? inputs[0] : dense(inputs[1], layout);
        }
        return layout;
    }
    const bool follows = std::ranges::any_of(inputs, [&](const Tensor& x) {
        return !x.is_none() && x.rank() == rank && x.layout() == Layout::channels_last;
    });
    const Layout layout = follows ? Layout::channels_last : Layout::channels_first;
    // A formula reduces only axes that are neighbours in memory.
    if (const auto* formula = std::get_if<op::Evaluate>(&op);
        formula != nullptr && !formula->axes.empty() && !are_neighbours_in_memory(inputs[0], formula->axes)) {
        inputs[0] = dense(inputs[0]);
        return Layout::channels_first;
    }
    return layout;
}

Tensor turn_of(const Tensor& sequence, Index turn) {
    return reshaped(sliced_view(sequence, 0, turn, 1), sequence.shape().from(1));
}

/// A loop without a `first` turn, as one node whose body has real layouts.
Tensors repeated(const char* name, const op::Loop& loop, const Tensors& inputs, Device device,
                 const Substitute& substitute) {
    const auto row_major = [](const Tensor& x) {
        return x.is_none() ? x : copy_of(x, x.dtype(), Layout::channels_first);
    };
    Tensors given = inputs;
    const std::size_t moving = loop.states + loop.sequences;
    for (std::size_t i = 0; i < moving; ++i) {
        given[i] = i < loop.states ? row_major(inputs[i]) : empty(inputs[i].shape().from(1), inputs[i].dtype(), device);
    }
    Listener listener(device, true);
    Tensors results = perform(*loop.body, given, device, substitute);
    std::ranges::transform(results, results.begin(), row_major);
    LoopBuilder builder(listener.finish({given.begin(), given.begin() + static_cast<Index>(moving)}, results),
                        loop.count);
    for (std::size_t i = loop.states; i < moving; ++i) {
        const Tensor stack = stack_like(given[i], loop.count);
        emit(name, op::Copy{}, rows_as(stack, given[i]), inputs[i]);
        builder.feed(given[i], stack);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
        if (const Tensor y = results[i]; !y.is_none()) {
            const Tensor stack = stack_like(y, i < loop.states ? 2 : loop.count);
            i < loop.states ? builder.carry(given[i], y, given[i], stack) : builder.collect(y, stack);
            results[i] = i < loop.states ? row_as(stack, (loop.count - 1) % 2, y) : rows_as(stack, y);
        }
    }
    builder.emit(name);
    return results;
}

Tensor stacked(const Tensors& parts, Index count, Device device) {
    return emitted("cat", op::Concatenate{0}, empty(with_length(parts[0].shape(), 0, count), parts[0].dtype(), device),
                   parts);
}

Tensors perform_loop(const char* name, op::Loop loop, Tensors inputs, const Tensors& like, Device device,
                     const Substitute& substitute) {
    if (is_unrolled(loop, inputs, like)) {
        return unrolled(loop, std::move(inputs), device, substitute);
    }
    if (!loop.first) {
        return repeated(name, loop, inputs, device, substitute);
    }
    const Index count = std::exchange(loop.count, 1);
    const Tensors head = unrolled(loop, inputs, device, substitute);
    loop.count = count - 1;
    for (std::size_t i = 0; i < loop.states + loop.sequences; ++i) {
        inputs[i] = i < loop.states ? head[i] : sliced_view(inputs[i], 0, 1, loop.count);
    }
    Tensors results = repeated(name, loop, inputs, device, substitute);
    for (std::size_t i = loop.states; i < results.size(); ++i) {
        results[i] = stacked({head[i], results[i]}, count, device);
    }
    return results;
}

}  // namespace

bool draws_numbers(const Graph& graph) {
    return std::ranges::any_of(graph.nodes, [](const Node& node) {
        const auto* loop = node.as<op::Loop>();
        return loop != nullptr ? draws_numbers(*loop->body) || (loop->first && draws_numbers(*loop->first))
                               : node.as<op::Random>() != nullptr;
    });
}

bool is_unrolled(const op::Loop& loop, const Tensors& inputs, const Tensors& outputs) {
    constexpr Index least_count = 3;
    const auto is_empty = [](const Tensor& x) { return !x.is_none() && x.size() == 0; };
    return loop.count < least_count || std::ranges::any_of(inputs, is_empty) ||
           std::ranges::any_of(outputs, is_empty) || draws_numbers(*loop.body);
}

Tensors unrolled(const op::Loop& loop, Tensors inputs, Device device, const Substitute& substitute) {
    const Tensors given = inputs;
    Tensors results;
    std::vector<Tensors> parts(loop.body->outputs.size());
    for (Index turn = 0; turn < loop.count; ++turn) {
        for (std::size_t i = loop.states; i < loop.states + loop.sequences; ++i) {
            inputs[i] = turn_of(given[i], turn);
        }
        results = perform(turn == 0 && loop.first ? *loop.first : *loop.body, inputs, device, substitute);
        std::copy_n(results.begin(), loop.states, inputs.begin());
        for (std::size_t i = loop.states; i < results.size(); ++i) {
            Shape shape = results[i].shape();
            shape.insert(0, 1);
            parts[i].push_back(reshaped(results[i], shape));
        }
    }
    for (std::size_t i = loop.states; i < results.size(); ++i) {
        results[i] = stacked(parts[i], loop.count, device);
    }
    return results;
}

Tensors perform(const char* name, const Op& op, Tensors inputs, const Tensors& like, Device device) {
    if (const auto* loop = std::get_if<op::Loop>(&op); loop != nullptr && device != Device::shape_only()) {
        return perform_loop(name, *loop, std::move(inputs), like, device, {});
    }
    if (like.empty()) {  // a check
        emit(name, op, {}, inputs);
        return {};
    }
    if (Tensor view = inputs.empty() || inputs[0].is_none() ? Tensor() : as_view(op, inputs[0], like[0].shape());
        !view.is_none()) {
        return {view};
    }
    const Layout layout = arrange(op, inputs, like[0].is_none() ? 0 : like[0].rank());
    Tensors outputs;
    for (const Tensor& y : like) {
        outputs.push_back(y.is_none()                 ? y
                          : is_any_of<op::Attend>(op) ? empty_heads(y.shape(), inputs[0])
                                                      : empty(y.shape(), y.dtype(), device, layout));
    }
    if (is_any_of<op::ScatterAdd>(op)) {
        inputs[2] = emitted(name, op::Copy{}, outputs[0], inputs[2]);
    }
    emit(name, op, outputs, inputs);
    return outputs;
}

Tensors perform(const Graph& graph, const Tensors& inputs, Device device, const Substitute& substitute) {
    Tensors values(graph.buffers.size());
    std::ranges::transform(graph.buffers, values.begin(), &GraphBuffer::source);
    const auto assign = [&](const Tensors& names, const Tensors& given) {
        for (std::size_t i = 0; i < names.size(); ++i) {
            if (!names[i].is_none()) {
                values[buffer_of(names[i])] = given[i];
            }
        }
    };
    const auto look_up = [&](Tensors names) {
        for_each_present(names, [&](Tensor& x) { x = values[buffer_of(x)]; });
        return names;
    };
    assign(graph.inputs, inputs);
    for (const Node& node : graph.nodes) {
        Tensors given = look_up(node.inputs);
        if (const auto* loop = node.as<op::Loop>(); loop != nullptr && device != Device::shape_only()) {
            assign(node.outputs, perform_loop(node.name, *loop, std::move(given), node.outputs, device, substitute));
        } else if (const std::optional<Tensors> own = substitute ? substitute(node, given) : std::nullopt) {
            assign(node.outputs, *own);
        } else {
            assign(node.outputs, perform(node.name, node.op, std::move(given), node.outputs, device));
        }
    }
    return look_up(graph.outputs);
}

}  // namespace fluxnn::detail
