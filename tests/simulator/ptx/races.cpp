#include "simulator/ptx/races.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace ptx {

void RaceDetector::begin_block() {
    ++block_;
    barrier_time_ = 0;
    warp_times_.fill(0);
    fenced_thread_ = ticket_thread_ = -1;
    heard_ = fenced_ = known_ = {};
}

bool RaceDetector::is_before(const Access& earlier, const Access& now) const {
    if (earlier.block < first_block_ || (earlier.block == now.block && earlier.time < barrier_time_)) {
        return true;
    }
    if (earlier.block == now.block) {
        return earlier.thread == now.thread ||
               (earlier.thread / warp_size == now.thread / warp_size && earlier.time < now.time);
    }
    const auto found = known_.find(earlier.block);
    return found != known_.end() && earlier.time < found->second;
}

void RaceDetector::touch(History& history, std::size_t offset, std::size_t bytes, int thread, bool writes) {
    const Access now{block_, static_cast<std::uint32_t>(thread), warp_times_[thread / warp_size]};
    const auto require_order = [&](const Access& earlier, const char* deed) {
        if (!is_before(earlier, now)) {
            throw Fault("a race: thread " + std::to_string(thread) + (writes ? " writes" : " reads") + " what thread " +
                        std::to_string(earlier.thread) + (earlier.block == block_ ? " " : " of another block ") + deed);
        }
    };
    const std::size_t unit = bytes < 4 ? 1 : 4;
    for (History::Cell& cell : std::span(history.cells(offset, unit), bytes / unit)) {
        require_order(cell.write, "wrote");
        if (writes) {
            std::ranges::for_each(cell.reads, [&](const Access& read) { require_order(read, "read"); });
            cell = {now, {}};
        } else {
            // Two readers that nothing orders are enough: a later writer cannot be both of them.
            cell.reads[is_before(cell.reads[0], now) ? 0 : 1] = now;
        }
    }
}

void RaceDetector::barrier() {
    barrier_time_ = std::ranges::max(warp_times_) + 1;
    warp_times_.fill(barrier_time_);
    fenced_thread_ = -1;
    known_.merge(fenced_);
}

void RaceDetector::fence(int thread) {
    fenced_thread_ = thread;
    if (thread == ticket_thread_) {
        fenced_.merge(heard_);
    }
}

void RaceDetector::take_ticket(std::uint64_t address, int thread, bool is_last) {
    Knowledge& told = tickets_[address];
    if (thread == fenced_thread_) {
        known_[block_] = barrier_time_;
        for (const auto& [block, time] : known_) {
            told[block] = std::max(told[block], time);
        }
    }
    if (is_last) {
        heard_ = std::exchange(told, {});
        ticket_thread_ = thread;
    }
}

}  // namespace ptx
