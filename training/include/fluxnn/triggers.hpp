// Flux's closures for a loop of one's own. Each keeps its count inside, so it is declared `auto`, not `const auto`.
#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

struct PlateauOptions {
    std::optional<double> init_score{};  ///< the score before the first; by default the first one is no plateau
    double min_dist = 1e-6;              ///< a score that changes by less than this has stood still
};

namespace detail {

/// Counts how many times in a row something held.
class Streak {
public:
    Streak(std::string_view caller, std::int64_t wanted);
    bool is_complete_after(bool holds);

private:
    std::int64_t wanted_;
    std::int64_t count_ = 0;
};

class Standstill {
public:
    explicit Standstill(const PlateauOptions& options);
    bool holds_at(double score);
    bool holds_at(const Tensor& score) { return holds_at(score.item<double>()); }

private:
    double last_;
    double min_dist_;
};

class Pace {
public:
    explicit Pace(double seconds);
    /// A yes starts the next wait.
    bool is_due();

private:
    double seconds_;
    std::optional<double> last_;
};

}  // namespace detail

/// A function that passes its arguments to `predicate`, and returns whether that has held for `wait` calls in a row.
///
///     auto diverges = patience([](double loss) { return loss > 100; }, 3);
template <class F>
auto patience(F predicate, Integer wait) {
    return [predicate = std::move(predicate), streak = detail::Streak("patience", wait.value)](
               const auto&... arguments) mutable { return streak.is_complete_after(predicate(arguments...)); };
}

/// A function that passes its arguments to `score`, and returns whether the score has stood still for `width` calls in
/// a row. The score is a number or a tensor of one. To lower a learning rate, use ReduceOnPlateau.
///
///     auto is_flat = plateau([&] { return loss(model, x, y); }, 3, {.min_dist = 1e-4});
template <class F>
auto plateau(F score, Integer width, const PlateauOptions& options = {}) {
    return [score = std::move(score), standstill = detail::Standstill(options),
            streak = detail::Streak("plateau", width.value)](const auto&... arguments) mutable {
        return streak.is_complete_after(standstill.holds_at(score(arguments...)));
    };
}

/// A function that passes its arguments to `action` at its first call, and then at most once in `seconds`. It drops the
/// calls between, and returns whether it passed this one on.
///
///     auto keep = throttle([&] { save("run.safetensors", model, state); }, 60);
template <class F>
auto throttle(F action, double seconds) {
    return [action = std::move(action), pace = detail::Pace(seconds)](const auto&... arguments) mutable {
        const bool is_due = pace.is_due();
        if (is_due) {
            action(arguments...);
        }
        return is_due;
    };
}

}  // namespace fluxnn
