#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/os/fork.hpp>
#include <fluxnn/internal/philox.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/random.hpp>

#include <utility>

namespace fluxnn {
namespace {

constinit Rng::State default_state;
constinit std::uint64_t seeds_without_draw = 0;  // since the default generator was last set
constinit thread_local Rng::State* stand_in = nullptr;

Rng::State& in_force(Rng::State& state) { return &state == &default_state && stand_in != nullptr ? *stand_in : state; }

}  // namespace

Rng::Rng() : state_(std::shared_ptr<void>(), &default_state) {}

Rng::Rng(std::uint64_t seed) : state_(std::make_shared<State>()) { set_state({seed, 0}); }

Rng::State Rng::state() const { return advance(0); }

void Rng::set_state(State state) const {
    if (detail::DrawLog::repeating(*this) != nullptr) {
        return;
    }
    const std::lock_guard lock(detail::os::counter_mutex());
    in_force(*state_) = state;
    seeds_without_draw = &in_force(*state_) == &default_state ? 0 : seeds_without_draw;
}

Rng::State Rng::advance(std::uint64_t draws) const {
    if (detail::context.listener != nullptr) {
        detail::context.listener->note_draws(*this, draws);
    }
    detail::DrawLog* const source = detail::DrawLog::repeating(*this);
    State before;
    if (source != nullptr) {
        before = source->take(*this, draws);
    } else {
        const std::lock_guard lock(detail::os::counter_mutex());
        before = in_force(*state_);
        in_force(*state_).draws += draws;
    }
    for (detail::DrawLog* log = detail::context.draws; log != source; log = log->outer_) {
        if (!log->repeats_) {
            log->runs_.push_back({*this, before, draws});
        }
    }
    return before;
}

detail::DrawLog::DrawLog(std::vector<Run>& runs, bool repeats)
    : runs_(runs), repeats_(repeats), outer_(std::exchange(context.draws, this)) {}

detail::DrawLog::~DrawLog() { context.draws = outer_; }

detail::DrawLog* detail::DrawLog::repeating(const Rng& rng) {
    DrawLog* log = context.draws;
    while (log != nullptr && (!log->repeats_ || std::ranges::count(log->runs_, rng, &Run::rng) == 0)) {
        log = log->outer_;
    }
    return log;
}

/// A loop may take at once what was first taken draw by draw, or the other way round.
Rng::State detail::DrawLog::take(const Rng& rng, std::uint64_t count) {
    Rng::State first;
    bool has_begun = false;
    for (Run& run : runs_) {
        if (run.rng == rng) {
            first = has_begun ? first : run.first;
            has_begun = has_begun || run.count > 0;
            const std::uint64_t taken = std::min(run.count, count);
            run.first.draws += taken;
            run.count -= taken;
            count -= taken;
        }
    }
    if (count > 0) {
        throw ArgumentError("Recomputed", "the layer drew more random numbers when it ran again than at first");
    }
    return first;
}

std::uint64_t Rng::bits() const {
    const State before = advance();
    return detail::philox(before.seed, before.draws, 0).wide(0);
}

Rng detail::generator_for(RandomUse use, std::uint64_t seed, std::uint64_t variant) {
    return Rng(philox(seed, variant, first_block(use)).wide(0));
}

std::uint64_t detail::seed_without_draw() {
    const std::lock_guard lock(os::counter_mutex());
    const Rng::State now = in_force(default_state);
    return philox(now.seed, now.draws, first_block(RandomUse::observation) + ++seeds_without_draw).wide(0);
}

detail::AsDefaultRng::AsDefaultRng(const Rng& rng)
    : outer_(std::exchange(stand_in, static_cast<Rng::State*>(const_cast<void*>(rng.id())))) {}

detail::AsDefaultRng::~AsDefaultRng() { stand_in = outer_; }

void seed(std::uint64_t value) { Rng().set_state({value, 0}); }

}  // namespace fluxnn
