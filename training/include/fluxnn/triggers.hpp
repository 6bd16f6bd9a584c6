/// \file
/// Flux's closures for a loop of one's own. Each keeps its count inside, so it is declared `auto`, not `const auto`.
#pragma once

#include <fluxnn/tensor.hpp>

#include <functional>
#include <optional>

namespace fluxnn {

/// When a score has stood still, for `plateau`.
struct PlateauOptions {
    std::optional<double> init_score{};  ///< the score before the first; by default the first one is no plateau
    double min_dist = 1e-6;              ///< a score that changes by less than this has stood still
};

namespace detail {

/// A function that is told whether something holds, and returns whether it has for `wanted` calls in a row.
std::function<bool(bool)> streak_counter(std::string_view caller, std::int64_t wanted);
/// A function that is told each score, and returns whether that has stood still.
std::function<bool(double)> standstill_test(const PlateauOptions& options);
/// A function that returns whether the seconds have passed. A yes starts the next wait.
std::function<bool()> interval_timer(double seconds);

inline double as_score(double score) { return score; }
inline double as_score(const Tensor& score) { return score.item<double>(); }

}  // namespace detail

/// A function that passes its arguments to `predicate`, and returns whether that has held for `wait` calls in a row.
///
///     auto diverges = patience([](double loss) { return loss > 100; }, 3);
template <class F>
auto patience(F predicate, Integer wait) {
    return [predicate = std::move(predicate), streak = detail::streak_counter("patience", wait.value)](
               const auto&... arguments) mutable { return streak(predicate(arguments...)); };
}

/// A function that passes its arguments to `score`, and returns whether the score has stood still for `width` calls in
/// a row. The score is a number or a tensor of one. To lower a learning rate, use ReduceOnPlateau.
///
///     auto is_flat = plateau([&] { return loss(model, x, y); }, 3, {.min_dist = 1e-4});
template <class F>
auto plateau(F score, Integer width, const PlateauOptions& options = {}) {
    return [score = std::move(score), stands_still = detail::standstill_test(options),
            streak = detail::streak_counter("plateau", width.value)](const auto&... arguments) mutable {
        return streak(stands_still(detail::as_score(score(arguments...))));
    };
}

/// A function that passes its arguments to `action` at its first call, and then at most once in `seconds`. It drops the
/// calls between, and returns whether it passed this one on.
///
///     auto keep = throttle([&] { save("run.safetensors", model, state); }, 60);
template <class F>
auto throttle(F action, double seconds) {
    return [action = std::move(action), timer = detail::interval_timer(seconds)](const auto&... arguments) mutable {
        const bool is_due = timer();
        if (is_due) {
            action(arguments...);
        }
        return is_due;
    };
}

}  // namespace fluxnn
