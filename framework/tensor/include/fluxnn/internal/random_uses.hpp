// One seed is often given to several things. Each use has a stream of its own, so that none repeats another's numbers:
// a shuffle or a dropout mask that did would pick out the largest values of data made from the same seed.
#pragma once

#include <fluxnn/creation.hpp>

namespace fluxnn::detail {

/// The order fixes what a seed gives, so add new ones at the end.
enum class RandomUse : std::uint8_t {
    direct,  // rand, randn, randint and the initialisers
    permutation,
    dropout,
    rrelu,
    sampling,
    split,
    batch_order,
    observation,
    gradcheck,
    crop,
    flip,
    rotation,
    mixup,
    rounding,
};

/// Like `rand`, and one draw from the options' generator.
Tensor rand_for(RandomUse use, const Shape& shape, const TensorOptions& options);

/// A generator that is independent of Rng(seed), and of that for any other use or `variant`.
Rng generator_for(RandomUse use, std::uint64_t seed, std::uint64_t variant = 0);

/// A new seed that follows from the default generator, and leaves that as it is.
std::uint64_t seed_without_draw();

/// While one lives, the calling thread's draws from the default generator come from `rng`, which must outlive it.
class AsDefaultRng {
public:
    explicit AsDefaultRng(const Rng& rng);
    ~AsDefaultRng();
    AsDefaultRng(const AsDefaultRng&) = delete;
    AsDefaultRng& operator=(const AsDefaultRng&) = delete;

private:
    Rng::State* outer_;
};

/// While one lives, the calling thread's draws are noted, or else given again without moving their generators.
class DrawLog {
public:
    /// Consecutive draws from one generator.
    struct Run {
        Rng rng;
        Rng::State first;
        std::uint64_t count;
    };

    /// A log that `repeats` uses up its runs.
    DrawLog(std::vector<Run>& runs, bool repeats);
    ~DrawLog();
    DrawLog(const DrawLog&) = delete;
    DrawLog& operator=(const DrawLog&) = delete;

private:
    friend Rng;

    /// The innermost log that repeats this generator's draws, or null.
    static DrawLog* repeating(const Rng& rng);
    Rng::State take(const Rng& rng, std::uint64_t count);

    std::vector<Run>& runs_;
    bool repeats_;
    DrawLog* outer_;
};

/// Where a use's blocks start in the counter of a draw. No tensor has this many elements.
constexpr std::uint64_t first_block(RandomUse use) { return static_cast<std::uint64_t>(use) << 56; }

}  // namespace fluxnn::detail
