// The tuned kernels for int64. A fused formula goes a span at a time, each term in a plain loop that stays in L1.
#include <numeric>

#include "cpu/strided_copy.hpp"
#include "cpu/tuned/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

class IntegerFormula final : public Kernel {
public:
    IntegerFormula(FusedFormula fused, std::unique_ptr<Kernel> head)
        : fused_(std::move(fused)), head_(std::move(head)) {}

    std::size_t scratch_bytes() const override {
        return Kernel::scratch_bytes() + (head_ ? head_->scratch_bytes() : 0);
    }

private:
    using Term = Formula::Term;
    using Values = std::array<const Index*, Formula::max_terms>;

    static constexpr Index longest_span = 256;

    void execute() override {
        if (head_) {
            head_->run(scratch_ + Kernel::scratch_bytes());
        }
        std::array<void*, Formula::max_inputs + Formula::max_results> memory;
        std::ranges::transform(fused_.operands, memory.begin(),
                               [](const StridedOperand& x) { return memory_of(x.tensor); });
        run_workers(workers_, [&](int worker) {
            const IndexRange share = share_of(ceil_div(fused_.count, span_), worker, workers_);
            for (Index i = share.begin; i < share.end; ++i) {
                run_span({i * span_, std::min((i + 1) * span_, fused_.count)}, memory.data(), room_.part(worker),
                         i == share.begin);
            }
        });
    }

    static bool is_in_place(const StridedOperand& operand) {
        return operand.tensor.dtype() == DType::int64 && operand.strides.is_dense();
    }

    /// Whether every span of it is the same.
    bool is_steady(const StridedOperand& operand) const {
        const Strides& strides = operand.strides;
        return strides.steps[strides.rank - 1] == 0 && span_ % (fused_.count / strides.lengths[strides.rank - 1]) == 0;
    }

    void run_span(IndexRange span, void* const* memory, Index* room, bool is_first) const {
        const auto terms = fused_.formula.terms();
        const auto results = fused_.formula.results();
        const auto place_of = [&](std::size_t operand) { return static_cast<Index*>(memory[operand]) + span.begin; };
        Values values;
        for (std::size_t i = 0; i < terms.size(); ++i) {
            Index* own = room + i * span_;
            if (terms[i].kind != Term::Kind::input) {
                // An output may be the memory of an input, so only a lone one is written before all is read.
                const bool is_output = results.size() == 1 && i + 1 == terms.size() && results[0].term == i &&
                                       is_in_place(fused_.outputs()[0]);
                own = is_output ? place_of(fused_.formula.inputs()) : own;
                compute(terms[i], values, own, span.end - span.begin);
            } else if (const StridedOperand& input = fused_.inputs()[terms[i].code];
                       is_in_place(input) && std::ranges::count(results, i, &Formula::Result::term) == 0) {
                own = place_of(terms[i].code);
            } else if (is_first || !is_steady(input)) {
                gather_elements(own, DType::int64, memory[terms[i].code], input.tensor.dtype(), input.strides, span);
            }
            values[i] = own;
        }
        for (std::size_t i = 0; i < results.size(); ++i) {
            const StridedOperand& output = fused_.outputs()[i];
            const std::size_t operand = fused_.formula.inputs() + i;
            if (!is_in_place(output) || values[results[i].term] != place_of(operand)) {
                scatter_elements(memory[operand], output.tensor.dtype(), output.strides, span, values[results[i].term],
                                 DType::int64);
            }
        }
    }

    void compute(const Term& term, const Values& values, Index* to, Index count) const {
        const auto& [a, b, c] = term.terms;
        const Term& second = fused_.formula.terms()[b];
        const bool by_a_number =
            second.kind == Term::Kind::input && fused_.inputs()[second.code].strides.distinct_places() == 1;
        float32::simd::compute_integers({term, values[a], values[b], values[c], by_a_number}, to, count);
    }

    FusedFormula fused_;
    std::unique_ptr<Kernel> head_;
    Index span_ = std::min(longest_span, fused_.count);
    Index terms_ = std::ssize(fused_.formula.terms());
    int workers_ = workers_for(ceil_div(fused_.count, span_), span_* terms_ / 2);
    Scratch<Index> room_{*this, (terms_ * span_), workers_};
};

}  // namespace

std::unique_ptr<Kernel> prepare_integer_formula(FusedFormula fused, std::unique_ptr<Kernel> head) {
    return std::make_unique<IntegerFormula>(std::move(fused), std::move(head));
}

std::unique_ptr<Kernel> prepare_integer_sum(const OpCall& call) {
    const Tensor& x = call.inputs[0];
    if (x.dtype() != DType::int64 || call.result().size() > 1 || !is_dense(x, x.layout())) {
        return nullptr;
    }
    return std::make_unique<ClosureKernel>([x, y = call.outputs[0]] {
        const auto* values = elements<std::uint64_t>(x);  // which wrap around, in any order
        std::atomic<std::uint64_t> total = 0;
        constexpr Index run = 64;
        parallel_for(ceil_div(x.size(), run), run / 4, [&](IndexRange runs) {
            total += std::reduce(values + runs.begin * run, values + std::min(runs.end * run, x.size()));
        });
        *elements<std::uint64_t>(y) = total;
    });
}

}  // namespace fluxnn::detail::cpu
