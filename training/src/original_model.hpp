#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn::detail {

/// Notices that a layer has been replaced in the model from which a TrainStep was copied.
///
/// That model may be gone, so it cannot be looked at. But the step and the optimiser hold uncounted copies of the
/// parameters, so the count of a parameter's handles is the user's alone. When the whole model goes, every count falls.
/// When a layer is replaced, its parameters' counts fall to 0 and the others stay.
class OriginalModel {
public:
    OriginalModel() = default;
    /// Takes the step's own copy, and makes its parameters uncounted.
    explicit OriginalModel(ModelRef copy);

    /// An ArgumentError if a layer has been replaced.
    void check();

private:
    struct Parameter {
        std::string path;
        std::weak_ptr<const TensorData> data;
        std::int64_t handles = 0;  ///< at the last check
    };

    std::vector<Parameter> parameters_;
};

}  // namespace fluxnn::detail
