// Between class numbers and one score for each class.
#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/softmax.hpp>

namespace fluxnn {

struct OneHotOptions {
    std::optional<std::int64_t> axis{};  ///< of the classes, as in ClassOptions
    DType dtype = DType::float32;
};

struct SampleOptions {
    std::optional<std::int64_t> axis{};  ///< of the classes, as in ClassOptions
    Rng rng{};
};

/// int64 labels in [0, classes) with a new axis of length `classes`, which holds 1 at each label and 0 elsewhere.
Tensor onehotbatch(const Tensor& labels, std::int64_t classes, OneHotOptions options = {});

/// The int64 class with the highest score, without the class axis. A NaN is an ArgumentError.
Tensor onecold(const Tensor& scores, ClassOptions options = {});

/// An int64 class drawn with the probabilities softmax(logits), without the class axis. For probabilities, pass their
/// logarithms. Logits that give none, such as NaN, are an ArgumentError.
Tensor sample_categorical(const Tensor& logits, const SampleOptions& options = {});

}  // namespace fluxnn
