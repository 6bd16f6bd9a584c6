#pragma once

#include <fluxnn/progress_bar.hpp>
#include <fluxnn/schedules.hpp>
#include <fluxnn/train_step.hpp>

namespace fluxnn {

struct TrainOptions {
    std::optional<Schedule> schedule{};  ///< gives `rescale` the learning rate before each batch
    std::int64_t first_step = 0;         ///< the schedule's step at the first batch
    ProgressOptions progress{};
};

namespace detail {

/// All of `train` that does not depend on the types of the loss and the data.
class TrainPass {
public:
    TrainPass(ModelRef model, const OptimiserState& state, std::int64_t batches, bool is_resumed_at_the_end,
              const TrainOptions& options);

    /// Readies the next step.
    StepCore& begin_step();
    /// The batch's first tensor tells how many samples it had.
    void end_step(const Tensor& loss, std::initializer_list<Tensor> batch);
    TrainSummary finish();
    /// Adds to an error how far the pass had come.
    void locate(Error& error) const;

private:
    OptimiserState state_;
    const TrainOptions& options_;
    std::unique_ptr<StepCore> core_;
    ProgressBar bar_;
    bool is_resumed_at_the_end_;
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

/// One pass over `data`, a DataLoader or any range of tensors or of tuples of them, with a TrainStep of
/// `loss(model, tensors...)` on each batch and a progress bar. A loss or gradient that is not finite stops it with an
/// ArgumentError, and leaves the parameters as they were before that batch. Data without a batch is an ArgumentError
/// too.
template <class Loss, class M, class Data>
TrainSummary train(Loss&& loss, const M& model, Data&& data, const OptimiserState& state,
                   const TrainOptions& options = {}) {
    detail::TrainPass pass(model, state, detail::batches_left(data), detail::is_resumed_at_the_end(data), options);
    const auto step = [&](const auto&... batch) {
        const auto value = detail::run_step(pass.begin_step(), loss, model, batch...);
        pass.end_step(detail::differentiated_part(value), {batch...});
    };
    try {
        for (const auto& batch : data) {
            if constexpr (detail::TupleLike<std::decay_t<decltype(batch)>>) {
                std::apply(step, batch);
            } else {
                step(batch);
            }
        }
        return pass.finish();
    } catch (Error& error) {
        pass.locate(error);
        throw;
    }
}

}  // namespace fluxnn
