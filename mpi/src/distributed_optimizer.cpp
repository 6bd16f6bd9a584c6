#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/updater.hpp>

#include <bit>

#include "ranks.hpp"

namespace fluxnn::detail {
namespace {

/// One flat array: the gradients of all that is not frozen, a 1 for each that this rank has, and a 1 for the rank.
/// Its sum over the ranks is all that a step needs.
class Message {
public:
    explicit Message(const Updater& updater) : slots_(updater.slots()) {
        for (std::size_t i = 0; i < slots_.size(); ++i) {
            if (const Tensor& parameter = slots_[i].parameter; !slots_[i].frozen && has_data(parameter)) {
                parts_.push_back({i, gradient_length_});
                gradient_length_ += parameter.size();
                options_.dtype = parameter.dtype() == DType::float64 ? DType::float64 : options_.dtype;
                options_.device = parameter.device();
            }
        }
    }

    /// On the host.
    Tensor pack(const std::vector<Tensor>& gradients) const {
        const Tensor flat = zeros({gradient_length_ + std::ssize(parts_) + 1}, options_);
        std::vector<double> counts;
        for (const Part& part : parts_) {
            const Tensor& gradient = gradients[part.slot];
            if (!gradient.is_none()) {
                copyto(view(flat, part), cast(gradient, flat.dtype()));
            }
            counts.push_back(gradient.is_none() ? 0 : 1);
        }
        counts.push_back(1);
        Tensor on_host = cpu(flat);
        emit("copy", op::Copy{}, counts_of(on_host), fluxnn::borrow(counts.data(), {counts.size()}));
        return on_host;
    }

    void unpack_mean(const Tensor& sum, std::vector<Tensor>& gradients) const {
        std::vector<double> counts(parts_.size() + 1);
        emit("copy", op::Copy{}, fluxnn::borrow(counts.data(), {counts.size()}), counts_of(sum));
        const Tensor mean = to(sum, options_.device) / counts.back();
        for (std::size_t i = 0; i < parts_.size(); ++i) {
            const Tensor& parameter = slots_[parts_[i].slot].parameter;
            gradients[parts_[i].slot] =
                counts[i] > 0 ? to(cast(view(mean, parts_[i]), parameter.dtype()), parameter.device()) : Tensor();
        }
    }

    /// What is frozen, and the learning rate of the first parameter that is not. Ranks would drift apart if they
    /// differed.
    std::string settings() const {
        std::string words;
        for (const Part& part : parts_) {
            words += std::to_string(part.slot) + ',';
        }
        if (!parts_.empty()) {
            for (const UpdateItem& item : slots_[parts_.front().slot].items) {
                words += std::to_string(std::bit_cast<Index>(elements<UpdateNumbers>(cpu(item.numbers))->eta)) + ';';
            }
        }
        return words;
    }

private:
    struct Part {
        std::size_t slot;
        Index start;
    };

    Tensor view(const Tensor& flat, const Part& part) const {
        const Shape& shape = slots_[part.slot].parameter.shape();
        return strided_view(flat, shape, dense_strides(shape), part.start);
    }
    Tensor counts_of(const Tensor& flat) const {
        return sliced_view(flat, 0, gradient_length_, std::ssize(parts_) + 1);
    }

    const std::vector<Updater::Slot>& slots_;
    std::vector<Part> parts_;
    Index gradient_length_ = 0;
    TensorOptions options_;
};

class MeanOverRanks : public GradientExchange {
public:
    void start(const OptimiserState& state) override {
        std::string arguments = text(state.rule());
        for (const Tensor& parameter : state.parameters()) {
            arguments += outline_of(parameter);
        }
        meet("setup", arguments);
        copy_from_rank(state.parameters(), 0);
        enrol(state);
    }

    void combine(const OptimiserState& state, std::vector<Tensor>& gradients) override {
        const PauseRecording pause;
        const Message message(state.updater());
        const Tensor flat = message.pack(gradients);
        sum_step(state, flat, message.settings());
        message.unpack_mean(flat, gradients);
    }

    void finish() override { meet("train"); }
};

Recipe distributed(Recipe recipe) {
    recipe.description = "DistributedOptimizer(" + recipe.description + ")";
    recipe.exchange = std::make_shared<MeanOverRanks>();
    return recipe;
}

}  // namespace
}  // namespace fluxnn::detail

fluxnn::mpi::DistributedOptimizer::DistributedOptimizer(const Optimiser& rule)
    : Optimiser(detail::distributed(rule.recipe())) {}
