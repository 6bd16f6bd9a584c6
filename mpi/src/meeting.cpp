#include <fluxnn/creation.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/updater.hpp>

#include <bit>

#include "ranks.hpp"

namespace fluxnn::detail {
namespace {

/// What a rank is about to do. The exchange takes the largest of each field, and -1 means "not me".
struct Intent {
    Index state = -1;  ///< these five are for a step
    Index length = -1;
    Index dtype = -1;
    Index stepping_rank = -1;
    Index step = -1;
    Index call = -1;  ///< a fingerprint, like `step`
    /// The complements of the two fingerprints. With the largest of each, they tell whether all are the same.
    Index step_complement = -1;
    Index call_complement = -1;
};

/// Never negative.
Index fingerprint_of(const std::string& words) { return static_cast<Index>(std::hash<std::string>()(words) >> 1); }

constexpr Index complement(Index fingerprint) { return std::numeric_limits<Index>::max() - fingerprint; }

struct Enrolled {
    std::optional<OptimiserState> state;  ///< until this is the last handle
    /// If some rank has sat out a step since the last meeting, one that has not.
    Index leader = -1;
};

std::vector<Enrolled>& enrolled() {
    static const Lasting<std::vector<Enrolled>> all;
    return *all;
}

/// Gives every rank the leader's parameters, numbers and moments. It may have some moments that they lack, or the
/// reverse.
void copy_state(const OptimiserState& state, int leader) {
    Updater& updater = state.updater();
    std::vector<std::uint8_t> started;
    std::ranges::transform(updater.slots(), std::back_inserter(started), &Updater::Slot::started);
    copy_from_rank({fluxnn::borrow(started.data(), {started.size()})}, leader);
    std::vector<Tensor> all = state.parameters();
    for (std::size_t slot = 0; slot < started.size(); ++slot) {
        started[slot] != 0 ? updater.start(slot) : updater.reset_moments(slot);
        for (const StateArray& array : updater.arrays(slot, started[slot] != 0)) {
            all.push_back(array.value);
        }
    }
    copy_from_rank(all, leader);
}

Intent exchange(Intent mine) {
    mine.step_complement = mine.step < 0 ? -1 : complement(mine.step);
    mine.call_complement = mine.call < 0 ? -1 : complement(mine.call);
    auto fields = std::bit_cast<std::array<Index, sizeof(Intent) / sizeof(Index)>>(mine);
    reduce_across_ranks(fluxnn::borrow(fields.data(), {fields.size()}), mpi::Reduction::max);
    const auto all = std::bit_cast<Intent>(fields);
    if (all.step >= 0 && all.step_complement != complement(all.step)) {
        throw ArgumentError("DistributedOptimizer",
                            "the ranks differ in which state they update, in what is frozen, or in the learning rate. "
                            "Shards may differ in their number of batches, so count a schedule's steps with "
                            "mpi::allreduce(batches, mpi::Reduction::max).");
    }
    if (all.step >= 0 && all.call >= 0) {
        enrolled()[all.state].leader = all.stepping_rank;
    }
    return all;
}

/// Brings the ranks that sat out steps up to date.
void catch_up(Enrolled& entry) {
    const Index leader = std::exchange(entry.leader, -1);
    if (leader < 0) {
        return;
    }
    const Tensor holders = full({}, entry.state ? 1 : 0, {.dtype = DType::int64});
    reduce_across_ranks(holders, mpi::Reduction::min);
    if (*elements<Index>(holders) == 0) {
        throw ArgumentError("DistributedOptimizer", "some ranks went on using a state that others had destroyed");
    }
    copy_state(*entry.state, static_cast<int>(leader));
}

}  // namespace

void meet(std::string_view caller, std::string arguments) {
    world(caller);
    const Intent mine{.call = fingerprint_of(arguments.append(caller))};
    Intent all = exchange(mine);
    for (; all.step >= 0; all = exchange(mine)) {
        reduce_across_ranks(zeros({all.length}, {.dtype = static_cast<DType>(all.dtype)}), mpi::Reduction::sum);
    }
    if (all.call_complement != complement(all.call)) {
        throw ArgumentError(caller,
                            "another rank made a different call here, or one with other shapes, types or options");
    }
    for (Enrolled& entry : enrolled()) {
        catch_up(entry);
        if (entry.state && entry.state->updater().weak_from_this().use_count() == 1) {
            entry.state.reset();
        }
    }
}

void enrol(const OptimiserState& state) { enrolled().push_back({state}); }

void forget_states() { enrolled().clear(); }

void sum_step(const OptimiserState& state, const Tensor& message, const std::string& settings) {
    const int rank = world("DistributedOptimizer").rank;
    const auto is_it = [&](const Enrolled& entry) {
        return entry.state && &entry.state->updater() == &state.updater();
    };
    const Index number = std::ranges::find_if(enrolled(), is_it) - enrolled().begin();
    if (number == std::ssize(enrolled())) {
        throw ArgumentError("DistributedOptimizer", "this state was set up in another mpi::run");
    }
    exchange({number, message.size(), static_cast<Index>(message.dtype()), rank,
              fingerprint_of(settings + std::to_string(number))});
    reduce_across_ranks(message, mpi::Reduction::sum);
}

}  // namespace fluxnn::detail
