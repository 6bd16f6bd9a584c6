#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/train.hpp>

namespace fluxnn::detail {

TrainPass::TrainPass(ModelRef model, const OptimiserState& state, Index batches, bool is_resumed_at_the_end,
                     const TrainOptions& options)
    : state_(state),
      options_(options),
      core_(StepCore::make(model, state, StepCore::Plans::kept_with_the_state)),
      bar_(batches, options.progress),
      is_resumed_at_the_end_(is_resumed_at_the_end) {}

StepCore& TrainPass::begin_step() {
    if (options_.schedule) {
        rescale(state_, (*options_.schedule)(options_.first_step + steps_));
    }
    return *core_;
}

void TrainPass::end_step(const Tensor& loss, std::initializer_list<Tensor> batch) {
    const Tensor first = batch.size() > 0 ? *batch.begin() : Tensor();
    bar_.step(loss, first.is_none() || first.rank() == 0 ? 1 : first.shape()[0]);
    ++steps_;
}

TrainSummary TrainPass::finish() {
    const auto& exchange = state_.rule().recipe().exchange;
    if (steps_ == 0 && !exchange && !is_resumed_at_the_end_) {
        throw ArgumentError("train",
                            "the data has no batches. With .partial = false, a loader needs at least one whole batch.");
    }
    const TrainSummary summary = bar_.finish();
    if (exchange) {
        exchange->finish();
    }
    return summary;
}

void TrainPass::locate(Error& error) const {
    error.locate(text("train stopped after ", steps_, steps_ == 1 ? " batch:" : " batches:"));
}

}  // namespace fluxnn::detail
