#include <fluxnn/creation.hpp>
#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/planner.hpp>

#include <bit>
#include <cstring>
#include <numeric>
#include <unordered_map>

namespace fluxnn::detail {
namespace {

std::shared_ptr<Storage> placeholder(std::int32_t number, Role role) {
    return std::make_shared<Storage>(Storage::Buffer{number, role == Role::borrowed || role == Role::numbers, true});
}

bool are_same_views(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
    return std::ranges::equal(a, b, is_same_view);
}

}  // namespace

bool are_alike(const Tensor& a, const Tensor& b) {
    return a.is_none() || b.is_none() ? a.is_none() == b.is_none() : a.dtype() == b.dtype() && a.shape() == b.shape();
}

bool lie_alike(const Tensor& a, const Tensor& b) {
    return are_alike(a, b) && (a.is_none() || a.strides() == b.strides());
}

bool is_same_view(const Tensor& a, const Tensor& b) {
    return lie_alike(a, b) && (a.is_none() || (buffer_of(a) == buffer_of(b) && a.data().offset == b.data().offset));
}

Tensor moved_to(const Tensor& x, std::shared_ptr<Storage> storage, Index shift) {
    return make_tensor(std::move(storage), x.data().offset + shift, x.shape(), x.strides(), x.dtype(), x.device(),
                       x.layout());
}

bool have_equal_values(const Tensor& a, const Tensor& b) {
    const Scoped with_values(context.drops_values, false);
    const auto on_host = [](const Tensor& x) {
        return dense(x.device() == Device::cpu() ? x : copy_to_device(x, Device::cpu()));
    };
    return a.id() == b.id() ||
           (are_alike(a, b) &&
            (a.size() == 0 || std::memcmp(memory_to_read(on_host(a)), memory_to_read(on_host(b)), byte_count(a)) == 0));
}

void insert_nodes(std::vector<Node>& nodes, std::vector<std::pair<std::size_t, Node>> added) {
    if (added.empty()) {
        return;
    }
    std::vector<std::vector<Node*>> before(nodes.size() + 1);
    for (auto& [place, node] : added) {
        before[place].push_back(&node);
    }
    std::vector<Node> all;
    all.reserve(nodes.size() + added.size());
    for (std::size_t i = 0; i < before.size(); ++i) {
        std::ranges::for_each(before[i], [&](Node* node) { all.push_back(std::move(*node)); });
        if (i < nodes.size()) {
            all.push_back(std::move(nodes[i]));
        }
    }
    nodes = std::move(all);
}

Graph::Graph(const PackedGraph& packed, Device device) : device(device) {
    buffers.reserve(packed.buffers.size());
    for (const PackedGraph::Buffer& buffer : packed.buffers) {
        const auto number = static_cast<std::int32_t>(buffers.size());
        buffers.push_back({buffer, number, placeholder(number, buffer.role)});
    }
    const Index* next = packed.operands.data();
    std::vector<Tensor> latest_of(buffers.size());
    const auto read = [&](std::size_t count) {
        std::vector<Tensor> tensors(count);
        for (Tensor& x : tensors) {
            const auto header = std::bit_cast<PackedGraph::Header>(*next++);
            if (header.buffer < 0) {
                continue;
            }
            const Index offset = *next++;
            Shape shape;
            Ints strides;
            while (shape.size() < header.rank) {
                shape.push_back(*next++);
                strides.push_back(*next++);
            }
            // Most operands repeat their buffer's last one. Sharing it keeps a long graph small.
            Tensor& latest = latest_of[header.buffer];
            if (latest.is_none() || latest.data().offset != offset || latest.shape() != shape ||
                latest.strides() != strides || latest.dtype() != header.dtype || latest.layout() != header.layout) {
                latest = make_tensor(buffers[header.buffer].storage, offset, shape, strides, header.dtype, device,
                                     header.layout);
            }
            x = latest;
        }
        return tensors;
    };
    nodes.reserve(packed.calls.size());
    for (const PackedGraph::Call& call : packed.calls) {
        nodes.push_back({call.name, call.op, read(call.outputs), read(call.inputs), call.phase,
                         static_cast<std::int32_t>(nodes.size())});
    }
}

Graph Graph::clone() const {
    Graph copy = *this;
    for (GraphBuffer& buffer : copy.buffers) {
        if (buffer.role != Role::constant && buffer.storage->constants == nullptr) {
            buffer.storage = placeholder(buffer.storage->buffer, buffer.role);
        }
    }
    copy.for_each_operand([&](Tensor& x) { x = moved_to(x, copy.buffer(x).storage); });
    return copy;
}

Graph Graph::part(std::vector<Node> own, std::vector<Tensor> given, std::vector<Tensor> results) const {
    Graph part({.operands = {}, .buffers = {buffers[0]}, .calls = {}}, device);
    part.nodes = std::move(own);
    part.inputs = std::move(given);
    part.outputs = std::move(results);
    std::unordered_map<std::int32_t, Tensor> moved;  // on shapes, a buffer has one view
    part.for_each_operand([&](Tensor& x) {
        const auto [entry, is_new] = moved.try_emplace(buffer_of(x));
        if (const GraphBuffer& old = buffer(x); is_new) {
            GraphBuffer& fresh = part.add_buffer(old.role, old.bytes);
            fresh.binding = buffer_of(x);
            fresh.counts_positions = old.counts_positions;
            fresh.source = old.source;
            entry->second = moved_to(x, fresh.storage);
        }
        x = entry->second;
    });
    return part;
}

void Graph::name_values() {
    std::vector<std::int32_t> current(buffers.size());  // where each buffer's contents are now
    std::iota(current.begin(), current.end(), 0);
    std::vector<bool> written(buffers.size());
    const auto follow = [&](Tensor& x) {
        if (const std::int32_t now = current[buffer_of(x)]; now != buffer_of(x)) {
            x = moved_to(x, buffers[now].storage);
        }
    };
    for (Node& node : nodes) {
        for_each_present(node.inputs, follow);
        const bool adds = node.call().adds_to_outputs();
        for_each_present(node.outputs, [&](Tensor& y) {
            const std::int32_t original = buffer_of(y);
            const bool replaces = covers_its_buffer(y) && !adds;
            if (replaces && written[original]) {
                GraphBuffer& fresh = add_buffer(Role::inner, buffers[original].bytes);
                GraphBuffer& old = buffers[std::exchange(current[original], fresh.storage->buffer)];
                fresh.binding = old.binding;
                std::swap(fresh.role, old.role);
                std::swap(fresh.source, old.source);
            }
            follow(y);
            buffer(y).is_value = replaces;
            written[original] = true;
        });
    }
    for_each_present(outputs, follow);
}

GraphBuffer& Graph::add_buffer(Role role, Index bytes) {
    const auto number = static_cast<std::int32_t>(buffers.size());
    return buffers.emplace_back(GraphBuffer{{role, number, bytes}, -1, placeholder(number, role), role == Role::inner});
}

Tensor Graph::add_value(const Shape& shape, DType dtype, Role role) {
    const Index bytes = role == Role::inner ? element_count(shape) * static_cast<Index>(element_bytes(dtype)) : 0;
    return wrap_storage(add_buffer(role, bytes).storage, shape, dtype, device, Layout::channels_first);
}

Tensor Graph::add_number(Scalar value, DType dtype) {
    Tensor number = add_value({}, dtype, Role::constant);
    GraphBuffer& added = buffers.back();
    run_aside([&] { added.source = full({}, value, {dtype, device}); });
    added.storage->block.pointer = added.source.data().storage->block.pointer;
    return number;
}

std::vector<bool> Graph::input_buffers() const {
    std::vector<bool> marked(buffers.size());
    for_each_present(inputs, [&](const Tensor& x) { marked[buffer_of(x)] = true; });
    return marked;
}

std::vector<Graph::Uses> Graph::uses() const {
    std::vector<Uses> all(buffers.size());
    for (std::int32_t i = 0; i < std::ssize(nodes); ++i) {
        for_each_present(nodes[i].outputs, [&](const Tensor& y) { all[buffer_of(y)].writers.push_back(i); });
        for_each_present(nodes[i].inputs, [&](const Tensor& x) { all[buffer_of(x)].readers.push_back(i); });
    }
    return all;
}

std::vector<Graph::Extent> Graph::extents() const {
    std::vector<Extent> all(buffers.size());
    const auto note = [&](const Tensor& x, bool written) {
        Extent& extent = all[buffer_of(x)];
        const IndexRange bytes = byte_range(x);
        if (!extent.dtype) {
            extent = {bytes, x.dtype()};
        }
        extent.bytes = {std::min(extent.bytes.begin, bytes.begin), std::max(extent.bytes.end, bytes.end)};
        extent.written = extent.written || written;
    };
    for (const Node& node : nodes) {
        for_each_present(node.inputs, [&](const Tensor& x) { note(x, false); });
        for_each_present(node.outputs, [&](const Tensor& y) { note(y, true); });
    }
    return all;
}

bool operator==(const Graph& a, const Graph& b) {
    const auto same_node = [](const Node& x, const Node& y) {
        return x.op == y.op && are_same_views(x.inputs, y.inputs) && are_same_views(x.outputs, y.outputs);
    };
    const auto same_buffer = [](const GraphBuffer& x, const GraphBuffer& y) {
        return x.role == y.role && x.bytes == y.bytes;
    };
    return are_same_views(a.inputs, b.inputs) && are_same_views(a.outputs, b.outputs) &&
           std::ranges::equal(a.nodes, b.nodes, same_node) && std::ranges::equal(a.buffers, b.buffers, same_buffer);
}

bool op::operator==(const Loop& a, const Loop& b) {
    const auto same = [](const auto& x, const auto& y) { return x == y || (x && y && *x == *y); };
    return a.count == b.count && a.states == b.states && a.sequences == b.sequences && same(a.body, b.body) &&
           same(a.first, b.first);
}

}  // namespace fluxnn::detail
