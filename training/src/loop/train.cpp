#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/train.hpp>

namespace fluxnn::detail {

TrainRun::TrainRun(ModelRef model, const OptimiserState& state, const TrainOptions& options)
    : state_(state), options_(options), core_(StepCore::make(model, state, StepCore::Plans::kept_with_the_state)) {
    check_at_least("train", "epochs", options.epochs, 1);
}

void TrainRun::begin_epoch(Index batches, bool is_resumed_at_the_end) {
    ++epoch_;
    ProgressOptions progress = options_.progress;
    if (options_.epochs > 1) {
        progress.label += text(progress.label.empty() ? "" : "  ", "epoch ", epoch_, '/', options_.epochs);
    }
    bar_.emplace(batches, progress);
    may_be_empty_ = is_resumed_at_the_end || state_.rule().recipe().exchange;
}

StepCore& TrainRun::begin_step() {
    if (options_.schedule) {
        rescale(state_, (*options_.schedule)(options_.first_step + steps_));
    }
    return *core_;
}

void TrainRun::end_step(const Tensor& loss, std::span<const Tensor> batch) {
    const bool has_samples = !batch.empty() && !batch[0].is_none() && batch[0].rank() > 0;
    bar_->step(loss, has_samples ? batch[0].shape()[0] : 1);
    ++steps_;
}

void TrainRun::end_epoch() {
    if (steps_ == summary.steps && !may_be_empty_) {
        throw ArgumentError("train", epoch_ > 1 ? "the data gave no batches when it was gone through again"
                                                : "the data has no batches. With .partial = false, a loader needs at "
                                                  "least one whole batch.");
    }
    // The other processes' last batches still change the model, so they come before its validation.
    const TrainSummary pass = bar_->finish([&] {
        if (const auto& exchange = state_.rule().recipe().exchange) {
            exchange->finish();
        }
        return options_.validation ? options_.validation() : Scores();
    });
    summary.history.append(pass.history, options_.first_step + summary.steps);
    summary.loss = pass.loss;
    summary.steps += pass.steps;
    summary.samples += pass.samples;
    summary.seconds += pass.seconds;
}

void TrainRun::locate(Error& error) const {
    error.locate(text("train stopped after ", steps_, steps_ == 1 ? " batch:" : " batches:"));
}

}  // namespace fluxnn::detail
