// Generated code takes a fused formula's elements as rows. It reads an operand where that lies if each row of it is
// contiguous or one number: in (x - mean) * gain, rows of x, one mean for each, and the same gain for all.
#pragma once

#include <numeric>

#include "cpu/tuned/formula_port.hpp"
#include "cpu/tuned/generate.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

class FormulaRows {
public:
    using Operands = std::bitset<max_operands>;

    /// The `folded` operands are also reduced, which takes a dense span.
    FormulaRows(const FusedFormula& fused, const Bytecode& code, const FormulaCut& cut, Operands folded) {
        Choice best = choose(fused, cut, folded, fused.count, fused.count);
        for (const StridedOperand& operand : fused.operands) {
            const Index length = operand.strides.lengths[0];
            if (operand.reduced.length == 0 && length != fused.count && length != best.length) {
                for (const Index least_run : {0, 256}) {
                    const Choice other = choose(fused, cut, folded, length, least_run);
                    best = other.cost < best.cost ? other : best;
                }
            }
        }
        choice_ = best;
        std::bitset<Formula::max_inputs> broadcast;
        for (std::size_t i = 0; i < fused.operands.size(); ++i) {
            const Strides& strides = fused.operands[i].strides;
            const bool is_strided = is_direct(i) && !strides.is_dense();
            const Index step = !is_strided ? best.length : strides.lengths[0] > best.length ? best.length * strides.steps[0] : strides.steps[1];
            row_bytes_.push_back(step * static_cast<Index>(sizeof(Real)));
            if (is_strided && strides.steps[0] == 0) {
                broadcast.set(i);
            }
        }
        routine_ = generate(fused.formula, code, broadcast);
    }

    bool has_code() const { return routine_ != nullptr; }
    /// Whether the code finds the operand where it lies. The others come through their slots.
    bool is_direct(std::size_t operand) const { return choice_.direct[operand]; }

    void run(const Span& span, std::span<const Port> ports, const simd::Slot* slots) const {
        std::array<RowOperand, max_operands> operands;
        Routine::Spills spills;
        const Index length = choice_.length;
        for (Index done = 0; done < span.count;) {
            const Index first = span.first + done;
            const Index column = rest_of(first, length);
            const Index left = std::min(span.count - done, choice_.run - rest_of(first, choice_.run));
            const Index columns = std::min(left, length - column);
            const Index rows = columns < length || left == length ? 1 : left / length;
            for (std::size_t i = 0; i < ports.size(); ++i) {
                operands[i] = {is_direct(i) ? ports[i].place_of(first) : slots[i].values + done, row_bytes_[i]};
            }
            routine_->run(operands.data(), rows, columns * static_cast<Index>(sizeof(Real)), spills);
            done += rows * columns;
        }
    }

private:
    struct Choice {
        Index length;  ///< of a row
        Index run;     ///< the rows of every direct operand are evenly spaced within each run of this many elements
        Operands direct{};
        double cost = 0;  ///< in cycles for an element, roughly
    };

    static Index rest_of(Index element, Index period) { return element < period ? element : element % period; }

    static Choice choose(const FusedFormula& fused, const FormulaCut& cut, Operands folded, Index length, Index least_run) {
        Choice choice{length, fused.count};
        for (std::size_t i = 0; i < fused.operands.size(); ++i) {
            const auto& [tensor, strides, reduced] = fused.operands[i];
            if (reduced.length > 0 || !is_real(tensor)) {
                continue;
            }
            const Index own_length = strides.lengths[0];
            const Index run = own_length > length || strides.rank == 1 ? own_length : length * strides.lengths[1];
            const bool has_rows = own_length % length == 0 && (strides.steps[0] == 0 || strides.steps[0] == 1);
            if (strides.is_dense() || (has_rows && !folded[i] && run >= std::min(least_run, fused.count))) {
                choice.direct.set(i);
                choice.run = std::gcd(choice.run, run);
            } else {
                // What every span has the same is gathered once.
                const bool repeats = strides.rank == 2 && strides.steps[1] == 0 && cut.keeps_phase(own_length);
                const double share = repeats ? std::min(1.0, static_cast<double>(cut.span()) / static_cast<double>(fused.count)) : 1;
                choice.cost += share * std::min(1.2, 0.25 + 5 / static_cast<double>(own_length));
            }
        }
        const auto operands = static_cast<double>(fused.operands.size());
        const double body = static_cast<double>(fused.formula.terms().size()) / 2;
        const int tails = std::popcount(static_cast<std::uint64_t>(length % simd::lanes()));
        choice.cost += (2 + operands / 3 + tails * body) / static_cast<double>(length) + (30 + 12 * operands) / static_cast<double>(choice.run);
        return choice;
    }

    Choice choice_{};
    std::vector<Index> row_bytes_;
    std::shared_ptr<const Routine> routine_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
