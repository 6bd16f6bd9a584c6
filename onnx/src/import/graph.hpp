// An imported graph in plain structs, and the passes that ready it to run.
#pragma once

#include <fluxnn/internal/elements.hpp>
#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/onnx.hpp>

#include <variant>

namespace fluxnn::detail::onnx_import {

/// ONNX's, with the numbers that files use. A file may hold any other number too.
enum class ElementType : std::int64_t {
    unknown = 0,
    float32 = 1,
    uint8 = 2,
    int8 = 3,
    uint16 = 4,
    int16 = 5,
    int32 = 6,
    int64 = 7,
    boolean = 9,
    float16 = 10,
    float64 = 11,
    uint32 = 12,
    uint64 = 13,
    bfloat16 = 16,
};

/// An ArgumentError that names the type, if no tensor can hold it.
StoredType stored_as(ElementType type);

inline DType widened(ElementType type) { return natural_dtype(stored_as(type)); }

/// A value's place among the graph's variables. Those of subgraphs and inlined functions have places of their own.
using Slot = Index;
/// An optional input that is left out, or an output that nothing reads.
inline constexpr Slot absent = -1;

using Integers = std::vector<Index>;
using Floats = std::vector<double>;
using Words = std::vector<std::string>;

struct Attribute {
    std::string name;
    std::variant<std::monostate, Index, double, std::string, Integers, Floats, Words> value;
};

struct Node;
struct Operator;

/// The main graph, or a subgraph of an If, a Loop or a Scan.
struct Block {
    std::string name;  ///< of the attribute that holds it
    std::vector<Slot> inputs;
    std::vector<Slot> outputs;
    std::vector<Node> nodes;
    std::vector<Integers> output_shapes{};  ///< as the file declares them, with 0 for a length that it leaves open
};

struct Node {
    std::string type;
    std::string name;
    Index opset = 0;
    std::vector<Slot> inputs{};  ///< an attribute that is a tensor comes last among them
    std::vector<Slot> outputs{};
    std::vector<Attribute> attributes{};
    std::vector<Block> blocks{};  ///< in the order of their names

    const Operator* op = nullptr;
    std::vector<Slot> last_uses{};

    Slot input(std::size_t i) const { return i < inputs.size() ? inputs[i] : absent; }
    const Attribute* find(std::string_view attribute) const;
    /// An attribute's value. A list that is left out is empty.
    template <class T>
    T get(std::string_view attribute) const {
        const Attribute* found = find(attribute);
        return found != nullptr ? std::get<T>(found->value) : T();
    }
    /// As messages name it.
    std::string title() const { return text(type, " node ", quote(name)); }
};

struct Variable {
    std::string name;
    ElementType type{};              ///< the file's own, where that is known
    std::function<Tensor()> read{};  ///< of a constant that has not been read yet
    Tensor constant{};               ///< once it has been read, unless it became a weight
    bool is_initializer = false;
    bool host_needs = false;   ///< a shape, an axis or the like is worked out from it
    bool sets_a_wave = false;  ///< it feeds a constant Sin or Cos, as in a positional encoding
    bool is_weight = false;
    std::optional<bool> declared_learned{};  ///< where the exporter says so
};

/// A tensor that belongs to the model, and so is moved and saved with it.
struct Weight {
    std::string name;
    Slot slot;
    bool trainable;
    Tensor value;  ///< until the model takes it
    DType dtype;   ///< as it was read
};

struct Graph {
    Slot add(Variable variable) {
        variables.push_back(std::move(variable));
        return std::ssize(variables) - 1;
    }

    std::string source;  ///< the file, as errors name it
    bool from_pytorch = false;
    bool merges_equal_tensors = false;  ///< the exporter stores equal tensors once, and does not say so
    std::vector<Variable> variables;
    Block main;
    std::vector<OnnxPort> inputs;
    std::vector<OnnxPort> outputs;
    std::map<std::string, std::pair<Slot, std::function<OnnxPort()>>>
        named;  ///< the main graph's, until inputs are chosen
    std::vector<Weight> weights;
    std::map<std::string, Index> operator_counts;
};

template <class... Parts>
[[noreturn]] void refuse(const Graph& graph, const Parts&... cause) {
    throw FileError(graph.source, text(cause...));
}

/// Returns `work()`, and refuses the file in the name of `subject` if that fails for any cause but the device.
template <class Work>
auto refusing(const Graph& graph, std::string_view subject, const Work& work) {
    try {
        return work();
    } catch (const DeviceError&) {
        throw;
    } catch (Error& error) {
        error.blame(subject);
        refuse(graph, error.what());
    }
}

/// Pairs the entries of two lists, from these places on.
template <class Visit>
void for_each_pair(std::span<const Slot> from, std::size_t i, std::span<const Slot> to, std::size_t j, Visit visit) {
    while (i < from.size() && j < to.size()) {
        visit(from[i++], to[j++]);
    }
}

/// Visits the nodes of a block in order, each after those of its own blocks.
template <class AnyBlock, class Visit>
void for_each_node(AnyBlock& block, const Visit& visit) {
    for (auto& node : block.nodes) {
        for (auto& inner : node.blocks) {
            for_each_node(inner, visit);
        }
        visit(node);
    }
}

/// One of the main graph's values, with what the file declares of it, or an ArgumentError.
std::pair<Slot, OnnxPort> named_value(const Graph& graph, const std::string& name);
/// Runs the passes from `arrange` on.
OnnxModel finished(Graph graph, const OnnxImportOptions& options);

// The passes, in their order.

/// Parses the file, resolves every name, and inlines local functions. `path` is empty for bytes in memory.
Graph read_graph(const Input& input, const std::filesystem::path& path, const Words& outputs);
/// Applies `.inputs` and `.fixed`. An If whose condition these settle becomes the nodes of its branch.
void choose_inputs(Graph& graph, const OnnxImportOptions& options);
/// Orders the nodes by their dependences, drops those that no output needs, and notes where each value dies.
void arrange(Graph& graph);
/// Gives each node its operator and its attributes' defaults, or refuses it.
void bind_operators(Graph& graph);
/// Gives each value its type, and puts a Cast after arithmetic on narrow integers, so that they wrap around.
void infer_types(Graph& graph);
/// Reads the constants, and sorts them into parameters, buffers and values for the host. Identity nodes go.
void choose_weights(Graph& graph, const OnnxImportOptions& options);
/// Sets `host_needs` and `sets_a_wave` for `choose_weights`, on the values that depend on no input's elements.
void find_host_needs(Graph& graph);
/// Puts one node in place of those that spell out a LayerNorm, a GELU, a sigmoid, attention or a quantised product.
void fuse_patterns(Graph& graph);

}  // namespace fluxnn::detail::onnx_import
