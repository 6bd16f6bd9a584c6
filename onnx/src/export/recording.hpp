// One run of a model on shape-only tensors, as a list of steps.
#pragma once

#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/onnx.hpp>

namespace fluxnn::detail::onnx_export {

/// The place of a "none" input.
inline constexpr Index absent = -1;

struct Step {
    enum class Kind : std::uint8_t { input, weight, constant, op, further_result, unmapped };

    Kind kind;
    std::string name;  ///< the input's name, the weight's path, or what messages call the op
    Shape shape;
    DType dtype;
    std::vector<Index> inputs{};  ///< places of earlier steps
    Op op = op::Copy{};
    Tensor values{};  ///< of a weight or a constant
    bool trainable = false;
    Index which = 0;  ///< of the further results of the op that is its one input

    template <class Alternative>
    const Alternative* as() const {
        return std::get_if<Alternative>(&op);
    }
};

/// The model's inputs come first. After them it holds only the steps that an output depends on.
struct Recording {
    std::vector<Step> steps{};
    std::vector<Index> outputs{};
};

/// Runs the model in test mode. Every input has its type set.
Recording record_model(const Layer& model, const std::vector<OnnxInput>& inputs);

template <class... Parts>
[[noreturn]] void refuse(const Parts&... cause) {
    throw ArgumentError("export_onnx", text(cause...));
}

}  // namespace fluxnn::detail::onnx_export
