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
    if (is_any_of<op::Convolve, op::Pool, op::BatchNorm>(op)) {
        const Layout layout = is_any_of<op::BatchNorm>(op) ? inputs[0].layout() : Layout::channels_last;
        inputs[0] = dense(inputs[0], layout);
        if (!is_any_of<op::Pool>(op)) {
            make_dense_from(1);
        } else if (inputs.size() > 1 && !inputs[1].is_none()) {
            inputs[1] = inputs[0];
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
Tensors repeated(const char* name, const op::Loop& loop, const Tensors& inputs, Device device) {
    const auto row_major = [](const Tensor& x) {
        return x.is_none() ? x : copy_of(x, x.dtype(), Layout::channels_first);
    };
    Tensors given = inputs;
    const std::size_t moving = loop.states + loop.sequences;
    for (std::size_t i = 0; i < moving; ++i) {
        given[i] = i < loop.states ? row_major(inputs[i]) : empty(inputs[i].shape().from(1), inputs[i].dtype(), device);
    }
    Listener listener(device, true);
    Tensors results = perform(*loop.body, given, device);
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

}  // namespace

Tensors unrolled(const op::Loop& loop, Tensors inputs, Device device) {
    const Tensors given = inputs;
    Tensors results;
    std::vector<Tensors> parts(loop.body->outputs.size());
    for (Index turn = 0; turn < loop.count; ++turn) {
        for (std::size_t i = loop.states; i < loop.states + loop.sequences; ++i) {
            inputs[i] = turn_of(given[i], turn);
        }
        results = perform(turn == 0 && loop.first ? *loop.first : *loop.body, inputs, device);
        std::copy_n(results.begin(), loop.states, inputs.begin());
        for (std::size_t i = loop.states; i < results.size(); ++i) {
            Shape shape = results[i].shape();
            shape.insert(0, 1);
            parts[i].push_back(reshaped(results[i], shape));
        }
    }
    for (std::size_t i = loop.states; i < results.size(); ++i) {
        Shape shape = parts[i][0].shape();
        shape[0] = loop.count;
        results[i] = emitted("cat", op::Concatenate{0}, empty(shape, results[i].dtype(), device), parts[i]);
    }
    return results;
}

Tensors perform(const char* name, const Op& op, Tensors inputs, const Tensors& like, Device device) {
    if (const auto* loop = std::get_if<op::Loop>(&op); loop != nullptr && device != Device::shape_only()) {
        constexpr Index least_count = 3;
        const auto is_empty = [](const Tensor& x) { return !x.is_none() && x.size() == 0; };
        const bool repays = loop->count >= least_count && !loop->first && std::ranges::none_of(inputs, is_empty) &&
                            std::ranges::none_of(like, is_empty);
        return repays ? repeated(name, *loop, inputs, device) : unrolled(*loop, inputs, device);
    }
    if (Tensor view = inputs.empty() || inputs[0].is_none() ? Tensor() : as_view(op, inputs[0], like[0].shape());
        !view.is_none()) {
        return {view};
    }
    const Layout layout = arrange(op, inputs, like[0].is_none() ? 0 : like[0].rank());
    Tensors outputs;
    for (const Tensor& y : like) {
        outputs.push_back(y.is_none() ? y : empty(y.shape(), y.dtype(), device, layout));
    }
    if (is_any_of<op::ScatterAdd>(op)) {
        inputs[2] = emitted(name, op::Copy{}, outputs[0], inputs[2]);
    }
    emit(name, op, outputs, inputs);
    return outputs;
}

Tensors perform(const Graph& graph, const Tensors& inputs, Device device) {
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
        assign(node.outputs, perform(node.name, node.op, look_up(node.inputs), node.outputs, device));
    }
    return look_up(graph.outputs);
}

}  // namespace fluxnn::detail
