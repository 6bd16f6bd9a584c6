// Runs PTX on the host, a warp at a time, with true barriers and shuffles. It throws a Fault at a race, at a barrier or
// shuffle that some threads miss, and at an access that is misaligned or out of bounds. It knows nothing of what ptxas
// makes of the PTX.
#pragma once

#include <functional>
#include <optional>

#include "simulator/ptx/races.hpp"

namespace ptx {

/// An allocation of device memory.
struct Region {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    History* history = nullptr;
};

/// Counted as a card pays for them: for a whole warp, however few of its lanes take part.
struct Cost {
    double instructions = 0;
    double float64_instructions = 0;
    double longest_warp = 0;  ///< its instructions, counted once
};

struct Launch {
    /// Copies the arguments.
    Launch(const Program& kernel, unsigned grid, unsigned block, void* const* arguments);

    const Program* program;
    unsigned blocks;
    unsigned threads;
    std::vector<std::byte> tables;
    /// The allocation that holds an address, or an empty one.
    std::function<Region(std::uint64_t)> find_memory;
    /// Runs a few blocks to estimate the cost of all, and writes no device memory.
    bool only_counts = false;
    /// To show that a kernel needs them: which of its barriers and fences to pass over, counted in its code.
    std::optional<int> left_out;
};

/// The blocks run in another order each time.
Cost run(const Launch& launch);

}  // namespace ptx
