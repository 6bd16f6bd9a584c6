#pragma once

#include <cstdint>
#include <memory>

namespace fluxnn {

/// A counter-based generator: every random tensor is a pure function of the seed and of how many came before it,
/// whatever the device, layout or thread count. Copies of an Rng share their state.
class Rng {
public:
    struct State {
        std::uint64_t seed = 0;
        std::uint64_t draws = 0;

        friend bool operator==(const State&, const State&) = default;
    };

    /// The default generator, which `seed` sets. It starts from seed 0.
    Rng();
    explicit Rng(std::uint64_t seed);

    State state() const;
    void set_state(State state) const;
    /// Takes `draws` draws, and returns the state before them.
    State advance(std::uint64_t draws = 1) const;
    /// One draw, as 64 random bits.
    std::uint64_t bits() const;

    /// Shared by copies.
    const void* id() const { return state_.get(); }

    friend bool operator==(const Rng&, const Rng&) = default;

private:
    std::shared_ptr<State> state_;
};

/// Restarts the default generator.
void seed(std::uint64_t value);

}  // namespace fluxnn
