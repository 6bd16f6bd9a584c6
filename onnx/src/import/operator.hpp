// The table of operators, and what each one is given to work with.
#pragma once

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/indexing.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/gather.hpp>
#include <fluxnn/internal/moments.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/softmax.hpp>

#include <deque>
#include <mutex>
#include <unordered_map>

#include "import/graph.hpp"

namespace fluxnn::detail::onnx_import {

/// A stretch of a list that only grows, at either end. Sequences share the list, so that a loop builds one in linear
/// time.
struct TensorSequence {
    struct List {
        std::deque<Tensor> parts;
        Index origin = 0;  ///< the place of the first part, which falls as others are put before it
    };

    Index size() const { return end - begin; }
    const Tensor& operator[](Index i) const { return list->parts[begin + i - list->origin]; }

    std::shared_ptr<List> list;
    Index begin;
    Index end;
};

/// What a variable holds during a call.
struct Value {
    Tensor tensor{};
    bool known = false;  ///< it depends only on constants and shapes, and lies on the host, outside any captured graph
    std::optional<TensorSequence> sequence{};  ///< in place of a tensor
};

using Values = std::vector<Value>;

Values values_of(const Tensors& tensors);
/// A number for the host, such as a loop's count.
Value known_value(Scalar number, DType dtype);
/// Reads a value with one element.
Scalar scalar_in(const Value& value);

/// A cache of what the host computed in the latest call, for the next call with the same shapes.
struct Memory {
    struct Entry {
        Integers key;  ///< the inputs' ids, or their shapes
        Values outputs;
    };

    std::mutex mutex;  ///< never waited for: a call that finds it locked uses a Memory of its own
    std::unordered_map<const Node*, Entry> entries;
};

/// One call of an imported model.
class Run {
public:
    struct Setting {
        Device device;
        std::optional<DType> precision;  ///< of all floats, if the model has been converted
        Mode mode;
        Rng rng;
    };

    Run(const Graph& graph, const Tensors& weights, Memory& memory, Setting setting);

    Values run(const Block& block, const Values& inputs);
    /// The value's tensor on a device, in the model's precision.
    Tensor placed(const Value& value, Device device) const;
    /// Throws once a call's loops pass the limit on iterations, which stops a file that would never end.
    void count_iterations(Index count);

    const Graph& graph;
    const Setting setting;
    const Value nothing{};
    Values values;

private:
    void run_node(const Node& node);
    bool may_run_on_host(const Node& node) const;
    /// Rehearses the node on shapes alone, so that nothing large is allocated to find that out.
    bool makes_little(const Node& node);
    /// Empty if the results would be too large.
    Values run_on_host(const Node& node);

    Memory& memory_;
    Index iterations_ = 0;
    bool has_blamed_ = false;
};

/// One node during one call of its model.
struct Site {
    // Inputs, by their places.

    bool has(std::size_t i) const { return node.input(i) != absent; }
    /// On the device and in the model's precision. None if it is left out.
    Tensor operator[](std::size_t i) const { return run.placed(value(i), device); }
    Tensors all() const;
    const Value& value(std::size_t i) const { return has(i) ? run.values[node.inputs[i]] : run.nothing; }
    const Shape& shape(std::size_t i) const { return value(i).tensor.shape(); }
    Index rank(std::size_t i) const { return shape(i).size(); }
    const Variable& variable(std::size_t i) const { return run.graph.variables[node.inputs[i]]; }
    /// The type that it has in the file, which may be narrower than its tensor's.
    ElementType declared_type(std::size_t i) const { return has(i) ? variable(i).type : ElementType::unknown; }
    /// These read it, which for one that is not known waits for the device. One that is left out is empty.
    Integers integers(std::size_t i) const;
    Floats floats(std::size_t i) const;
    /// Of an input with one element.
    Index integer(std::size_t i, Index otherwise = 0) const { return has(i) ? scalar(i).as<Index>() : otherwise; }
    Scalar scalar(std::size_t i) const { return scalar_in(value(i)); }
    /// Its value, if it is known and has one element.
    std::optional<double> known_number(std::size_t i) const;

    // Attributes, by their names. The table gives the defaults, and a list that is left out is empty.

    bool has(std::string_view name) const { return node.find(name) != nullptr; }
    Index integer(std::string_view name) const { return node.get<Index>(name); }
    bool flag(std::string_view name) const { return integer(name) != 0; }
    double number(std::string_view name) const { return node.get<double>(name); }
    const std::string& word(std::string_view name) const { return std::get<std::string>(node.find(name)->value); }
    template <class List = Integers>
    List list(std::string_view name) const {
        return node.get<List>(name);
    }
    /// A list that was an attribute in early opsets, and is an input in later ones.
    Integers integers(std::size_t i, std::string_view name) const { return has(i) ? integers(i) : list(name); }
    /// The attribute "axis", counted from the front of the first input.
    Index axis() const { return checked_axis("", integer("axis"), rank(0)); }

    /// Whether anything reads this output.
    bool wants(std::size_t output) const { return output < node.outputs.size() && node.outputs[output] != absent; }
    /// For a new tensor that the file gives this type.
    TensorOptions options(DType dtype) const;
    /// Numbers that the host has worked out, as a tensor on the device.
    Tensor table(const Shape& shape, const Integers& values) const;
    Tensor table(const Shape& shape, const Floats& values, DType dtype) const;

    bool is_training() const { return fluxnn::is_training(run.setting.mode); }
    /// Whether a node that says it always trains does so: until `testmode` or `trainmode` is called.
    bool file_decides_mode() const { return run.setting.mode.get() == Mode::Setting::automatic; }

    Run& run;
    const Node& node;
    Device device;  ///< the CPU, if the node runs on the host
};

using At = const Site&;
using In = const Tensor&;

/// What an operator does with an input. In the table, a `?` follows an optional one and `...` a repeated one.
enum class Role : std::uint8_t {
    data,
    weight,     ///< as data, but a constant there was almost surely learned
    statistic,  ///< as data, but never learned
    host,       ///< the host reads its values
    like,       ///< only its shape and type count
};

/// Where a node runs when all that it reads is known.
enum class Placement : std::uint8_t {
    host,
    host_if_needed,  ///< it makes much from little, so plans and exporters should see it, unless the host needs it
    device,
};

/// A row of the table. `inputs` lists their roles. Each of `attributes` is one of
///
///     name=1  name=0.5   a default, which also tells the kind
///     name=a|b|c         the only values, of which the first is the default
///     name:kind          optional, or required with a `!` after it: int, float, word, ints, floats, words or graph
struct Operator {
    using Function =
        std::variant<TensorFunction, Tensor (*)(const Site&), Tensors (*)(const Site&), Values (*)(const Site&)>;

    /// An element-wise function.
    Operator(std::string_view name, TensorFunction function) : Operator(name, "data", "", function) {}
    Operator(std::string_view name, std::string_view inputs, std::string_view attributes, Function function,
             Placement placement = Placement::host);

    Role role(std::size_t input) const { return roles[std::min(input, roles.size() - 1)]; }

    std::string_view name;
    std::string_view attributes;
    Function function;
    Placement placement;
    std::vector<Role> roles;
    std::size_t required = 0;
    bool repeats = false;
};

using Operators = std::vector<Operator>;

// One for each file of operators/.
Operators attention_operators();
Operators cast_operators();
Operators control_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators norm_operators();
Operators product_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators shape_operators();
Operators spectrum_operators();
Operators window_operators();

/// Null if the table has none. The names that begin with a space are those of fused patterns.
const Operator* find_operator(std::string_view type);

/// For what a node asks and cannot have. The node's title is added to the error.
template <class Kind = ArgumentError, class... Parts>
void require(bool condition, const Parts&... cause) {
    if (!condition) {
        throw Kind("", text(cause...));
    }
}

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr ReduceOptions keep{.keepdims = true};

/// `index_select`, but the kernel checks the positions, so that a capture need not stop for them.
inline Tensor take(In x, Index axis, In positions) { return index_select(x, axis, positions, IndexCheck::later); }
/// A softmax or the like on the node's axis. Before opset 13, all axes from that one on count as one.
Tensor over_classes(const Site& at, const Tensor& x, Tensor (*normalise)(const Tensor&, ClassOptions));
/// `pow`, by products where the exponent allows.
Tensor raised(const Tensor& x, double exponent);

}  // namespace fluxnn::detail::onnx_import
