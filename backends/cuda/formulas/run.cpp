#include "cuda/formulas/run.hpp"

#include "cuda/formulas/compiler.hpp"
#include "cuda/formulas/source.hpp"
#include "cuda/launch.hpp"
#include "cuda/stream.hpp"

namespace fluxnn::detail::cuda {
namespace {

// Any one fused formula fits, since its reductions keep fewer than all axes.
static_assert(sizeof(Division) + (Formula::max_inputs + Formula::max_results + 2) * sizeof(void*) +
                  (gpu_limits::most_axes + gpu_limits::most_reductions * (max_rank - 1)) * sizeof(WalkAxis) <=
              most_kernel_bytes);

Reduced reduced_in(const FusedFormula& fused) {
    const auto found =
        std::ranges::find_if(fused.operands, [](const StridedOperand& x) { return x.reduced.length > 0; });
    return found != fused.operands.end() ? found->reduced : Reduced{1, 1, fused.count};
}

/// The division of work follows from the reduction's shape alone, and so does the order of its sums.
Job divided(const FusedFormula& fused) {
    constexpr Index enough_threads = 65536;
    constexpr Index enough_blocks = 1024;
    constexpr Index turns_worth_a_ticket = 8;
    const auto [outer, length, inner] = reduced_in(fused);
    const int widest = fused.dtype == DType::float64 ? 2 : 4;
    Job job{&fused, (inner == 1 ? length : inner) % widest == 0 ? widest : 1, {}};
    Division& division = job.division;
    division.length = length;
    division.inner = inner;
    const Index packs = ceil_div(inner, job.pack_size);
    division.packs = Divisor(packs);
    division.groups = outer * packs;

    const Index along = job.packs_along();
    const Index turns = std::clamp<Index>(division.groups * along / enough_threads, 1, 16);
    // Neighbouring threads read a cache line together. Where all is in the cache a quarter will do, for fewer parts.
    const Index values_side_by_side = (turns < 16 ? 2 : 8) * widest;
    const auto side_by_side = std::min<Index>({packs, values_side_by_side / job.pack_size, Lanes::most_side_by_side});
    const Index lanes = std::min<Index>(ceil_div(along, turns), threads_per_block >> ceil_log2(side_by_side));
    division.lanes = Lanes(inner > 1 && lanes < job.pack_size ? 1 : lanes, side_by_side);
    const Index tiles = ceil_div(division.groups, division.lanes.groups());
    const Index alone = job.turns();
    const Index parts = alone <= turns_worth_a_ticket || division.lanes.count() == 1
                            ? 1
                            : std::min(ceil_div(alone, std::max<Index>(turns, 4)), ceil_div(enough_blocks, tiles));
    division.parts = Divisor(parts);
    division.blocks = tiles * parts;
    return job;
}

/// Whether one writes memory that the other reads or writes. Addresses tell, since a plan's values share an arena.
bool depend_on_each_other(const FusedFormula& a, const FusedFormula& b) {
    const auto meet = [](std::span<const StridedOperand> these, std::span<const StridedOperand> those) {
        return std::ranges::any_of(these, [&](const StridedOperand& x) {
            return std::ranges::any_of(those, [own = address_range(x.tensor)](const StridedOperand& y) {
                const auto [begin, end] = address_range(y.tensor);
                return own.first < end && begin < own.second;
            });
        });
    };
    return meet(a.outputs(), b.operands) || meet(b.outputs(), a.inputs());
}

/// The jobs of one kernel.
class Launch {
public:
    explicit Launch(const Job& first) : jobs_{first}, tickets_(1 + tickets_of(first)), bytes_(argument_bytes(first)) {}

    /// False, with nothing changed, if the job needs another launch.
    bool add(Job job) {
        // More would be slow to compile. And one block would take longer for more than a new launch does.
        constexpr std::size_t most_jobs = 12;
        constexpr Index most_following_blocks = 2;
        constexpr Index most_following_turns = 16;
        job.follows = std::ranges::any_of(
            jobs_, [&](const Job& earlier) { return depend_on_each_other(*earlier.fused, *job.fused); });
        const bool has_parts = job.division.parts.value() > 1;
        const Index turns = following_turns_ + (job.follows ? job.division.blocks * job.turns() : 0);
        const Index tickets = tickets_ + tickets_of(job);
        const std::size_t bytes = bytes_ + argument_bytes(job);
        if (jobs_.size() == most_jobs || bytes > most_kernel_bytes || tickets > Stream::ticket_count ||
            (job.follows &&
             (has_parts || job.division.blocks > most_following_blocks || turns > most_following_turns))) {
            return false;
        }
        jobs_.push_back(job);
        following_turns_ = turns;
        tickets_ = tickets;
        bytes_ = bytes;
        return true;
    }

    void start() {
        const Device device = jobs_.front().fused->operands.back().tensor.device();
        Stream& stream = Stream::of(device);
        std::vector<Tensor> partials;
        unsigned* tickets = stream.tickets() + 1;
        for (Job& job : jobs_) {
            if (Division& division = job.division; division.parts.value() > 1) {
                const Shape room{gpu_limits::most_reductions, division.blocks, division.lanes.groups(), job.pack_size,
                                 partial_bytes};
                division.partials = memory_of(partials.emplace_back(empty(room, DType::uint8, device)));
                division.tickets = std::exchange(tickets, tickets + job.tiles());
            }
        }
        KernelSource source = write_kernel(jobs_, stream.tickets());
        launch_generated(device, source);
    }

private:
    static Index tickets_of(const Job& job) { return job.division.parts.value() > 1 ? job.tiles() : 0; }

    std::vector<Job> jobs_;
    Index following_turns_ = 0;
    Index tickets_;  ///< the first is for the jobs that follow
    std::size_t bytes_;
};

}  // namespace

void run_formulas(std::span<const FusedFormula> series) {
    Launch launch(divided(series.front()));
    for (const FusedFormula& fused : series.subspan(1)) {
        if (const Job job = divided(fused); !launch.add(job)) {
            std::exchange(launch, Launch(job)).start();
        }
    }
    launch.start();
}

}  // namespace fluxnn::detail::cuda
