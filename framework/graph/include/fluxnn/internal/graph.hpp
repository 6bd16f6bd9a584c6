// A recording in the form that rewrites work on. Its tensors lie in storages that stand for buffers.
#pragma once

#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/fused_formula.hpp>

namespace fluxnn::detail {

struct Node {
    const char* name;
    Op op;
    std::vector<Tensor> outputs;
    std::vector<Tensor> inputs;
    Phase phase;

    OpCall call() const { return {name, op, outputs, inputs}; }
    template <class Kind>
    const Kind* as() const {
        return std::get_if<Kind>(&op);
    }
};

struct GraphBuffer : PackedGraph::Buffer {
    std::int32_t binding;  ///< its number in the recording
    std::shared_ptr<Storage> storage;
    /// Made by the program, and written once and whole: a value, which a rewrite may compute at another time.
    bool is_value = false;
};

inline std::int32_t buffer_of(const Tensor& x) { return x.data().storage->buffer; }

/// Whether two tensors are the same elements of the same buffer, or both none.
bool is_same_view(const Tensor& a, const Tensor& b);
/// The same view of another buffer.
Tensor moved_to(const Tensor& x, const GraphBuffer& buffer);

struct Graph {
    /// An op that overwrites all of an inner buffer gets a new one, so that most buffers are values.
    Graph(const PackedGraph& packed, Device device);

    const GraphBuffer& buffer(const Tensor& x) const { return buffers[buffer_of(x)]; }
    bool is_inner_value(const Tensor& x) const { return buffer(x).is_value && buffer(x).role == Role::inner; }
    bool covers_its_buffer(const Tensor& x) const { return std::cmp_equal(byte_count(x), buffer(x).bytes); }
    Tensor new_value(const Shape& shape, DType dtype);

    /// For each buffer, the nodes that write it and those that read it, in order. A node may come twice.
    struct Uses {
        std::vector<std::int32_t> writers;
        std::vector<std::int32_t> readers;
    };
    std::vector<Uses> uses() const;

    Device device;
    std::vector<GraphBuffer> buffers;
    std::vector<Node> nodes;

private:
    std::int32_t add_inner_buffer(Index bytes);
};

/// Calls `body` on each tensor that is not none.
template <class Tensors, class Body>
void for_each_present(Tensors& tensors, const Body& body) {
    for (auto& x : tensors) {
        if (!x.is_none()) {
            body(x);
        }
    }
}

inline void erase_marked(std::vector<Node>& nodes, const std::vector<bool>& marked) {
    std::erase_if(nodes, [&](const Node& node) { return marked[&node - nodes.data()]; });
}

/// Whether the op may raise an error, which no rewrite may drop or move.
bool can_fail(const Node& node);

}  // namespace fluxnn::detail
