// Some fused formulas as the argument of the one kernel that interprets them all.
#pragma once

#include <fluxnn/internal/formula.hpp>

#include "cuda/launch.hpp"

namespace fluxnn::detail::cuda {

/// A thread takes this much of each operand at once: four floats or two doubles.
inline constexpr int pack_bytes = 16;

/// How many of `ThreadBlock::is_last`'s tickets a stream has.
inline constexpr int ticket_count = 4096;

/// Part of a reduction. Only a mean has a count and squares, which are those of the deviations from `value`.
struct Tally {
    double value;
    double count;
    double squares;
};

struct FormulaProgram {
    /// The last axis of an operand has length 1, since it takes whatever is left.
    struct Axis {
        Divisor length;
        Index step;

        friend bool operator==(const Axis&, const Axis&) = default;
    };

    /// Where an input or a result lies.
    struct Place {
        /// What is known of the elements of every pack.
        enum class Packs : std::uint8_t { scattered, aligned, one_value };

        void* memory;
        std::uint8_t first_axis;
        std::uint8_t last_axis;
        bool is_bytes;
        Packs packs;
    };

    /// A term whose `terms` are slots, and whose `code`, for an input, is a place.
    struct Instruction {
        Formula::Term term;
        std::uint8_t slot;
    };

    /// A mean's variance is in the next place.
    struct Result {
        std::uint8_t slot;
        Formula::ReductionKind reduction_kind;
        std::uint8_t place;
    };

    /// One fused formula, whose elements are (outer, length, inner). Without a reduction only `inner` is longer than 1.
    ///
    /// A group of lanes takes one pack of `inner`, or if that is 1, packs along the length. A tile is a thread block's
    /// worth of groups, and `parts` thread blocks share each tile's length.
    struct Job {
        Index length;
        Index inner;
        Divisor packs;  ///< in `inner`
        Index groups;
        Tally* partials;  ///< where the parts leave their results
        unsigned blocks;
        std::uint16_t parts;
        std::uint16_t first_ticket;  ///< each tile that has parts takes one
        Lanes lanes;
        std::uint8_t first_instruction;
        std::uint8_t end_instruction;
        std::uint8_t first_result;
        std::uint8_t first_reduction;  ///< the reductions come after the other results
        std::uint8_t end_result;
    };

    std::array<Job, 12> jobs;
    std::array<Axis, 62> axes;
    std::array<Place, 60> places;
    std::array<Instruction, 112> instructions;
    std::array<Result, 32> results;
    unsigned* tickets;  ///< the first is for the jobs that follow
    unsigned blocks;
    /// These jobs have thread blocks of their own. The last thread block to end does the rest in turn.
    std::uint8_t side_by_side;
    std::uint8_t job_count;
};

}  // namespace fluxnn::detail::cuda
