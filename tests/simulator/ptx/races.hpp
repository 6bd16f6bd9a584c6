// Finds races: two threads of one launch touch the same memory, one of them writes, and nothing orders the two. Only
// barriers do, and tickets with a fence on each side. So a race shows whichever thread happens to run first.
#pragma once

#include <algorithm>
#include <map>
#include <unordered_map>

#include "simulator/ptx/program.hpp"

namespace ptx {

struct Access {
    std::uint32_t block;  ///< counted over all launches, from 1
    std::uint32_t thread : 10;
    std::uint32_t time : 22;
};

/// The latest accesses to some memory. Words and single bytes are followed apart.
class History {
public:
    struct Cell {
        Access write;
        std::array<Access, 2> reads;
    };

    void clear() {
        for (auto& [key, cells] : pieces_) {
            std::ranges::fill(cells, Cell{});
        }
    }

    Cell* cells(std::size_t offset, std::size_t unit) {
        const std::size_t key = offset / piece_bytes * 2 + (unit == 1 ? 1 : 0);
        if (key != latest_key_) {
            latest_key_ = key;
            latest_ = &pieces_[key];
            latest_->resize(piece_bytes / unit);
        }
        return &(*latest_)[offset % piece_bytes / unit];
    }

private:
    /// Cells come a piece at a time, as they are needed. No aligned access lies in two pieces.
    static constexpr std::size_t piece_bytes = 1024;

    std::unordered_map<std::size_t, std::vector<Cell>> pieces_;
    std::size_t latest_key_ = -1;
    std::vector<Cell>* latest_ = nullptr;
};

/// Follows one launch, whose blocks run one after another.
class RaceDetector {
public:
    void begin_block();
    /// Throws a Fault at a race.
    void touch(History& history, std::size_t offset, std::size_t bytes, int thread, bool writes);

    void barrier();
    void warp_barrier(int warp) { ++warp_times_.at(warp); }
    void fence(int thread);
    /// The thread that takes the last turn of a ticket hears of all that the others had seen.
    void take_ticket(std::uint64_t address, int thread, bool is_last);

private:
    /// For some blocks, the time before which their accesses are seen.
    using Knowledge = std::unordered_map<std::uint32_t, std::uint32_t>;

    bool is_before(const Access& earlier, const Access& now) const;

    static inline std::uint32_t block_ = 0;
    std::uint32_t first_block_ = block_ + 1;
    std::uint32_t barrier_time_ = 0;
    std::array<std::uint32_t, 32> warp_times_{};
    int fenced_thread_ = -1;  ///< since the latest barrier
    int ticket_thread_ = -1;
    // What a ticket tells is heard by its thread, then fenced, and after a barrier known to the whole block.
    Knowledge heard_;
    Knowledge fenced_;
    Knowledge known_;
    std::map<std::uint64_t, Knowledge> tickets_;
};

}  // namespace ptx
