// Export to ONNX. Link with fluxnn::onnx.
#pragma once

#include <fluxnn/inspect.hpp>

#include <filesystem>

namespace fluxnn {

/// One input of an exported model.
struct OnnxInput {
    std::string name = "input";
    Shape shape{};                 ///< of one batch that the model takes
    std::optional<DType> dtype{};  ///< that of the model's parameters, unless given
    bool batched = true;           ///< axis 0 takes any length, the same for all such inputs
};

/// The inputs and outputs of an exported model.
struct OnnxSignature {
    std::vector<OnnxInput> inputs{};
    std::vector<std::string> outputs{};  ///< names: by default "output", or "output_0", "output_1" and so on
};

/// Writes what the model computes in test mode, for inputs of this shape with any length on axis 0. A model that cannot
/// be written exactly is an ArgumentError that says why. An old file is replaced only when the new one is whole.
void export_onnx(const std::filesystem::path& path, const Layer& model, const Shape& input, InputOptions options = {});

/// The same for several inputs, other names, or a fixed batch size.
void export_onnx(const std::filesystem::path& path, const Layer& model, const OnnxSignature& signature);

}  // namespace fluxnn
