/// \file
/// Import from ONNX, and export to it. Link with fluxnn::onnx.
#pragma once

#include <fluxnn/inspect.hpp>

#include <filesystem>
#include <map>

namespace fluxnn {

namespace detail::onnx_import {
struct Graph;
struct Memory;
}  // namespace detail::onnx_import

/// An input or output of an imported model, as its file declares it.
struct OnnxPort {
    std::string name;                       ///< as the file spells it
    std::optional<DType> dtype{};           ///< the element type, if the file gives one. Every input has one
    std::optional<Shape> shape{};           ///< if the file gives one; -1 on an axis of any length
    std::vector<std::string> axis_names{};  ///< one for each axis, and empty where the file gives none
};

/// Prints the port as "input_ids: int64 (batch, 128)".
std::ostream& operator<<(std::ostream& out, const OnnxPort& port);

/// An ONNX file's graph as a layer, which `import_onnx` makes. Its nodes run as ordinary ops, so it trains, moves,
/// saves and exports as any layer does. Copies share the weights, whose paths are their names in the file.
class OnnxModel {
public:
    /// For fluxnn's own use. To get a model, call `import_onnx`.
    explicit OnnxModel(detail::onnx_import::Graph graph);

    /// Runs a graph that has one output, on its inputs in the file's order.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Runs the graph. Inputs and outputs are in the file's order. An input that no output needs may be none, or left
    /// off the end.
    Tensors apply(const Tensors& values) const;

    /// The name, type and shape of each input, in the order in which a call takes them.
    std::vector<OnnxPort> inputs() const;
    /// The name, type and shape of each output, in the order in which `apply` returns them.
    std::vector<OnnxPort> outputs() const;
    /// How many of the file's nodes use each operator.
    const std::map<std::string, std::int64_t>& operators() const;
    /// The parameter or buffer with this name in the file, or an ArgumentError.
    const Tensor& weight(std::string_view name) const;

    /// How the model prints: the names of its inputs and outputs, as in `OnnxModel(input => output)`.
    std::string describe() const;
    /// Shows a walker the model's weights, as FLUXNN_LAYER does for other layers. Call `ModelRef::walk` instead.
    void fluxnn_walk(Walker& walker);

private:
    std::shared_ptr<const detail::onnx_import::Graph> graph_;
    std::shared_ptr<detail::onnx_import::Memory> memory_;
    Tensors weights_;
    Mode mode_;
    Rng rng_;
};

/// The value of a fixed input: a tensor, or a number for an input that has one element.
struct OnnxValue {
    /// Fixes an input to the values of a tensor.
    OnnxValue(Tensor values) : tensor(std::move(values)) {}
    /// Fixes an input that has one element to this number.
    template <class Number>
        requires std::is_arithmetic_v<Number>
    OnnxValue(Number only) : number(only) {}

    Tensor tensor;      ///< "none" if a number was given
    Scalar number = 0;  ///< counts only if no tensor was given
};

/// Which part of a file's graph `import_onnx` takes, and which of its tensors are trained.
struct OnnxImportOptions {
    /// Any of the graph's named values, in place of its outputs. What they do not need is left out.
    std::vector<std::string> outputs{};
    /// Tensors to train, by name. A file seldom says which of its tensors were learned, so import otherwise guesses.
    std::vector<std::string> parameters{};
    /// Tensors never to train, by name, where import would guess that they were learned.
    std::vector<std::string> constants{};
    /// Any of the graph's named values, as its first inputs. Of the file's own, only those that are still needed
    /// follow.
    std::vector<std::string> inputs{};
    /// Inputs that become constants, as in `{{"sr", 16000}}`. A branch that they rule out is left out.
    std::map<std::string, OnnxValue> fixed{};
};

/// Reads an ONNX file as a layer on the CPU. A file that is damaged, or has operators that cannot be run, is a
/// FileError.
///
///     const Chain model{import_onnx("resnet.onnx", {.outputs = {"features"}}), Dense({512, 10})};
OnnxModel import_onnx(const std::filesystem::path& path, const OnnxImportOptions& options = {});
/// Reads the bytes of an ONNX file as a layer. Its weights must be in them, and not in other files.
OnnxModel import_onnx(std::span<const std::byte> bytes, const OnnxImportOptions& options = {});

/// An axis of an exported model's input that takes other lengths than the given one.
struct OnnxAxis {
    std::int64_t axis;                      ///< its position in the input's shape
    std::string name;                       ///< axes with one name have one length
    std::int64_t multiple = 1;              ///< the model takes only multiples of this, as a U-Net may
    std::optional<std::int64_t> longest{};  ///< for a model with a limit, such as a table of positions
};

/// One input of an exported model.
struct OnnxInput {
    std::string name = "input";       ///< the input's name in the file
    Shape shape{};                    ///< of one batch that the model takes
    std::optional<DType> dtype{};     ///< that of the model's parameters, unless given
    bool batched = true;              ///< axis 0 takes any length, the same for all such inputs
    std::vector<OnnxAxis> dynamic{};  ///< other axes that take any length, as in {{1, "time"}}
};

/// The inputs and outputs of an exported model.
struct OnnxSignature {
    std::vector<OnnxInput> inputs{};     ///< in the order in which the model takes them
    std::vector<std::string> outputs{};  ///< names: by default "output", or "output_0", "output_1" and so on
};

/// Writes what the model computes in test mode, for inputs of this shape with any length on axis 0. A model that cannot
/// be written exactly is an ArgumentError that says why. An old file is replaced only when the new one is whole.
void export_onnx(const std::filesystem::path& path, const Layer& model, const Shape& input,
                 const InputOptions& options = {});

/// Writes what the model computes in test mode as an ONNX file, with a signature for several inputs, other names, more
/// dynamic axes, or a fixed batch size. A model that cannot be written exactly is an ArgumentError that says why.
void export_onnx(const std::filesystem::path& path, const Layer& model, const OnnxSignature& signature);

}  // namespace fluxnn
