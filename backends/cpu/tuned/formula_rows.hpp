// Generated code takes a fused formula's elements as rows. It reads an operand where that lies if each row of it is
// contiguous or one number: in (x - mean) * gain, rows of x, one mean for each, and the same gain for all.
#pragma once

#include <numeric>

#include "cpu/tuned/formula_port.hpp"
#include "cpu/tuned/generate.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// A plan's formula that is one call of its routine. In a long row of small kernels, time goes into fetching what each
/// knows, so this one knows little.
class OneCall final : public Kernel {
public:
    OneCall(const FusedFormula& fused, std::unique_ptr<Kernel> head, std::shared_ptr<const Routine> routine,
            Index length, std::span<const Index> row_bytes)
        : head_(std::move(head)), routine_(std::move(routine)), rows_(fused.count / length), length_(length) {
        places_.reserve(row_bytes.size());
        for (std::size_t i = 0; i < row_bytes.size(); ++i) {
            const TensorData& data = fused.operands[i].tensor.data();
            places_.push_back({data.storage, data.offset, row_bytes[i]});
        }
    }

    std::size_t scratch_bytes() const override { return head_ ? head_->scratch_bytes() : 0; }

private:
    struct Place {
        std::shared_ptr<Storage> storage;
        Index offset;
        Index row_bytes;
    };

    void execute() override {
        std::array<RowOperand, max_operands> operands;
        std::ranges::transform(places_, operands.begin(), [](const Place& place) {
            return RowOperand{static_cast<Real*>(place.storage->block.pointer) + place.offset, place.row_bytes};
        });
        if (head_) {
            head_->run(scratch_);
        }
        Routine::Spills spills;
        routine_->run(operands.data(), rows_, length_ * static_cast<Index>(sizeof(Real)), spills);
    }

    std::unique_ptr<Kernel> head_;
    std::shared_ptr<const Routine> routine_;
    Index rows_;
    Index length_;
    std::vector<Place> places_;
};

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
            const Index step = !is_strided                        ? best.length
                               : strides.lengths[0] > best.length ? best.length * strides.steps[0]
                                                                  : strides.steps[1];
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

    /// Null, with `head` left alone, unless all of a plan's formula is evenly spaced rows.
    Prepared as_one_call(const FusedFormula& fused, Prepared& head) const {
        const auto is_planned = [](const StridedOperand& operand) { return operand.tensor.data().storage->in_graph; };
        const bool suits = choice_.direct.count() == fused.operands.size() && choice_.run == fused.count &&
                           std::ranges::all_of(fused.operands, is_planned);
        return suits ? std::make_unique<OneCall>(fused, std::move(head), routine_, choice_.length, row_bytes_)
                     : nullptr;
    }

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

    static Choice choose(const FusedFormula& fused, const FormulaCut& cut, Operands folded, Index length,
                         Index least_run) {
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
                const double share =
                    repeats ? std::min(1.0, static_cast<double>(cut.span()) / static_cast<double>(fused.count)) : 1;
                choice.cost += share * std::min(1.2, 0.25 + 5 / static_cast<double>(own_length));
            }
        }
        const auto operands = static_cast<double>(fused.operands.size());
        const double body = static_cast<double>(fused.formula.terms().size()) / 2;
        const int tails = std::popcount(static_cast<std::uint64_t>(length % simd::lanes()));
        choice.cost += (2 + operands / 3 + tails * body) / static_cast<double>(length) +
                       (30 + 12 * operands) / static_cast<double>(choice.run);
        return choice;
    }

    Choice choice_{};
    std::vector<Index> row_bytes_;
    std::shared_ptr<const Routine> routine_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
