// The inputs of an exported model, and their dynamic axes.
#pragma once

#include <fluxnn/internal/dynamic_graph.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/onnx.hpp>

namespace fluxnn::detail::onnx_export {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... cause) {
    throw ArgumentError("export_onnx", text(cause...));
}

class Signature {
public:
    /// An input without a type gets the `usual` one.
    Signature(std::vector<OnnxInput> inputs, DType usual);

    const std::vector<OnnxInput>& inputs() const { return inputs_; }
    std::vector<DynamicAxis> axes() const;
    const OnnxAxis& rule(std::size_t axis) const { return axes_[axis].rule; }
    /// At how many lengths near the given ones the model must agree with itself.
    std::size_t samples() const;
    /// Each is only a shape and a type.
    Tensors inputs_at(const Integers& lengths) const;

    /// Throws an ArgumentError that says what differs, and what to do about it.
    [[noreturn]] void refuse_for(const Disagreement& found) const;

private:
    struct Axis {
        OnnxAxis rule;
        Index given;
        std::vector<std::pair<std::size_t, Index>> places{};  ///< an input, and its axis
    };

    void add(std::size_t input, const OnnxAxis& rule);
    bool has_only_a_batch() const;
    /// As in "batch size 3, time 20".
    std::string sizes(const Integers& lengths) const;

    std::vector<OnnxInput> inputs_;
    std::vector<Axis> axes_;
};

}  // namespace fluxnn::detail::onnx_export
