// The shapes at which a model is recorded.
#pragma once

#include "length.hpp"
#include "recording.hpp"

namespace fluxnn::detail::onnx_export {

/// The inputs' dynamic axes, with the length that each has in each trial. The first trial has the given shapes.
class Trials {
public:
    explicit Trials(std::vector<OnnxInput> inputs);

    std::size_t count() const;
    std::vector<OnnxInput> inputs(std::size_t trial) const;
    /// As in "batch size 3, time 20".
    std::string sizes(std::size_t trial) const;
    /// The name of the axis that has this length, or nothing.
    std::string name_of(const Length& length) const;
    /// Sentences on what to do about a model that cannot have these axes.
    std::string remedy() const;

private:
    struct Axis {
        OnnxAxis rule;
        Index given;
        std::vector<std::pair<std::size_t, Index>> places{};  ///< an input, and its axis
        Length length{};
    };

    void add(std::size_t input, const OnnxAxis& rule);
    bool has_only_a_batch() const;

    std::vector<OnnxInput> inputs_;
    std::vector<Axis> axes_;
};

}  // namespace fluxnn::detail::onnx_export
