#include <fluxnn/arithmetic.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/path_walker.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/moving_average.hpp>

#include <unordered_set>

namespace fluxnn::detail {
namespace {

constexpr std::string_view average_name = "MovingAverage";

/// A model's tensors, each once.
struct Contents {
    explicit Contents(ModelRef model) {
        std::unordered_set<std::uint64_t> seen;
        for_each_tensor(model, [&](const Tensor& value, bool trainable) {
            if (seen.insert(value.id()).second) {
                (trainable && is_floating(value.dtype()) ? parameters : others).push_back(value);
            }
        });
    }

    std::vector<Tensor> parameters;
    std::vector<Tensor> others;
};

void check_same_form(const std::vector<Tensor>& own, const std::vector<Tensor>& given) {
    if (own.size() != given.size()) {
        throw ArgumentError(average_name, text("expected the model that it was made from, but this one has ",
                                               given.size(), " parameters or buffers in place of ", own.size()));
    }
    for (std::size_t i = 0; i < own.size(); ++i) {
        check_shape(average_name, "the model's tensor", given[i], own[i].shape());
        check_alike(average_name, own[i], given[i]);
    }
}

}  // namespace

std::vector<Buffer> start_average(ModelRef model, double decay) {
    check_fraction(average_name, "the decay", decay);
    return transformed(Contents(model).parameters, [](const Tensor& x) { return Buffer(zeros_like(x)); });
}

void update_average(ModelRef average, std::span<const Buffer> remainders, ModelRef model, double decay) {
    const Contents own(average);
    const Contents given(model);
    check_same_form(own.parameters, given.parameters);
    check_same_form(own.others, given.others);
    const PauseRecording pause;
    const auto move_on = [&] {
        for (std::size_t i = 0; i < remainders.size(); ++i) {
            const Tensor& old = own.parameters[i];
            const Tensor step = (given.parameters[i] - old - remainders[i]) * (1 - decay) + remainders[i];
            const Tensor moved = old + step;
            write_over(remainders[i], step - (moved - old));
            write_over(old, moved);
        }
    };
    static const Lasting<SharedPlans> plans;
    if (!own.parameters.empty()) {
        plans->run(own.parameters, move_on);
    }
    for (std::size_t i = 0; i < own.others.size(); ++i) {
        write_over(own.others[i], given.others[i]);
    }
}

}  // namespace fluxnn::detail
