// A fused formula's kernel. For each span it points the machine's slots at the operands, runs the code, and folds what
// is reduced.
#include "cpu/tuned/address.hpp"
#include "cpu/tuned/bytecode.hpp"
#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/reduction.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using ReductionKind = Formula::ReductionKind;

constexpr Index every_place = -1;

/// What a worker last gathered for an operand, which a broadcast often lets it use again.
struct Gathered {
    Index key;
    Index count;
};

/// How one operand meets its slot: where it lies if a span of it is contiguous, and otherwise through a buffer.
class Port {
public:
    Port(Kernel& kernel, const StridedOperand& operand, const FormulaCut& cut, Index count, int workers,
         bool needs_whole_spans)
        : operand_(operand), address_(operand.tensor), dtype_(operand.tensor.dtype()) {
        const Strides& strides = operand.strides;
        is_reduced_ = operand.reduced.length > 0;
        in_place_ = !is_reduced_ && is_real(operand.tensor) && strides.is_dense();
        has_rows_ = is_real(operand.tensor) && strides.steps[0] == 1;
        for (int axis = 0; !is_reduced_ && axis < strides.rank && run_ == 0; ++axis) {
            if (strides.steps[axis] == 0) {  // the first broadcast axis, along which the inner ones repeat
                run_ = period_ * strides.lengths[axis];
            } else {
                period_ *= strides.lengths[axis];
            }
        }
        steady_ = !in_place_ && run_ == count && period_ <= cut.span() && (period_ == 1 || cut.keeps_phase(period_));
        if (run_ > 0 && std::has_single_bit(static_cast<std::uint64_t>(period_)) && !needs_whole_spans) {
            table_ = std::max(period_, simd::accumulator_length);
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
            simd::gather(buffer(worker), memory_, dtype_, operand_.strides, span.first, wanted.count);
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
            simd::scatter(memory_, dtype_, operand_.strides, span.first, span.count, slot.values);
        }
    }

private:
    Real* contiguous(const Span& span) const {
        if (in_place_) {
            return static_cast<Real*>(memory_) + span.first;
        }
        const Strides& strides = operand_.strides;
        if (!has_rows_ || strides.lengths[0] < span.count ||
            span.first % strides.lengths[0] + span.count > strides.lengths[0]) {
            return nullptr;
        }
        Index offset = 0;
        for (Index axis = 0, rest = span.first; axis < strides.rank; rest /= strides.lengths[axis++]) {
            offset += rest % strides.lengths[axis] * strides.steps[axis];
        }
        return static_cast<Real*>(memory_) + offset;
    }

    const StridedOperand& operand_;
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

class FormulaKernel final : public Kernel, Follower {
public:
    FormulaKernel(FusedFormula fused, std::unique_ptr<Kernel> head)
        : fused_(std::move(fused)), head_(std::move(head)), code_(fused_.formula), cut_(fused_) {
        Index cost = 2 * std::ssize(fused_.operands);
        for (const Formula::Term& term : fused_.formula.terms()) {
            cost += cost_of(term);
        }
        unit_cost_ = cost * (fused_.count / cut_.units()) / 16;
        workers_ = workers_for(cut_.units(), unit_cost_);
        auto* leader = cut_.is_wide() ? nullptr : dynamic_cast<LeadingKernel*>(head_.get());
        // A long fused formula after a short kernel would be held to that kernel's few threads.
        if (leader != nullptr && cut_.units() > 1 && 2 * leader->workers() > workers_) {
            leader->lead(*this);
            follows_ = true;
            workers_ = thread_count();
        }
        add_ports();
        temporaries_ = Scratch<Real>(*this, code_.temporaries * simd::accumulator_length, workers_);
        gathered_ = Scratch<Gathered>(*this, fused_.formula.inputs(), workers_);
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
        const auto results = fused_.formula.results();
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (results[i].reduction_kind != ReductionKind::none &&
                results[i].reduction_kind != ReductionKind::variance) {
                reductions_.emplace_back(*this, cut_, results[i].reduction_kind, &fused_.outputs()[i],
                                         code_.reduced_slots[i]);
            }
        }
        ports_.reserve(fused_.operands.size());
        for (const StridedOperand& operand : fused_.operands) {
            const bool is_folded = std::ranges::count(reductions_, std::ssize(ports_), &Reducer::slot) > 0;
            ports_.emplace_back(*this, operand, cut_, fused_.count, workers_, is_folded);
        }
    }

    void execute() override {
        std::ranges::for_each(ports_, &Port::begin);
        std::ranges::for_each(reductions_, &Reducer::begin);
        for (int worker = 0; worker < workers_; ++worker) {
            std::fill_n(gathered_.part(worker), fused_.formula.inputs(), Gathered{-1, 0});
            std::fill_n(progress_.part(worker), follows_ ? 1 : 0, Progress{-1, 0});
        }
        std::fill_n(done_.part(), follows_ ? cut_.units() : 0, false);
        if (head_) {
            head_->run(scratch_ + Kernel::scratch_bytes());
        }
        const bool* done = done_.part();
        const int workers = follows_ ? workers_for(std::count(done, done + cut_.units(), false), unit_cost_) : workers_;
        run_workers(workers, [&](int worker) { run_units(worker, share_of(cut_.units(), worker, workers)); });
        std::ranges::for_each(reductions_, &Reducer::finish);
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
        std::array<simd::Slot, Bytecode::max_slots> slots;
        for (int i = 0; i < code_.temporaries; ++i) {
            slots[ports_.size() + i] = {temporaries_.part(worker) + i * simd::accumulator_length, 0};
        }
        for (Index unit = units.begin; unit < units.end; ++unit) {
            if (!follows_ || !std::exchange(done_.part()[unit], true)) {
                cut_.for_each_span(unit, [&](const Span& span) { run_span(span, worker, slots.data()); });
            }
        }
    }

    void run_span(const Span& span, int worker, simd::Slot* slots) const {
        const std::size_t inputs = fused_.formula.inputs();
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
        for (const Reducer& reduction : reductions_) {
            reduction.take(span, slots[reduction.slot()].values);
        }
    }

    FusedFormula fused_;
    std::unique_ptr<Kernel> head_;
    Bytecode code_;
    FormulaCut cut_;
    Index unit_cost_;
    int workers_;
    bool follows_ = false;
    std::vector<Port> ports_;
    std::vector<Reducer> reductions_;
    Scratch<Real> temporaries_;
    Scratch<Gathered> gathered_;
    Scratch<Progress> progress_;
    Scratch<bool> done_;  ///< for each unit
};

}  // namespace

Prepared prepare_formula(FusedFormula fused, Prepared head) {
    return std::make_unique<FormulaKernel>(std::move(fused), std::move(head));
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
