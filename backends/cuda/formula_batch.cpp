#include "cuda/formula_batch.hpp"

#include <fluxnn/internal/formula.hpp>

#include "cuda/stream.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

using ReductionKind = Formula::ReductionKind;
using Job = FormulaProgram::Job;
using Place = FormulaProgram::Place;

// Any one fused formula fits: its reductions keep fewer than all axes, and dense operands and numbers take one each.
static_assert(std::tuple_size_v<decltype(FormulaProgram::axes)> >=
              gpu_limits::most_axes + gpu_limits::most_reductions * (max_rank - 1) + 2);
static_assert(std::tuple_size_v<decltype(FormulaProgram::places)> >= Formula::max_inputs + Formula::max_results);

Reduced reduced_in(const FusedFormula& fused) {
    const auto found =
        std::ranges::find_if(fused.operands, [](const StridedOperand& x) { return x.reduced.length > 0; });
    return found != fused.operands.end() ? found->reduced : Reduced{1, 1, fused.count};
}

/// The packs that a group's lanes share among them.
Index packs_along(Index length, Index inner, int size) { return inner == 1 ? ceil_div(length, size) : length; }

/// The division of work follows from the reduction's shape alone, and so does the order of its sums.
Job cut(const Reduced& reduced, int size) {
    constexpr Index enough_threads = 65536;
    constexpr Index enough_blocks = 1024;
    constexpr Index packs_in_a_line = 128 / pack_bytes;
    const Index packs = ceil_div(reduced.inner, size);
    const Index groups = reduced.outer * packs;
    const Index along = packs_along(reduced.length, reduced.inner, size);
    const Index for_each_thread = std::clamp<Index>(groups * along / enough_threads, 4, 16);
    // Neighbouring threads read a whole cache line together.
    const Index most_lanes = threads_per_block / std::bit_ceil<std::uint64_t>(std::min(packs, packs_in_a_line));
    const Lanes lanes(std::min(ceil_div(along, for_each_thread), most_lanes), reduced.inner == 1);
    const Index tiles = ceil_div(groups, lanes.groups());
    const Index parts = std::min(
        {ceil_div(along, for_each_thread * lanes.count()), ceil_div(enough_blocks, tiles), Index{16} * lanes.count()});
    Job job{};
    job.length = reduced.length;
    job.inner = reduced.inner;
    job.packs = Divisor(packs);
    job.groups = groups;
    job.blocks = static_cast<unsigned>(tiles * parts);
    job.parts = static_cast<std::uint16_t>(parts);
    job.lanes = lanes;
    return job;
}

/// How many tallies each group of a job has.
Index tallies_of(const Job& job, int size) {
    return Index{job.end_result - job.first_reduction} * (job.inner == 1 ? 1 : size);
}

/// The most elements that one of a thread block's threads takes.
Index serial_elements(const Job& job, int size) {
    const Index lanes = job.lanes.count();
    return size * ceil_div(packs_along(job.length, job.inner, size), lanes * job.parts) +
           (job.parts > 1 ? tallies_of(job, size) * ceil_div(job.parts, lanes) : 0);
}

}  // namespace

bool FormulaBatch::add(const FusedFormula& fused) {
    FormulaBatch grown = *this;
    if (!grown.append(fused)) {
        return false;
    }
    *this = std::move(grown);
    return true;
}

bool FormulaBatch::append(const FusedFormula& fused) {
    const DType dtype = fused.dtype == DType::boolean ? dtype_ : fused.dtype;
    if (program_.job_count == program_.jobs.size() || (program_.job_count > 0 && dtype != dtype_)) {
        return false;
    }
    dtype_ = dtype;
    const Reduced reduced = reduced_in(fused);
    Job job = cut(reduced, pack_size());
    const Index run = reduced.inner == 1 ? reduced.length : reduced.inner;
    const auto first_place = static_cast<int>(places_);
    const auto is_placed = [&](const StridedOperand& operand) {
        return add_place(operand, run == fused.count ? 0 : run);
    };
    if (!std::ranges::all_of(fused.operands, is_placed) || !add_code(fused.formula, first_place, job) ||
        !schedule(fused, job)) {
        return false;
    }
    if (job.parts > 1) {
        job.first_ticket = static_cast<std::uint16_t>(tickets_);
        tickets_ += static_cast<int>(job.blocks / job.parts);
        const Index tallies = tallies_of(job, pack_size()) * job.blocks * job.lanes.groups();
        job.partials = elements<Tally>(
            partials_.emplace_back(empty({tallies, sizeof(Tally) / sizeof(double)}, DType::float64, device_)));
    }
    program_.jobs[program_.job_count++] = job;
    return tickets_ <= ticket_count;
}

bool FormulaBatch::schedule(const FusedFormula& fused, const Job& job) {
    bool follows = program_.side_by_side < program_.job_count;
    const std::size_t earlier = touches_.size();
    for (const StridedOperand& operand : fused.operands) {
        const auto [begin, end] = address_range(operand.tensor);
        const Touch own{begin, end, &operand >= fused.outputs().data()};
        follows = follows || std::ranges::any_of(std::span(touches_).first(earlier), [&](const Touch& other) {
                      return (own.writes || other.writes) && own.begin < other.end && other.begin < own.end;
                  });
        touches_.push_back(own);
    }
    const Index serial = serial_elements(job, pack_size());
    if (!follows) {
        ++program_.side_by_side;
        program_.blocks += job.blocks;
        serial_elements_ = std::max(serial_elements_, serial);
        return true;
    }
    // Beyond these, one thread block would take longer than a new launch.
    constexpr unsigned most_turns = 2;
    constexpr Index most_serial = 64;
    const bool is_large = program_.blocks * threads_per_block >= 4096;
    serial_elements_ += serial * job.blocks;
    return job.blocks <= most_turns && serial_elements_ <= (is_large ? 3 : 1) * most_serial;
}

/// Packs start at multiples of their size within each `run` of elements, or if that is 0, within the whole fused
/// formula.
bool FormulaBatch::add_place(const StridedOperand& operand, Index run) {
    const Strides& strides = operand.strides;
    const int size = pack_size();
    std::vector<FormulaProgram::Axis> axes;
    bool steps_keep_alignment = true;
    for (int axis = 0; axis < strides.rank; ++axis) {
        axes.push_back({Divisor(axis + 1 < strides.rank ? strides.lengths[axis] : 1), strides.steps[axis]});
        steps_keep_alignment = steps_keep_alignment && (axis == 0 || strides.steps[axis] % size == 0);
    }
    const auto known = std::span(program_.axes).first(axes_);
    const auto first_axis = static_cast<std::size_t>(std::ranges::search(known, axes).begin() - known.begin());
    if (places_ == program_.places.size() || first_axis + axes.size() > program_.axes.size()) {
        return false;
    }
    std::ranges::copy(axes, &program_.axes[first_axis]);
    axes_ = std::max(axes_, first_axis + axes.size());

    void* memory = memory_of(operand.tensor);
    const bool is_bytes = !is_floating(operand.tensor.dtype());
    const bool stays_in_a_row = strides.rank == 1 || (run % size == 0 && strides.lengths[0] % size == 0);
    const bool is_aligned = stays_in_a_row && strides.steps[0] == 1 && run % size == 0 && steps_keep_alignment &&
                            !is_bytes && reinterpret_cast<std::uintptr_t>(memory) % pack_bytes == 0;
    program_.places[places_++] = {memory, static_cast<std::uint8_t>(first_axis),
                                  static_cast<std::uint8_t>(first_axis + axes.size() - 1), is_bytes,
                                  is_aligned                                ? Place::Packs::aligned
                                  : stays_in_a_row && strides.steps[0] == 0 ? Place::Packs::one_value
                                                                            : Place::Packs::scattered};
    return true;
}

/// A term's slot is reused after its last use, which keeps each thread's values in L1.
bool FormulaBatch::add_code(const Formula& formula, int first_place, Job& job) {
    const auto terms = formula.terms();
    const auto results = formula.results();
    if (terms.size() > gpu_limits::most_terms || instructions_ + terms.size() > program_.instructions.size() ||
        results_ + results.size() > program_.results.size()) {
        return false;
    }
    std::array<int, gpu_limits::most_terms> uses_left{};
    for (const Formula::Term& term : terms) {
        std::for_each_n(term.terms.begin(), term.arity(), [&](std::uint8_t operand) { ++uses_left[operand]; });
    }
    std::ranges::for_each(results, [&](const Formula::Result& result) { ++uses_left[result.term]; });

    std::array<std::uint8_t, gpu_limits::most_terms> slots{};
    std::uint64_t taken = 0;
    job.first_instruction = static_cast<std::uint8_t>(instructions_);
    for (std::size_t i = 0; i < terms.size(); ++i) {
        Formula::Term term = terms[i];
        for (std::uint8_t& operand : std::span(term.terms).first(term.arity())) {
            taken &= ~(std::uint64_t{--uses_left[operand] == 0} << slots[operand]);
            operand = slots[operand];
        }
        term.code += term.arity() == 0 ? first_place : 0;
        slots[i] = static_cast<std::uint8_t>(std::countr_one(taken));
        taken |= std::uint64_t{1} << slots[i];
        program_.instructions[instructions_++] = {term, slots[i]};
    }
    job.end_instruction = static_cast<std::uint8_t>(instructions_);

    for (const bool reductions : {false, true}) {
        std::uint8_t& first = reductions ? job.first_reduction : job.first_result;
        first = static_cast<std::uint8_t>(results_);
        for (std::size_t i = 0; i < results.size(); ++i) {
            if ((results[i].reduction_kind != ReductionKind::none) == reductions &&
                results[i].reduction_kind != ReductionKind::variance) {
                program_.results[results_++] = {slots[results[i].term], results[i].reduction_kind,
                                                static_cast<std::uint8_t>(first_place + formula.inputs() + i)};
            }
        }
    }
    job.end_result = static_cast<std::uint8_t>(results_);
    return job.end_result - job.first_reduction <= gpu_limits::most_reductions;
}

void FormulaBatch::launch() const {
    FormulaProgram program = program_;
    program.tickets = Stream::of(device_).tickets();
    run_program(device_, dtype_, program);
}

void run_formula(const FusedFormula& fused) {
    const Device device = fused.operands.back().tensor.device();
    Stream& stream = Stream::of(device);
    // Fused formulas that wait would leave a branch with its end, and those that share a launch need the stream's
    // tickets.
    StreamCapture* capture =
        stream.capture() != nullptr && !stream.capture()->is_on_branch ? stream.capture() : nullptr;
    if (capture != nullptr && capture->waiting_formulas && capture->waiting_formulas->add(fused)) {
        return;
    }
    stream.launch_waiting_formulas();
    auto batch = std::make_shared<FormulaBatch>(device);
    if (!batch->add(fused)) {
        throw DeviceError("a fused formula", "it has more terms, axes or reductions than a GPU's kernel takes");
    }
    if (capture != nullptr) {
        capture->waiting_formulas = std::move(batch);
    } else {
        batch->launch();
    }
}

}  // namespace fluxnn::detail::cuda
