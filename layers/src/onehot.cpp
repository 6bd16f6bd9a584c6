#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/onehot.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn {

using namespace detail;

Tensor onehotbatch(const Tensor& labels, std::int64_t classes, OneHotOptions options) {
    check_dtype("onehotbatch", "the labels", labels, DType::int64);
    check_at_least("onehotbatch", "the number of classes", classes, 1);
    const Index axis = checked_axis("onehotbatch", options.axis, labels.rank() + 1);
    const Tensor positions = unsqueeze(labels, axis);
    try {
        // Unlike a comparison, scattering reports a label that is out of range.
        const Tensor marks = ones(positions.shape(), {.device = labels.device()});
        return cast(scatter_add(marks, axis, positions, classes), options.dtype);
    } catch (Error& error) {
        error.blame("onehotbatch");
        throw;
    }
}

Tensor onecold(const Tensor& scores, ClassOptions options) {
    return argmax(scores, checked_axis("onecold", options.axis, scores.rank()));
}

Tensor sample_categorical(const Tensor& logits, const SampleOptions& options) {
    check_floating("sample_categorical", logits);
    const Index axis = checked_axis("sample_categorical", options.axis, logits.rank());
    // The largest logit after adding Gumbel noise. Normalising first keeps huge logits from swallowing the noise.
    const Tensor uniform = rand(logits.shape(), {DType::float64, logits.device(), options.rng});
    return argmax(logsoftmax(f64(ignore_derivatives(logits)), {axis}) - log(-log(uniform)), axis);
}

}  // namespace fluxnn
