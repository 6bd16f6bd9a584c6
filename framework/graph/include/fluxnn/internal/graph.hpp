// The one form of a model that plans, Predictor, Streamer and export all read: a list of ops over numbered buffers.
//
// An operand is a tensor whose storage has no memory, and stands for a buffer. In a graph captured from shapes, each
// value is a buffer of its own, and views are nodes. In one captured from real tensors, a view is an operand's strides.
#pragma once

#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/storage.hpp>

namespace fluxnn::detail {

enum class Role : std::uint8_t {
    numbers,   ///< buffer 0: the host's numbers, which may differ from one run to the next
    inner,     ///< made in the graph, and gone by its end
    kept,      ///< made in the graph, and still wanted at its end
    outside,   ///< older than the graph
    borrowed,  ///< the same, in the user's own memory
    constant,  ///< has values that never change
};

/// The place in the numbers buffer, in steps of 8 bytes, that always holds zero.
inline constexpr Index zero_number = 0;

/// A graph as it is captured: flat, so that it is quick to write and to compare. It is the key that finds a plan, and
/// has nothing that may change between that plan's runs.
struct PackedGraph {
    struct Buffer {
        Role role;
        /// Buffers that may overlap have the same family. In a step, each view of an outside storage is a buffer of its
        /// own, so that a batch which moves along a data set gives the same graph.
        std::int32_t family;
        Index bytes = 0;  ///< of an inner or a kept one

        friend bool operator==(const Buffer&, const Buffer&) = default;
    };

    struct Call {
        const char* name;
        Op op;
        std::uint32_t outputs;
        std::uint32_t inputs;
        Phase phase;

        friend bool operator==(const Call&, const Call&) = default;
    };

    /// How an operand starts in `operands`. Its offset, shape and strides follow, unless it is none.
    struct Header {
        std::int32_t buffer;  ///< -1 for none
        std::uint16_t rank;
        DType dtype;
        Layout layout;
    };

    std::vector<Index> operands;
    std::vector<Buffer> buffers;
    std::vector<Call> calls;

    friend bool operator==(const PackedGraph&, const PackedGraph&) = default;
};

/// When and where a node runs. A plan is a row of regions. In one, either the parts of a batch run side by side, each
/// on its own thread, or the calling thread runs ops on whole tensors, and divides each among the threads.
struct Placement {
    static constexpr std::int32_t whole = -1;

    std::int32_t region = 0;
    std::int32_t part = whole;

    friend bool operator==(const Placement&, const Placement&) = default;
};

struct Node {
    const char* name;
    Op op;
    std::vector<Tensor> outputs;
    std::vector<Tensor> inputs;
    Phase phase = Phase::forward;
    std::int32_t ordinal = -1;  ///< its place among the ops as they were captured
    Placement placement{};

    OpCall call() const { return {name, op, outputs, inputs}; }
    template <class Kind>
    const Kind* as() const {
        return std::get_if<Kind>(&op);
    }
};

struct GraphBuffer : PackedGraph::Buffer {
    std::int32_t binding;  ///< its number as it was captured
    std::shared_ptr<Storage> storage;
    /// Made by the graph, and written once and whole: a value, which a pass may compute at another time.
    bool is_value = false;
    bool counts_positions = false;  ///< a constant that was computed from an `arange`
    Tensor source{};                ///< the tensor that it stands for, such as a weight, where that is known
};

struct Graph {
    Graph(const PackedGraph& packed, Device device);

    /// The same graph, in which all but the constants have storages of their own.
    Graph clone() const;
    /// On shapes: a graph of these nodes, whose operands are this graph's. Its buffers are numbered in order of use, so
    /// that like parts are equal. The binding of each is its number here.
    Graph part(std::vector<Node> own, std::vector<Tensor> given, std::vector<Tensor> results) const;
    /// Gives each overwrite of a whole buffer a new one, so that most buffers are values (static single assignment).
    void name_values();
    /// For each buffer, whether it is one of the inputs.
    std::vector<bool> input_buffers() const;

    const GraphBuffer& buffer(const Tensor& x) const { return buffers[x.data().storage->buffer]; }
    GraphBuffer& buffer(const Tensor& x) { return buffers[x.data().storage->buffer]; }
    bool is_inner_value(const Tensor& x) const { return buffer(x).is_value && buffer(x).role == Role::inner; }
    bool covers_its_buffer(const Tensor& x) const { return std::cmp_equal(byte_count(x), buffer(x).bytes); }

    GraphBuffer& add_buffer(Role role, Index bytes = 0);
    Tensor add_value(const Shape& shape, DType dtype, Role role = Role::inner);
    /// A constant of rank 0.
    Tensor add_number(Scalar value, DType dtype);

    /// For each buffer, the nodes that write it and those that read it, in order. A node may come twice.
    struct Uses {
        std::vector<std::int32_t> writers;
        std::vector<std::int32_t> readers;
    };
    std::vector<Uses> uses() const;

    /// The bytes of each buffer that some node touches, and the type of the first such operand.
    struct Extent {
        IndexRange bytes{};
        std::optional<DType> dtype{};  ///< none for a buffer that no node touches
        bool written = false;
    };
    std::vector<Extent> extents() const;

    /// Calls `body` on every operand of the graph and of its nodes that is not none.
    template <class Body>
    void for_each_operand(const Body& body);

    /// Whether the ops and their operands are the same. Sources do not count.
    friend bool operator==(const Graph& a, const Graph& b);

    Device device;
    std::vector<GraphBuffer> buffers;
    std::vector<Node> nodes;
    std::vector<Tensor> inputs;  ///< these two are empty for a step, whose buffers' roles say it all
    std::vector<Tensor> outputs;
};

inline std::int32_t buffer_of(const Tensor& x) { return x.data().storage->buffer; }

/// Whether two tensors have the same shape and type, or are both none.
bool are_alike(const Tensor& a, const Tensor& b);
/// The same, and the same strides.
bool lie_alike(const Tensor& a, const Tensor& b);
/// Whether two tensors are the same elements of the same buffer, or both none.
bool is_same_view(const Tensor& a, const Tensor& b);
/// The same view of another storage, `shift` elements further on.
Tensor moved_to(const Tensor& x, std::shared_ptr<Storage> storage, Index shift = 0);
/// Whether two tensors with data have the same shape, type and bits.
bool have_equal_values(const Tensor& a, const Tensor& b);

/// Calls `body` on each tensor that is not none.
template <class Tensors, class Body>
void for_each_present(Tensors& tensors, const Body& body) {
    for (auto& x : tensors) {
        if (!x.is_none()) {
            body(x);
        }
    }
}

template <class Body>
void Graph::for_each_operand(const Body& body) {
    for_each_present(inputs, body);
    for (Node& node : nodes) {
        for_each_present(node.inputs, body);
        for_each_present(node.outputs, body);
    }
    for_each_present(outputs, body);
}

/// Puts each new node just before the old one of that number, or at the end.
void insert_nodes(std::vector<Node>& nodes, std::vector<std::pair<std::size_t, Node>> added);

inline void erase_marked(std::vector<Node>& nodes, const std::vector<bool>& marked) {
    std::erase_if(nodes, [&](const Node& node) { return marked[&node - nodes.data()]; });
}

}  // namespace fluxnn::detail
