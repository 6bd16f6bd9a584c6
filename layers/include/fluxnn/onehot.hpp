// Between class numbers and one score for each class.
#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/softmax.hpp>

namespace fluxnn {

/// The options of `onehotbatch`.
struct OneHotOptions {
    /// Where the result has its classes: 1 unless given. For a result with three axes it must be given.
    std::optional<std::int64_t> axis{};
    DType dtype = DType::float32;  ///< the element type of the result
};

/// The options of `sample_categorical`.
struct SampleOptions {
    std::optional<std::int64_t> axis{};  ///< where the classes are: 1 unless given. With three axes it must be given
    Rng rng{};                           ///< the generator to draw from; the default one unless given
};

/// Gives int64 labels in [0, classes) a new axis of length `classes`, which holds 1 at each label and 0 elsewhere.
Tensor onehotbatch(const Tensor& labels, std::int64_t classes, OneHotOptions options = {});

/// The int64 class with the highest score, without the class axis. A NaN is an ArgumentError.
Tensor onecold(const Tensor& scores, ClassOptions options = {});

/// An int64 class drawn with the probabilities softmax(logits), without the class axis. For probabilities, pass their
/// logarithms. Logits that give none, such as NaN, are an ArgumentError.
Tensor sample_categorical(const Tensor& logits, const SampleOptions& options = {});

}  // namespace fluxnn
