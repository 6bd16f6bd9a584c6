// A fused formula's kernel. For each span it finds the operands, runs generated code or the interpreter, and folds what
// is reduced.
#include "cpu/tuned/formula_rows.hpp"
#include "cpu/tuned/reduction.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using ReductionKind = Formula::ReductionKind;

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
        if (leader != nullptr && cut_.units() > 1 && fused_.count > 2 * max_span && 2 * leader->workers() > workers_) {
            leader->lead(*this);
            follows_ = true;
            workers_ = thread_count();
        }
        add_ports();
        only_gathers_ = ports_.size() == 2 && fused_.formula.terms().size() == 1 && ports_[0].gathers_singly() &&
                        ports_[1].is_in_place();
        temporaries_ = Scratch<Real>(*this, rows_ ? 0 : code_.temporaries * simd::accumulator_length, workers_);
        gathered_ = Scratch<Gathered>(*this, fused_.formula.inputs(), workers_);
        progress_ = Scratch<Progress>(*this, follows_ ? 1 : 0, workers_);
        done_ = Scratch<bool>(*this, follows_ ? cut_.units() : 0);
    }

    std::size_t scratch_bytes() const override {
        return Kernel::scratch_bytes() + (head_ ? head_->scratch_bytes() : 0);
    }

    /// A simpler kernel that takes its place, or null.
    Prepared simplified() { return rows_ && workers_ == 1 && !follows_ ? rows_->as_one_call(fused_, head_) : nullptr; }

private:
    /// How far a worker has followed without a gap.
    struct Progress {
        Index element;
        Index unit;
    };

    /// Some of the operands. An op outside a step notices one more allocation.
    struct Places {
        void push_back(std::size_t place) { places[count++] = static_cast<std::uint8_t>(place); }
        auto begin() const { return places.begin(); }
        auto end() const { return places.begin() + count; }

        std::array<std::uint8_t, Formula::max_inputs> places;
        int count = 0;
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
        FormulaRows::Operands folded;
        std::ranges::for_each(reductions_, [&](const Reducer& reduction) { folded.set(reduction.slot()); });
        if (repays_generating() && !rows_.emplace(fused_, code_, cut_, folded).has_code()) {
            rows_.reset();
        }
        ports_.reserve(fused_.operands.size());
        for (std::size_t i = 0; i < fused_.operands.size(); ++i) {
            const bool has_slot = !rows_ || !rows_->is_direct(i) || folded[i];
            ports_.emplace_back(*this, fused_.operands[i], cut_, fused_.count, has_slot ? workers_ : 0,
                                rows_ || folded[i]);
            if (has_slot) {
                (std::cmp_less(i, fused_.formula.inputs()) ? slotted_inputs_ : slotted_outputs_).push_back(i);
            }
        }
    }

    /// A plan runs many times. A small op on its own is over before its code could be looked up.
    bool repays_generating() const {
        constexpr Index least_count = 8 * max_span;
        const bool is_planned = fused_.operands.back().tensor.data().storage->in_graph;
        return code_.length > 0 && (is_planned || fused_.count >= least_count) && can_generate(fused_.formula);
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
        if (workers_ == 1) {
            run_units(0, {0, cut_.units()});
        } else {
            const bool* done = done_.part();
            const int workers =
                follows_ ? workers_for(std::count(done, done + cut_.units(), false), unit_cost_) : workers_;
            run_workers(workers, [&](int worker) { run_units(worker, share_of(cut_.units(), worker, workers)); });
        }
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
        for (int i = 0; !rows_ && i < code_.temporaries; ++i) {
            slots[ports_.size() + i] = {temporaries_.part(worker) + i * simd::accumulator_length, 0};
        }
        for (Index unit = units.begin; unit < units.end; ++unit) {
            if (!follows_ || !std::exchange(done_.part()[unit], true)) {
                cut_.for_each_span(unit, [&](const Span& span) { run_span(span, worker, slots.data()); });
            }
        }
    }

    void run_span(const Span& span, int worker, simd::Slot* slots) const {
        if (only_gathers_) {
            ports_[0].gather(ports_[1].place_of(span.first), span.first, span.count);
            return;
        }
        for (const std::size_t i : slotted_inputs_) {
            slots[i] = ports_[i].read(span, worker, gathered_.part(worker)[i]);
        }
        for (const std::size_t i : slotted_outputs_) {
            slots[i] = ports_[i].write(span, worker);
        }
        if (rows_) {
            rows_->run(span, ports_, slots);
        } else if (code_.length > 0) {
            simd::run_code(code_.instructions(), slots, span.count);
        }
        for (const std::size_t i : slotted_outputs_) {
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
    bool only_gathers_;                ///< it is a copy, which can go straight to its result
    std::optional<FormulaRows> rows_;  ///< with generated code
    std::vector<Port> ports_;
    Places slotted_inputs_;
    Places slotted_outputs_;
    std::vector<Reducer> reductions_;
    Scratch<Real> temporaries_;
    Scratch<Gathered> gathered_;
    Scratch<Progress> progress_;
    Scratch<bool> done_;  ///< for each unit
};

}  // namespace

Prepared prepare_formula(FusedFormula fused, Prepared head) {
    auto kernel = std::make_unique<FormulaKernel>(std::move(fused), std::move(head));
    Prepared simpler = kernel->simplified();
    return simpler ? std::move(simpler) : std::move(kernel);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
