// Recordings at several batch sizes, merged into one description that holds for all.
#pragma once

#include "recording.hpp"

namespace fluxnn::detail::onnx_export {

/// A number that may depend on the batch size.
struct Length {
    Index fixed = 0;
    Index per_sample = 0;

    bool varies() const { return per_sample != 0; }
    friend bool operator==(const Length&, const Length&) = default;
};

using Lengths = std::vector<Length>;

struct Instruction {
    Step step;  ///< at the first batch size
    Lengths shape;
    Length first;  ///< of a slice
};

struct Program {
    std::vector<Instruction> instructions;
    std::vector<Index> outputs;
};

/// Refuses steps that no op has made, and recordings that differ in more than lengths of the form a N + b.
/// The first two are at consecutive batch sizes.
Program merge(const std::vector<Recording>& recordings);

}  // namespace fluxnn::detail::onnx_export
