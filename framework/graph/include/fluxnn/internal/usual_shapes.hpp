#pragma once

#include <fluxnn/tensor.hpp>

#include <span>
#include <string>
#include <vector>

namespace fluxnn::detail {

std::uint64_t hash_of_shapes(std::span<const Tensor> arguments);

/// Which shapes of a step's arguments get a plan on the CPU. A plan may reorder sums, so this goes by the steps so far
/// and never by the clock, and a checkpoint holds it.
class UsualShapes {
public:
    /// Counts a step. New shapes take a free place, or one that has long been idle, and otherwise get no plan.
    bool admit(std::uint64_t hash);

    /// Each place's hash and idle steps, in decimal.
    std::string to_text() const;
    /// Takes as much of such a text as is sound.
    static UsualShapes from_text(const std::string& text);

private:
    struct Place {
        std::uint64_t hash;
        std::uint64_t idle_steps;
    };

    std::vector<Place> places_;
};

}  // namespace fluxnn::detail
