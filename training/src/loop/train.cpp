#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/train.hpp>

namespace fluxnn::detail {

TrainPass::TrainPass(ModelRef model, const OptimiserState& state, Index batches, const TrainOptions& options)
    : state_(state),
      options_(options),
      core_(model, state, StepCore::Plans::kept_with_the_state),
      bar_(batches, options.progress) {}

StepCore& TrainPass::begin_step() {
    if (options_.schedule) {
        rescale(state_, (*options_.schedule)(options_.first_step + steps_));
    }
    return core_;
}

void TrainPass::end_step(const Tensor& loss, std::initializer_list<Tensor> batch) {
    const Tensor first = batch.size() > 0 ? *batch.begin() : Tensor();
    bar_.step(loss, first.is_none() || first.rank() == 0 ? 1 : first.shape()[0]);
    ++steps_;
}

TrainSummary TrainPass::finish() {
    const TrainSummary summary = bar_.finish();
    if (const auto& exchange = state_.rule().recipe().exchange) {
        exchange->finish();
    }
    return summary;
}

void TrainPass::locate(Error& error) const {
    error.locate(text("train stopped after ", steps_, steps_ == 1 ? " batch:" : " batches:"));
}

}  // namespace fluxnn::detail
