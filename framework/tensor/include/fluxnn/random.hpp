#pragma once

#include <cstdint>
#include <memory>

namespace fluxnn {

/// A counter-based generator: every random tensor is a pure function of the seed and of how many came before it,
/// whatever the device, layout or thread count. Copies of an Rng share their state.
class Rng {
public:
    /// All that decides a generator's next numbers.
    struct State {
        std::uint64_t seed = 0;   ///< which sequence of draws it follows
        std::uint64_t draws = 0;  ///< how many of them it has taken

        /// Whether both have the same seed and the same count of draws.
        friend bool operator==(const State&, const State&) = default;
    };

    /// The default generator, which `seed` sets. It starts from seed 0.
    Rng();
    /// A generator of its own, at the start of this seed's sequence.
    explicit Rng(std::uint64_t seed);

    /// The seed, and the count of draws so far.
    State state() const;
    /// Moves the generator, and all its copies, to this seed and count of draws.
    void set_state(State state) const;
    /// Takes `draws` draws, and returns the state before them.
    State advance(std::uint64_t draws = 1) const;
    /// One draw, as 64 random bits.
    std::uint64_t bits() const;

    /// An address that is the same for copies of this generator, and differs for any other.
    const void* id() const { return state_.get(); }

    /// Whether both are copies of one generator. Equal seeds are not enough.
    friend bool operator==(const Rng&, const Rng&) = default;

private:
    std::shared_ptr<State> state_;
};

/// Restarts the default generator from this seed.
void seed(std::uint64_t value);

}  // namespace fluxnn
