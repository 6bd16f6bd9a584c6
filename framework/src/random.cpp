#include <fluxnn/internal/replay.hpp>
#include <fluxnn/random.hpp>

#include <mutex>

#include "kernels/philox.hpp"

namespace fluxnn {

struct Rng::Shared {
    std::mutex mutex;
    State state;
};

Rng::Rng() {
    static const Rng default_generator(0);
    shared_ = default_generator.shared_;
}

Rng::Rng(std::uint64_t seed) : shared_(std::make_shared<Shared>()) { set_state({seed, 0}); }

Rng::State Rng::state() const { return advance(0); }

void Rng::set_state(State state) const {
    ++detail::thread_counts.host_values;
    const std::lock_guard lock(shared_->mutex);
    shared_->state = state;
}

Rng::State Rng::advance(std::uint64_t draws) const {
    ++detail::thread_counts.host_values;
    const std::lock_guard lock(shared_->mutex);
    const State before = shared_->state;
    shared_->state.draws += draws;
    return before;
}

std::uint64_t Rng::bits() const {
    const State before = advance();
    return detail::philox(before.seed, before.draws, 0).wide(0);
}

void seed(std::uint64_t value) { Rng().set_state({value, 0}); }

}  // namespace fluxnn
