// Runs a graph's nodes. Those that read only constants and shapes run on the host, by the same operators, where neither
// a graph capture nor an exporter sees them.
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/planner.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// A larger value is left to the device's ops.
constexpr Index max_known_size = 65'536;

template <class Make>
Tensor made_aside(const Make& make) {
    Tensor made;
    run_aside([&] { made = make(); });
    return made;
}

bool host_needs(const Graph& graph, const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [&](Slot slot) { return slot != absent && graph.variables[slot].host_needs; });
}

Values evaluate(const Site& site) {
    return std::visit(Overloaded{[&](TensorFunction f) { return Values{{f(site[0])}}; },
                                 [&](Tensor (*f)(const Site&)) { return Values{{f(site)}}; },
                                 [&](Tensors (*f)(const Site&)) { return values_of(f(site)); },
                                 [&](Values (*f)(const Site&)) { return f(site); }},
                      site.node.op->function);
}

template <class T>
std::vector<T> elements_of(const Value& value) {
    const Tensor& x = value.tensor;
    if (x.is_none() || !value.known) {
        return x.is_none() ? std::vector<T>() : x.to_vector<T>();
    }
    const Tensor plain = x.dtype() == dtype_of<T> && is_dense(x)
                             ? x
                             : made_aside([&] { return copy_of(x, dtype_of<T>, Layout::channels_first); });
    const auto* first = static_cast<const T*>(memory_to_read(plain));
    return {first, first + plain.size()};
}

}  // namespace

Values values_of(const Tensors& tensors) {
    Values values(tensors.size());
    std::ranges::transform(tensors, values.begin(), [](const Tensor& x) { return Value{x}; });
    return values;
}

Value known_value(Scalar number, DType dtype) {
    return {made_aside([&] { return full({}, number, {.dtype = dtype}); }), true};
}

Scalar scalar_in(const Value& value) {
    require<ShapeError>(value.tensor.size() == 1, "expected one number, got shape ", value.tensor.shape());
    return is_floating(value.tensor.dtype()) ? Scalar(elements_of<double>(value)[0]) : elements_of<Index>(value)[0];
}

Run::Run(const Graph& graph, const Tensors& weights, Memory& memory, Setting setting)
    : graph(graph), setting(std::move(setting)), memory_(memory) {
    values.reserve(graph.variables.size());
    for (const Variable& variable : graph.variables) {
        values.push_back({variable.constant, !variable.constant.is_none()});
    }
    for (std::size_t i = 0; i < weights.size(); ++i) {
        values[graph.weights[i].slot].tensor = weights[i];
    }
}

Values Run::run(const Block& block, const Values& inputs) {
    require(inputs.size() == block.inputs.size(), "its subgraph takes ", block.inputs.size(), " inputs, not ",
            inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (block.inputs[i] != absent) {
            values[block.inputs[i]] = inputs[i];
        }
    }
    for (const Node& node : block.nodes) {
        try {
            run_node(node);
        } catch (Error& error) {
            // A node in a subgraph has already taken the blame.
            std::exchange(has_blamed_, true) ? error.locate(node.title()) : error.blame(node.title());
            throw;
        }
    }
    Values outputs;
    for (const Slot output : block.outputs) {
        outputs.push_back(output == absent ? Value() : values[output]);
    }
    return outputs;
}

void Run::run_node(const Node& node) {
    Values outputs = may_run_on_host(node) ? run_on_host(node) : Values();
    if (outputs.empty()) {
        outputs = evaluate({*this, node, setting.device});
    }
    for (const Slot slot : node.last_uses) {
        values[slot] = {};
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != absent) {
            require(i < outputs.size() && (!outputs[i].tensor.is_none() || outputs[i].sequence), "output ", i,
                    " is not supported");
            values[node.outputs[i]] = std::move(outputs[i]);
        }
    }
}

bool Run::may_run_on_host(const Node& node) const {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != absent && node.op->role(i) != Role::like && !values[node.inputs[i]].known) {
            return false;
        }
    }
    return node.op->placement == Placement::host ||
           (node.op->placement == Placement::host_if_needed && host_needs(graph, node));
}

bool Run::makes_little(const Node& node) {
    const Listener keeps_it_from_an_exporter(Device::shape_only(), true, [](const OpCall& /*call*/) { return false; });
    return std::ranges::all_of(evaluate({*this, node, Device::shape_only()}), [](const Value& output) {
        return output.tensor.is_none() || output.tensor.size() <= max_known_size;
    });
}

Values Run::run_on_host(const Node& node) {
    Integers key{setting.precision ? static_cast<Index>(*setting.precision) : -1};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] == absent) {
            continue;
        }
        const Tensor& x = values[node.inputs[i]].tensor;
        if (node.op->role(i) == Role::like) {
            key.push_back(static_cast<Index>(x.dtype()));
            key.insert(key.end(), x.shape().begin(), x.shape().end());
        } else {
            key.push_back(static_cast<Index>(x.id()));
        }
    }
    Memory::Entry& entry = memory_.entries[&node];
    if (entry.key == key) {
        return entry.outputs;
    }
    Values outputs;
    run_aside([&] { outputs = makes_little(node) ? evaluate({*this, node, Device::cpu()}) : Values(); });
    require(!outputs.empty() || !host_needs(graph, node), "arithmetic on shapes may make at most ", max_known_size,
            " numbers");
    for (Value& output : outputs) {
        output.known = !output.tensor.is_none();
    }
    entry = {std::move(key), outputs};
    return outputs;
}

Tensor Run::placed(const Value& value, Device device) const {
    require(!value.sequence, "expected a tensor, got a sequence");
    const Tensor& x = value.tensor;
    if (!value.known) {
        return x;
    }
    const DType dtype = is_floating(x.dtype()) ? setting.precision.value_or(x.dtype()) : x.dtype();
    if (x.dtype() == dtype && device == Device::cpu()) {
        return x;
    }
    // A number needs no upload, and an exporter can tell how it depends on the shapes.
    return x.size() == 1 ? full(x.shape(), scalar_in(value), {dtype, device})
                         : made_aside([&] { return to(cast(x, dtype), device); });
}

void Run::count_iterations(Index count) {
    constexpr Index most = 1'000'000;
    require(count <= most - iterations_, "a call's loops may go round at most ", most, " times");
    iterations_ += count;
}

Tensors Site::all() const {
    Tensors inputs(node.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = (*this)[i];
    }
    return inputs;
}

Integers Site::integers(std::size_t i) const { return elements_of<Index>(value(i)); }
Floats Site::floats(std::size_t i) const { return elements_of<double>(value(i)); }

std::optional<double> Site::known_number(std::size_t i) const {
    return value(i).known && value(i).tensor.size() == 1 ? std::optional(floats(i)[0]) : std::nullopt;
}

TensorOptions Site::options(DType dtype) const {
    return {is_floating(dtype) ? run.setting.precision.value_or(dtype) : dtype, device, run.setting.rng};
}

Tensor Site::table(const Shape& shape, const Integers& values) const {
    return made_aside([&] { return to(tensor<Index>(shape, values), device); });
}

Tensor Site::table(const Shape& shape, const Floats& values, DType dtype) const {
    return made_aside([&] { return to(cast(tensor<double>(shape, values), dtype), device); });
}

}  // namespace fluxnn::detail::onnx_import
