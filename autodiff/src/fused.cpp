#include <fluxnn/convert.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/on_exit.hpp>

#include "rules.hpp"

namespace fluxnn::detail {
namespace {

/// Each input's gradients are summed among themselves before they join the rest, as they are behind a rule.
Tensor as_its_ops(const char* name, std::span<const Tensor> inputs, const Composed& composed) {
    std::vector<Tensor> own(inputs.begin(), inputs.end());
    for (Tensor& x : own) {
        if (!x.is_none() && is_tracked({&x, 1})) {
            x = record(name, alias(x), {x}, [](Backward& back) { back.give(0, [&] { return std::move(back.dy); }); });
        }
    }
    return composed(own);
}

bool runs_as_its_ops() { return is_capturing() || tape_depth() > 1; }

/// The rule that differentiates `composed`. `plans` may be null.
Tensor with_composed_rule(const char* name, Tensor y, std::span<const Tensor> inputs, Composed composed,
                          SharedPlans* plans) {
    if (!is_tracked(inputs)) {
        return y;
    }
    std::vector<Saved> saved(inputs.begin(), inputs.end());
    return record(
        name, std::move(y), inputs, [saved = std::move(saved), composed = std::move(composed), plans](Backward& back) {
            std::vector<Tensor> own;
            std::vector<Tensor> targets;
            for (std::size_t i = 0; i < saved.size(); ++i) {
                own.push_back(ignore_derivatives(*saved[i]));
                if (back.wants(i)) {
                    targets.push_back(own.back());
                }
            }
            std::vector<Tensor> gradients;
            const auto pull_back = [&] {
                gradients = pull_back_through(targets, [&] { return std::vector{composed(own)}; }, {&back.dy, 1});
            };
            plans != nullptr ? plans->run(own, pull_back) : pull_back();
            for (std::size_t i = 0, next = 0; i < saved.size(); ++i) {
                if (back.wants(i) && !gradients[next++].is_none()) {
                    back.give(i, [&] { return std::move(gradients[next - 1]); });
                }
            }
        });
}

}  // namespace

void SharedPlans::run(std::span<const Tensor> inputs, FunctionRef<void()> work) {
    if (in_use_.test_and_set(std::memory_order_acquire)) {
        work();
        return;
    }
    const OnExit release([&] { in_use_.clear(std::memory_order_release); });
    planner_.run(inputs.front().device(), inputs, work);
}

bool repays_fusing(const Tensor& x) {
    constexpr Index least_size = 16384;
    return x.size() >= least_size && has_data(x) && !context.drops_values && backend_of(x).fuses();
}

Tensor run_fused(FunctionPlans& plans, const char* name, std::span<const Tensor> inputs, Composed composed) {
    if (runs_as_its_ops()) {
        return as_its_ops(name, inputs, composed);
    }
    Tensor y;
    plans.forward.run(inputs, [&] { y = ignore_derivatives([&] { return composed(inputs); }); });
    return with_composed_rule(name, std::move(y), inputs, std::move(composed), &plans.backward);
}

Tensor when_read(const char* name, const Shape& shape, std::span<const Tensor> inputs, const Composed& composed) {
    if (runs_as_its_ops() || is_on_shapes(inputs.front())) {
        return as_its_ops(name, inputs, composed);
    }
    std::vector<Tensor> copies(inputs.begin(), inputs.end());
    for (Tensor& x : copies) {
        x = x.is_none() ? x : copy_of(x, x.dtype(), x.layout());
    }
    Tensor y = made_when_read(
        shape, inputs.front().dtype(), inputs.front().device(),
        [copies = std::move(copies), composed] { return ignore_derivatives([&] { return composed(copies); }); });
    return with_composed_rule(name, std::move(y), inputs, composed, nullptr);
}

}  // namespace fluxnn::detail
