#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/onehot.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Checked on the device, so that a TrainStep's loss may call it.
void require(const Tensor& condition, Requirement requirement) {
    emit("check", op::Require{requirement}, {}, condition);
}

}  // namespace

Tensor onehotbatch(const Tensor& labels, std::int64_t classes, OneHotOptions options) {
    check_dtype("onehotbatch", "the labels", labels, DType::int64);
    check_at_least("onehotbatch", "the number of classes", classes, 1);
    const Index axis = class_axis("onehotbatch", options.axis, labels.rank() + 1);
    const Tensor positions = unsqueeze(labels, axis);
    return in_name_of("onehotbatch", [&] {
        // Unlike a comparison, scattering reports a label that is out of range.
        const Tensor marks = ones(positions.shape(), {.device = labels.device()});
        return cast(scatter_add(marks, axis, positions, classes), options.dtype);
    });
}

Tensor onecold(const Tensor& scores, ClassOptions options) {
    const Index axis = class_axis("onecold", options.axis, scores.rank());
    Tensor classes = argmax(scores, axis);
    if (is_floating(scores.dtype()) && (has_data(scores) || context.drops_values)) {
        require(!isnan(ignore_derivatives(scores)), Requirement::scores_are_numbers);
    }
    return classes;
}

Tensor sample_categorical(const Tensor& logits, const SampleOptions& options) {
    check_floating("sample_categorical", logits);
    const Index axis = class_axis("sample_categorical", options.axis, logits.rank());
    // The largest logit after adding Gumbel noise. Normalising first keeps huge logits from swallowing the noise.
    const Tensor plain = f64(ignore_derivatives(logits));
    const Tensor uniform =
        rand_for(RandomUse::sampling, logits.shape(), {DType::float64, logits.device(), options.rng});
    Tensor classes = argmax(logsoftmax(plain, {axis}) - log(-log(uniform)), axis);
    if (has_data(logits) || context.drops_values) {
        require(isfinite(max(plain, axis)), Requirement::logits_are_a_distribution);
    }
    return classes;
}

}  // namespace fluxnn
