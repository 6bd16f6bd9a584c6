#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/update_op.hpp>

namespace fluxnn::detail {

void emit_update(const char* name, UpdateRule rule, std::span<const UpdateItem> items) {
    std::vector<Tensor> outputs;
    std::vector<Tensor> inputs;
    outputs.reserve(outputs_per_update_item * items.size());
    inputs.reserve(inputs_per_update_item * items.size());
    for (const auto& [parameter, gradient, change, moments, numbers, gate, rows] : items) {
        for (const Tensor* y : {&parameter, &change, &moments[0], &moments[1], &moments[2], &numbers}) {
            outputs.push_back(*y);
        }
        for (const Tensor* x : {&gradient, &gate, &rows}) {
            inputs.push_back(*x);
        }
    }
    if (!items.empty()) {
        emit(name, op::Update{rule}, outputs, inputs);
    }
}

std::vector<UpdateItem> update_items(const OpCall& call) {
    std::vector<UpdateItem> items;
    items.reserve(call.inputs.size() / inputs_per_update_item);
    for (std::size_t i = 0; i < call.inputs.size() / inputs_per_update_item; ++i) {
        const auto y = call.outputs.begin() + static_cast<Index>(i * outputs_per_update_item);
        const auto x = call.inputs.begin() + static_cast<Index>(i * inputs_per_update_item);
        // A graph keeps no empty tensors, which a frozen parameter is.
        Tensor parameter = y[0].is_none() ? empty({0}, DType::float32, y[5].device()) : y[0];
        items.push_back({std::move(parameter), x[0], y[1], {y[2], y[3], y[4]}, y[5], x[1], x[2]});
    }
    return items;
}

}  // namespace fluxnn::detail
