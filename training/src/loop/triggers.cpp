#include <fluxnn/internal/checks.hpp>
#include <fluxnn/triggers.hpp>

#include <chrono>
#include <cmath>
#include <utility>

namespace fluxnn::detail {

Streak::Streak(std::string_view caller, Index wanted) : wanted_(wanted) {
    check_at_least(caller, "the number of calls", wanted, 1);
}

bool Streak::is_complete_after(bool holds) {
    count_ = holds ? count_ + 1 : 0;
    return count_ >= wanted_;
}

Standstill::Standstill(const PlateauOptions& options)
    : last_(options.init_score.value_or(NAN)), min_dist_(options.min_dist) {
    check_finite("plateau", "init_score", options.init_score.value_or(0));
    check_positive("plateau", "min_dist", min_dist_);
}

bool Standstill::holds_at(double score) { return std::abs(std::exchange(last_, score) - score) < min_dist_; }

Pace::Pace(double seconds) : seconds_(seconds) { check_not_negative("throttle", "the seconds", seconds); }

bool Pace::is_due() {
    const double now = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    if (last_ && now - *last_ < seconds_) {
        return false;
    }
    last_ = now;
    return true;
}

}  // namespace fluxnn::detail
