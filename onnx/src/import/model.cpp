#include <fluxnn/internal/layer_support.hpp>

#include "import/operator.hpp"

namespace fluxnn {

using namespace detail;
using namespace detail::onnx_import;

namespace {

OnnxModel imported(const Input& input, const std::filesystem::path& path, const OnnxImportOptions& options) {
    return allocating(input.name(), [&] {
        onnx_import::Graph graph = read_graph(input, path, options.outputs);
        choose_inputs(graph, options);
        return finished(std::move(graph), options);
    });
}

/// What `f32` or `f64` has made of the weights, if that is not what they were.
std::optional<DType> precision_of(const onnx_import::Graph& graph, const Tensors& weights) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
        if (weights[i].dtype() != graph.weights[i].dtype) {
            return weights[i].dtype();
        }
    }
    return std::nullopt;
}

std::vector<OnnxPort> converted(std::vector<OnnxPort> ports, std::optional<DType> precision) {
    for (OnnxPort& port : ports) {
        port.dtype = precision && port.dtype && is_floating(*port.dtype) ? precision : port.dtype;
    }
    return ports;
}

void check_input(const OnnxPort& port, const Tensor& x) {
    require(!x.is_none(), "the input ", port, " is missing");
    require(x.dtype() == port.dtype, "expected ", port, ", got ", x.dtype(), ". Convert it with cast<T>(x).");
    const auto fits = [](Index declared, Index length) { return declared < 0 || declared == length; };
    require<ShapeError>(!port.shape || std::ranges::equal(*port.shape, x.shape(), fits), "expected ", port,
                        ", got shape ", x.shape(),
                        port.shape && port.shape->size() == x.rank()
                            ? ". Only the axes that were exported as dynamic take other lengths."
                            : "");
}

}  // namespace

OnnxModel onnx_import::finished(Graph graph, const OnnxImportOptions& options) {
    arrange(graph);
    bind_operators(graph);
    infer_types(graph);
    choose_weights(graph, options);
    fuse_patterns(graph);
    arrange(graph);
    return OnnxModel(std::move(graph));
}

std::ostream& operator<<(std::ostream& out, const OnnxPort& port) {
    out << port.name;
    if (port.dtype) {
        out << ": " << *port.dtype;
    }
    if (!port.shape) {
        return out;
    }
    out << " (";
    for (Index axis = 0; axis < port.shape->size(); ++axis) {
        const Index length = (*port.shape)[axis];
        const bool is_named = axis < std::ssize(port.axis_names) && !port.axis_names[axis].empty();
        out << (axis > 0 ? ", " : "") << (length >= 0 ? text(length) : is_named ? port.axis_names[axis] : "?");
    }
    return out << ')';
}

OnnxModel::OnnxModel(onnx_import::Graph graph) : memory_(std::make_shared<Memory>()) {
    for (Weight& weight : graph.weights) {
        weights_.push_back(std::exchange(weight.value, {}));
        if (!weight.trainable) {
            mark_as_state(weights_.back());
        }
    }
    graph_ = std::make_shared<const onnx_import::Graph>(std::move(graph));
}

Tensors OnnxModel::apply(const Tensors& values) const {
    const onnx_import::Graph& graph = *graph_;
    const std::optional<DType> precision = precision_of(graph, weights_);
    Device device = weights_.empty() ? Device::cpu() : weights_.front().device();
    const std::vector<OnnxPort> ports = converted(graph.inputs, precision);
    Values inputs(ports.size());
    try {
        require(values.size() <= inputs.size(), "expected ", inputs.size(), inputs.size() == 1 ? " input" : " inputs",
                ", got ", values.size());
        bool has_device = !weights_.empty();
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const Tensor x = i < values.size() ? values[i] : Tensor();
            if (!x.is_none() || graph.main.inputs[i] != absent) {
                check_input(ports[i], x);
                device = std::exchange(has_device, true) ? common_device("", device, x) : x.device();
                inputs[i].tensor = x;
            }
        }
    } catch (Error& error) {
        error.blame("OnnxModel");
        throw;
    }

    const std::unique_lock lock(memory_->mutex, std::try_to_lock);
    Memory own;
    Run run(graph, weights_, lock ? *memory_ : own, {device, precision, mode_, rng_});
    Tensors outputs;
    for (const Value& output : allocating("OnnxModel", [&] { return run.run(graph.main, inputs); })) {
        // What is known belongs to the graph or is remembered, so the caller gets a copy.
        const Tensor y = run.placed(output, device);
        outputs.push_back(output.known ? deepcopy(y) : y);
    }
    report_outputs(this, typeid(OnnxModel), outputs);
    return outputs;
}

std::vector<OnnxPort> OnnxModel::inputs() const { return converted(graph_->inputs, precision_of(*graph_, weights_)); }
std::vector<OnnxPort> OnnxModel::outputs() const { return converted(graph_->outputs, precision_of(*graph_, weights_)); }
const std::map<std::string, std::int64_t>& OnnxModel::operators() const { return graph_->operator_counts; }

const Tensor& OnnxModel::weight(std::string_view name) const {
    const auto found = std::ranges::find(graph_->weights, name, &Weight::name);
    if (found == graph_->weights.end()) {
        throw ArgumentError("OnnxModel",
                            text("no parameter or buffer is named ", quote(name), ". named_tensors lists them."));
    }
    return weights_[found - graph_->weights.begin()];
}

std::string OnnxModel::describe() const {
    return text("OnnxModel(", comma_list(graph_->inputs, &OnnxPort::name), " => ",
                comma_list(graph_->outputs, &OnnxPort::name), ')');
}

void OnnxModel::fluxnn_walk(Walker& walker) {
    walker.layer(layer_info(*this, "OnnxModel"));
    for (const std::vector<OnnxPort>* ports : {&graph_->inputs, &graph_->outputs}) {
        std::ranges::for_each(*ports, [&](const OnnxPort& port) { walker.port(port.name, ports == &graph_->outputs); });
    }
    for (std::size_t i = 0; i < weights_.size(); ++i) {
        walker.enter({graph_->weights[i].name});
        walker.tensor(weights_[i], graph_->weights[i].trainable);
        walker.leave();
    }
    walk_child(walker, {"mode"}, mode_);
    walk_child(walker, {"rng"}, rng_);
}

OnnxModel import_onnx(const std::filesystem::path& path, const OnnxImportOptions& options) {
    return imported(Input(path), path, options);
}

OnnxModel import_onnx(std::span<const std::byte> bytes, const OnnxImportOptions& options) {
    return imported(Input(bytes), {}, options);
}

}  // namespace fluxnn
