#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/ints.hpp>

namespace fluxnn::detail {

/// Takes a fused formula's elements, counted from 0, to their places in one tensor. It has as few axes as it can, so
/// two walks visit the same places in the same order exactly when they are equal.
struct Strides {
    int rank = 0;  ///< at least 1 once it is complete; axis 0 is the innermost
    std::array<Index, max_rank> lengths{};
    std::array<Index, max_rank> steps{};

    static Strides dense(Index count) { return {1, {count}, {count > 1 ? 1 : 0}}; }

    /// Adds an axis outside the others.
    void add_axis(Index length, Index step);
    bool is_dense() const { return rank == 1 && (steps[0] == 1 || lengths[0] == 1); }
    /// How many different places it visits.
    Index distinct_places() const;

    friend bool operator==(const Strides&, const Strides&) = default;
};

}  // namespace fluxnn::detail
