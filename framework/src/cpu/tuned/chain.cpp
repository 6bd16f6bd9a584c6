// A chain's kernel. For each span it points the machine's slots at the strands, runs the code, and folds what is
// reduced.
#include "cpu/tuned/address.hpp"
#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/machine_code.hpp"
#include "cpu/tuned/reduction.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using Closing = Formula::Closing;

constexpr Index every_place = -1;

/// What a worker last gathered for a strand, which a broadcast often lets it use again.
struct Gathered {
    Index key;
    Index count;
};

/// How one strand meets its slot: where it lies if a span of it is contiguous, and otherwise through a buffer.
class Port {
public:
    Port(Kernel& kernel, const Strand& strand, const ChainCut& cut, Index count, int workers, bool needs_whole_spans)
        : strand_(strand), address_(strand.tensor), dtype_(strand.tensor.dtype()) {
        const Walk& walk = strand.walk;
        is_reduced_ = strand.reduced.length > 0;
        in_place_ = !is_reduced_ && is_real(strand.tensor) && walk.is_dense();
        has_rows_ = is_real(strand.tensor) && walk.steps[0] == 1;
        for (int axis = 0; !is_reduced_ && axis < walk.rank && run_ == 0; ++axis) {
            walk.steps[axis] == 0 ? run_ = period_ * walk.lengths[axis] : period_ *= walk.lengths[axis];
        }
        steady_ = !in_place_ && run_ == count && period_ <= cut.span() && (period_ == 1 || cut.keeps_phase(period_));
        if (run_ > 0 && std::has_single_bit(static_cast<std::uint64_t>(period_)) && !needs_whole_spans) {
            table_ = std::max(period_, simd::chain_block);
        }
        buffer_ = Scratch<Real>(kernel, in_place_ ? 0 : std::min(cut.span(), count) + simd::max_lanes, workers);
    }

    void begin() { memory_ = address_.memory(); }
    Real* buffer(int worker) const { return buffer_.part(worker); }

    simd::Slot read(const Span& span, int worker, Gathered& gathered) const {
        if (Real* place = steady_ ? nullptr : contiguous(span)) {
            return {place, every_place};
        }
        const bool repeats = steady_ || (run_ > 0 && span.first % run_ + span.count <= run_);
        const bool tabled = repeats && table_ > 0;
        const Gathered wanted{steady_   ? 0
                              : repeats ? span.first / run_ * period_ + span.first % period_
                                        : -1,
                              tabled ? std::min(table_, span.count) : span.count};
        if (!repeats || wanted.key != gathered.key || wanted.count > gathered.count) {
            simd::gather(buffer(worker), memory_, dtype_, strand_.walk, span.first, wanted.count);
            gathered = wanted;
        }
        return {buffer(worker), tabled ? table_ - 1 : every_place};
    }

    simd::Slot write(const Span& span, int worker) const {
        Real* place = is_reduced_ ? nullptr : contiguous(span);
        return {place != nullptr ? place : buffer(worker), every_place};
    }

    void deliver(const Span& span, int worker, const simd::Slot& slot) const {
        if (!in_place_ && !is_reduced_ && slot.values == buffer(worker)) {
            simd::scatter(memory_, dtype_, strand_.walk, span.first, span.count, slot.values);
        }
    }

private:
    Real* contiguous(const Span& span) const {
        if (in_place_) {
            return static_cast<Real*>(memory_) + span.first;
        }
        const Walk& walk = strand_.walk;
        if (!has_rows_ || walk.lengths[0] < span.count || span.first % walk.lengths[0] + span.count > walk.lengths[0]) {
            return nullptr;
        }
        Index offset = 0;
        for (Index axis = 0, rest = span.first; axis < walk.rank; rest /= walk.lengths[axis++]) {
            offset += rest % walk.lengths[axis] * walk.steps[axis];
        }
        return static_cast<Real*>(memory_) + offset;
    }

    const Strand& strand_;
    Address address_;
    DType dtype_;
    bool is_reduced_;
    bool in_place_;
    bool has_rows_;
    bool steady_;       ///< every span has the same values
    Index period_ = 1;  ///< a broadcast repeats this many elements,
    Index run_ = 0;     ///< throughout each run of this many
    Index table_ = 0;   ///< if not 0, the machine can go round a buffer this short
    Scratch<Real> buffer_;
    void* memory_ = nullptr;
};

class ChainKernel final : public Kernel, Follower {
public:
    ChainKernel(ElementChain chain, std::unique_ptr<Kernel> head)
        : chain_(std::move(chain)), head_(std::move(head)), code_(chain_.formula), cut_(chain_) {
        Index cost = 2 * std::ssize(chain_.strands);
        for (const Formula::Term& term : chain_.formula.terms()) {
            cost += cost_of(term);
        }
        unit_cost_ = cost * (chain_.count / cut_.units()) / 16;
        workers_ = workers_for(cut_.units(), unit_cost_);
        auto* leader = cut_.is_wide() ? nullptr : dynamic_cast<LeadingKernel*>(head_.get());
        // A long chain after a short kernel would be held to that kernel's few threads.
        if (leader != nullptr && cut_.units() > 1 && 2 * leader->workers() > workers_) {
            leader->lead(*this);
            follows_ = true;
            workers_ = thread_count();
        }
        add_ports();
        temporaries_ = Scratch<Real>(*this, code_.temporaries * simd::chain_block, workers_);
        gathered_ = Scratch<Gathered>(*this, chain_.formula.inputs(), workers_);
        progress_ = Scratch<Progress>(*this, follows_ ? 1 : 0, workers_);
        done_ = Scratch<bool>(*this, follows_ ? cut_.units() : 0);
    }

    std::size_t scratch_bytes() const override {
        return Kernel::scratch_bytes() + (head_ ? head_->scratch_bytes() : 0);
    }

private:
    /// How far a worker has followed without a gap.
    struct Progress {
        Index element;
        Index unit;
    };

    void add_ports() {
        const auto results = chain_.formula.results();
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (results[i].closing != Closing::each && results[i].closing != Closing::variance) {
                reductions_.emplace_back(*this, cut_, results[i].closing, &chain_.outputs()[i], code_.reduced_slots[i]);
            }
        }
        ports_.reserve(chain_.strands.size());
        for (const Strand& strand : chain_.strands) {
            const bool is_folded = std::ranges::count(reductions_, std::ssize(ports_), &Reduction::slot) > 0;
            ports_.emplace_back(*this, strand, cut_, chain_.count, workers_, is_folded);
        }
    }

    void execute() override {
        std::ranges::for_each(ports_, &Port::begin);
        std::ranges::for_each(reductions_, &Reduction::begin);
        for (int worker = 0; worker < workers_; ++worker) {
            std::fill_n(gathered_.part(worker), chain_.formula.inputs(), Gathered{-1, 0});
            std::fill_n(progress_.part(worker), follows_ ? 1 : 0, Progress{-1, 0});
        }
        std::fill_n(done_.part(), follows_ ? cut_.units() : 0, false);
        if (head_) {
            head_->run(scratch_ + Kernel::scratch_bytes());
        }
        const bool* done = done_.part();
        const int workers = follows_ ? workers_for(std::count(done, done + cut_.units(), false), unit_cost_) : workers_;
        run_workers(workers, [&](int worker) { run_units(worker, share_of(cut_.units(), worker, workers)); });
        std::ranges::for_each(reductions_, &Reduction::finish);
    }

    void follow(int worker, IndexRange elements) override {
        Progress& progress = *progress_.part(worker);
        const Index first = progress.element == elements.begin ? progress.unit : cut_.unit_from(elements.begin);
        progress = {elements.end, std::max(first, cut_.unit_until(elements.end))};
        if (first < progress.unit) {
            run_units(worker, {first, progress.unit});
        }
    }

    void run_units(int worker, IndexRange units) const {
        std::array<simd::Slot, MachineCode::max_slots> slots;
        for (int i = 0; i < code_.temporaries; ++i) {
            slots[ports_.size() + i] = {temporaries_.part(worker) + i * simd::chain_block, 0};
        }
        for (Index unit = units.begin; unit < units.end; ++unit) {
            if (!follows_ || !std::exchange(done_.part()[unit], true)) {
                cut_.for_each_span(unit, [&](const Span& span) { run_span(span, worker, slots.data()); });
            }
        }
    }

    void run_span(const Span& span, int worker, simd::Slot* slots) const {
        const std::size_t inputs = chain_.formula.inputs();
        for (std::size_t i = 0; i < ports_.size(); ++i) {
            slots[i] =
                i < inputs ? ports_[i].read(span, worker, gathered_.part(worker)[i]) : ports_[i].write(span, worker);
        }
        if (code_.length > 0) {
            simd::run_code(code_.instructions(), slots, span.count);
        }
        for (std::size_t i = inputs; i < ports_.size(); ++i) {
            ports_[i].deliver(span, worker, slots[i]);
        }
        for (const Reduction& reduction : reductions_) {
            reduction.take(span, slots[reduction.slot()].values);
        }
    }

    ElementChain chain_;
    std::unique_ptr<Kernel> head_;
    MachineCode code_;
    ChainCut cut_;
    Index unit_cost_;
    int workers_;
    bool follows_ = false;
    std::vector<Port> ports_;
    std::vector<Reduction> reductions_;
    Scratch<Real> temporaries_;
    Scratch<Gathered> gathered_;
    Scratch<Progress> progress_;
    Scratch<bool> done_;  ///< for each unit
};

}  // namespace

Prepared prepare_chain(ElementChain chain, Prepared head) {
    return std::make_unique<ChainKernel>(std::move(chain), std::move(head));
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
