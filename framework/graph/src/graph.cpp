#include <fluxnn/internal/graph.hpp>

#include <bit>
#include <numeric>

namespace fluxnn::detail {
namespace {

/// Reads a recording's operands in turn.
class OperandReader {
public:
    OperandReader(const PackedGraph& packed, const Graph& graph)
        : current(packed.buffers.size()), next_(packed.operands.data()), graph_(graph) {
        std::iota(current.begin(), current.end(), 0);
    }

    std::vector<Tensor> read(std::size_t count) {
        std::vector<Tensor> tensors(count);
        for (Tensor& x : tensors) {
            const auto header = std::bit_cast<PackedGraph::Header>(*next_++);
            if (header.buffer < 0) {
                continue;
            }
            const Index offset = *next_++;
            Shape shape;
            Ints strides;
            while (shape.size() < header.rank) {
                shape.push_back(*next_++);
                strides.push_back(*next_++);
            }
            x = make_tensor(graph_.buffers[current[header.buffer]].storage, offset, shape, strides, header.dtype,
                            graph_.device, header.layout);
        }
        return tensors;
    }

    std::vector<std::int32_t> current;  ///< where each recorded buffer's contents are now

private:
    const Index* next_;
    const Graph& graph_;
};

bool adds_to_its_outputs(const Node& node) { return node.as<op::ScatterAdd>() || node.as<op::Update>(); }

}  // namespace

bool is_same_view(const Tensor& a, const Tensor& b) {
    if (a.is_none() || b.is_none()) {
        return a.is_none() && b.is_none();
    }
    return buffer_of(a) == buffer_of(b) && a.data().offset == b.data().offset && a.dtype() == b.dtype() &&
           a.shape() == b.shape() && a.strides() == b.strides();
}

Tensor moved_to(const Tensor& x, const GraphBuffer& buffer) {
    return make_tensor(buffer.storage, x.data().offset, x.shape(), x.strides(), x.dtype(), x.device(), x.layout());
}

bool can_fail(const Node& node) {
    const auto is_unchecked = [](const auto* how) { return how != nullptr && !how->checked; };
    return node.as<op::Require>() || node.as<op::CheckFinite>() || node.as<op::Update>() ||
           node.as<op::CrossEntropy>() || is_unchecked(node.as<op::Gather>()) ||
           is_unchecked(node.as<op::ScatterAdd>()) || is_unchecked(node.as<op::Scatter>());
}

Graph::Graph(const PackedGraph& packed, Device device) : device(device) {
    buffers.reserve(packed.buffers.size());
    for (const PackedGraph::Buffer& buffer : packed.buffers) {
        const auto number = static_cast<std::int32_t>(buffers.size());
        const bool borrowed = buffer.role == Role::borrowed || buffer.role == Role::numbers;
        buffers.push_back({buffer, number, std::make_shared<Storage>(Storage::Buffer{number, borrowed, true})});
    }
    OperandReader reader(packed, *this);
    std::vector<bool> written(buffers.size());
    nodes.reserve(packed.calls.size());
    for (const PackedGraph::Call& call : packed.calls) {
        Node& node = nodes.emplace_back(
            Node{call.name, call.op, reader.read(call.outputs), reader.read(call.inputs), call.phase});
        for_each_present(node.outputs, [&](Tensor& y) {
            const std::int32_t old = buffer_of(y);
            const std::int32_t recorded = buffers[old].binding;
            const bool replaces = covers_its_buffer(y) && !adds_to_its_outputs(node);
            if (replaces && written[recorded]) {
                const std::int32_t fresh = reader.current[recorded] = add_inner_buffer(buffers[old].bytes);
                buffers[fresh].binding = recorded;
                std::swap(buffers[fresh].role, buffers[old].role);
                y = moved_to(y, buffers[fresh]);
            }
            buffers[buffer_of(y)].is_value = replaces;
            written[recorded] = true;
        });
    }
}

std::int32_t Graph::add_inner_buffer(Index bytes) {
    const auto number = static_cast<std::int32_t>(buffers.size());
    buffers.push_back({{Role::inner, number, bytes},
                       -1,
                       std::make_shared<Storage>(Storage::Buffer{.number = number, .in_graph = true}),
                       true});
    return number;
}

Tensor Graph::new_value(const Shape& shape, DType dtype) {
    const std::int32_t number = add_inner_buffer(element_count(shape) * static_cast<Index>(element_bytes(dtype)));
    return wrap_storage(buffers[number].storage, shape, dtype, device, Layout::channels_first);
}

std::vector<Graph::Uses> Graph::uses() const {
    std::vector<Uses> all(buffers.size());
    for (std::int32_t i = 0; i < std::ssize(nodes); ++i) {
        for_each_present(nodes[i].outputs, [&](const Tensor& y) { all[buffer_of(y)].writers.push_back(i); });
        for_each_present(nodes[i].inputs, [&](const Tensor& x) { all[buffer_of(x)].readers.push_back(i); });
    }
    return all;
}

}  // namespace fluxnn::detail
