#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/replacement_watch.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/updater.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/train_step.hpp>

#include <bit>

namespace fluxnn::detail {
namespace {

/// With the loss's type and device. Some gradients may be none.
Tensor norm_of_all(const Tensors& gradients, const Tensor& loss) {
    const PauseRecording pause;
    // The squares of float32 gradients that explode or vanish, which are the ones to look at, need float64.
    Tensor total = zeros({}, {.dtype = DType::float64, .device = loss.device()});
    for (const Tensor& gradient : gradients) {
        if (!gradient.is_none()) {
            total = total + to(sum(square(cast(gradient, DType::float64))), loss.device());
        }
    }
    return cast(sqrt(total), loss.dtype());
}

class StepRunner final : public StepCore {
public:
    StepRunner(ModelRef model, const OptimiserState& state, Plans plans)
        : state_(state),
          slots_(updater().slots_of("TrainStep", model)),
          gradients_(updater().slots().size()),
          planner_(plans == Plans::own ? std::make_shared<Planner>() : updater().planner()) {
        find_live();
    }

    void watch(ModelRef original) override { original_.emplace(original); }

    void follow(ModelRef model) override {
        if (Slots slots = updater().slots_of("TrainStep", model); slots != slots_) {
            slots_ = std::move(slots);
            steps_ = 0;
            find_live();
        }
    }

    std::vector<Tensor> run(const CopyableModel& model, std::span<const Tensor> inputs, const Loss& loss) override {
        if (const std::string* path = original_ ? original_->replaced() : nullptr) {
            throw ArgumentError("TrainStep", text("the model", path->empty() ? "" : "'s part ", *path,
                                                  " was replaced after this step had copied the model, so the new one "
                                                  "would never be trained. Call setup again, and make a new step."));
        }
        gradient_norm = {};
        updater().start_for_update(slots_);
        const Device device = slots_.empty() ? Device::cpu() : updater().slots()[slots_.front()].parameter.device();
        std::vector<Tensor> outputs;
        planner_->run(
            device, inputs, [&] { outputs = take_step(model, inputs, loss); }, &updater().usual_shapes());
        if (measures_gradients) {
            gradient_norm = std::move(outputs.back());
            outputs.pop_back();
        }
        return outputs;
    }

    std::ostream& print(std::ostream& out) const override { return out << *planner_; }

private:
    std::vector<Tensor> take_step(const CopyableModel& model, std::span<const Tensor> inputs, const Loss& loss) {
        if (freezes_seen_ != updater().freezes()) {
            find_live();
        }
        const Scoped pure(context.forbids_reads, true);
        std::vector<Tensor> outputs;
        const auto value = [&] { return (outputs = loss()).front(); };
        // Looks for unnamed fields at steps 1, 2, 4, 8 and so on, since some may be used in only a few steps.
        const bool checks_fields = std::has_single_bit(steps_ + 1);
        const Gradients grads = differentiate(live_, std::cref(value), checks_fields ? &model : nullptr);
        if (checks_fields && std::ranges::none_of(inputs, [&](const Tensor& x) {
                return !x.is_none() && x.id() == grads.unnamed_field().id;
            })) {
            check_fields_are_named("TrainStep", grads, updater().first_later_id());
        }
        ++steps_;
        for (Tensor& output : outputs) {
            // It may be an input, or a parameter that the update is about to overwrite.
            if (!output.is_none() && output.is_shared()) {
                output = copy_of(output, output.dtype(), output.layout());
            }
        }
        emit("check", op::CheckFinite{}, {}, outputs.front());
        for (std::size_t i = 0; i < live_slots_.size(); ++i) {
            const Tensor& parameter = live_.tensors[i];
            gradients_[live_slots_[i]] = grads.used(parameter) ? grads[parameter] : Tensor();
        }
        // Another process's batch may reach what this one's does not.
        if (!live_slots_.empty() && !state_.rule().recipe().exchange &&
            std::ranges::all_of(gradients_, &Tensor::is_none)) {
            throw ArgumentError(
                "TrainStep",
                "the loss depends on no parameter that is being trained. Compute it from the model that it "
                "is given, and not through argmax, ignore_derivatives or a Buffer.");
        }
        if (measures_gradients) {
            outputs.push_back(norm_of_all(gradients_, outputs.front()));
        }
        updater().apply(gradients_);
        return outputs;
    }

    Updater& updater() const { return state_.updater(); }

    void find_live() {
        live_slots_.clear();
        live_.tensors.clear();
        for (const std::size_t slot : slots_) {
            if (!updater().slots()[slot].frozen) {
                live_slots_.push_back(slot);
                live_.tensors.push_back(updater().slots()[slot].parameter);
            }
        }
        freezes_seen_ = updater().freezes();
    }

    OptimiserState state_;
    Slots slots_;
    std::uint64_t freezes_seen_ = 0;
    Slots live_slots_;  ///< those that are not frozen
    GradientTargets live_{.are_trained = true};
    std::uint64_t steps_ = 0;
    std::vector<Tensor> gradients_;  ///< all none between steps
    std::shared_ptr<Planner> planner_;
    std::optional<ReplacementWatch> original_;
};

}  // namespace

std::unique_ptr<StepCore> StepCore::make(ModelRef model, const OptimiserState& state, Plans plans) {
    return std::make_unique<StepRunner>(model, state, plans);
}

}  // namespace fluxnn::detail
