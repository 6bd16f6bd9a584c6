#pragma once

#include <fluxnn/progress_bar.hpp>
#include <fluxnn/schedules.hpp>
#include <fluxnn/train_step.hpp>

namespace fluxnn {

/// How long `train` runs, at what learning rate, and what it reports.
struct TrainOptions {
    std::optional<Schedule> schedule{};    ///< gives `rescale` the learning rate before each batch
    std::int64_t first_step = 0;           ///< the schedule's step at the first batch
    ProgressOptions progress{};            ///< the label, style and stream of the progress bar
    std::int64_t epochs = 1;               ///< how many passes over the data
    std::function<Scores()> validation{};  ///< called after each pass. Its scores go into the bar and the history
};

namespace detail {

/// All of `train` that does not depend on the types of the loss and the data.
class TrainRun {
public:
    TrainRun(ModelRef model, const OptimiserState& state, const TrainOptions& options);

    void begin_epoch(std::int64_t batches, bool is_resumed_at_the_end);
    /// Readies the next step.
    StepCore& begin_step();
    /// The batch's first tensor tells how many samples it had.
    void end_step(const Tensor& loss, std::span<const Tensor> batch);
    void end_epoch();
    /// Adds to an error how far the run had come.
    void locate(Error& error) const;

    TrainSummary summary;

private:
    OptimiserState state_;
    const TrainOptions& options_;
    std::unique_ptr<StepCore> core_;
    std::optional<ProgressBar> bar_;
    bool may_be_empty_ = false;
    std::int64_t epoch_ = 0;
    std::int64_t steps_ = 0;
};

/// 0 if the data does not tell.
template <class Data>
std::int64_t batches_left(Data& data) {
    if constexpr (requires { data.batches_in_next_loop(); }) {
        return data.batches_in_next_loop();
    } else if constexpr (requires { data.size(); }) {
        return static_cast<std::int64_t>(data.size());
    } else {
        return 0;
    }
}

/// A run that was saved after an epoch's last batch goes on with an empty loop, which is no mistake.
template <class Data>
bool is_resumed_at_the_end(Data& data) {
    if constexpr (requires { data.batches_in_next_loop(); }) {
        return data.batches_in_next_loop() == 0 && data.size() > 0;
    } else {
        return false;
    }
}

}  // namespace detail

/// Passes over `data`, a DataLoader or any range of tensors, of tuples of them or of `Tensors`, with a TrainStep of
/// `loss(model, tensors...)` on each batch and a progress bar. A loss or gradient that is not finite stops it with an
/// ArgumentError, and leaves the parameters as they were before that batch. Data without a batch is an ArgumentError
/// too.
///
///     const auto validate = [&] { return Scores{{"accuracy", accuracy(model(test_x), test_y)}}; };
///     std::cout << train(loss, model, batches, state, {.epochs = 5, .validation = validate}).history << '\n';
template <class Loss, class M, class Data>
TrainSummary train(Loss&& loss, const M& model, Data&& data, const OptimiserState& state,
                   const TrainOptions& options = {}) {
    detail::TrainRun run(model, state, options);
    const auto step = [&](const auto&... batch) {
        const auto value = detail::run_step(run.begin_step(), loss, model, batch...);
        run.end_step(detail::differentiated_part(value), detail::batch_tensors(batch...));
    };
    try {
        for (std::int64_t epoch = 0; epoch < options.epochs; ++epoch) {
            run.begin_epoch(detail::batches_left(data), detail::is_resumed_at_the_end(data));
            for (const auto& batch : data) {
                if constexpr (detail::TupleLike<std::decay_t<decltype(batch)>>) {
                    std::apply(step, batch);
                } else {
                    step(batch);
                }
            }
            run.end_epoch();
        }
        return std::move(run.summary);
    } catch (Error& error) {
        run.locate(error);
        throw;
    }
}

}  // namespace fluxnn
