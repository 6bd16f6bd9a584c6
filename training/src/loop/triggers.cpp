#include <fluxnn/internal/checks.hpp>
#include <fluxnn/triggers.hpp>

#include <chrono>
#include <cmath>
#include <utility>

namespace fluxnn::detail {

std::function<bool(bool)> streak_counter(std::string_view caller, Index wanted) {
    check_at_least(caller, "the number of calls", wanted, 1);
    return [wanted, count = Index{0}](bool holds) mutable {
        count = holds ? count + 1 : 0;
        return count >= wanted;
    };
}

std::function<bool(double)> standstill_test(const PlateauOptions& options) {
    check_finite("plateau", "init_score", options.init_score.value_or(0));
    check_positive("plateau", "min_dist", options.min_dist);
    return [last = options.init_score.value_or(NAN), min_dist = options.min_dist](double score) mutable {
        return std::abs(std::exchange(last, score) - score) < min_dist;
    };
}

std::function<bool()> interval_timer(double seconds) {
    check_not_negative("throttle", "the seconds", seconds);
    return [seconds, last = -HUGE_VAL]() mutable {
        const double now = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
        const bool is_due = now - last >= seconds;
        last = is_due ? now : last;
        return is_due;
    };
}

}  // namespace fluxnn::detail
