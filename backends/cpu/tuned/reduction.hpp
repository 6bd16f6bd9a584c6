// One reduction at the end of a fused formula. Units sum in their own precision, and their partial sums meet in
// float64.
#pragma once

#include <fluxnn/internal/kernel.hpp>
#include <fluxnn/internal/parallel.hpp>

#include "cpu/tuned/formula_cut.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

class Reducer {
public:
    using Kind = Formula::ReductionKind;

    /// `outputs` starts with this reduction's, which for a mean is followed by the variance's.
    Reducer(Kernel& kernel, const FormulaCut& cut, Kind reduction_kind, const StridedOperand* outputs, int slot)
        : kind_(reduction_kind),
          outputs_(outputs),
          shape_(outputs->reduced),
          slot_(slot),
          in_parts_(FormulaCut::goes_in_parts(shape_)),
          parts_(in_parts_ ? cut.parts() : 1),
          rows_in_a_part_(in_parts_ ? cut.rows_in_a_part() : shape_.length),
          writes_output_(parts_ == 1 && reduction_kind != Kind::mean && outputs->strides.is_dense()),
          partials_(kernel, writes_output_ ? 0 : shape_.outer * parts_ * shape_.inner,
                    reduction_kind == Kind::mean ? 3 : 1) {}

    /// Which of the machine's slots holds the values.
    int slot() const { return slot_; }

    void begin() { first_partial_ = writes_output_ ? elements<Real>(outputs_->tensor) : partials_.part(); }

    void take(const Span& span, const Real* values) const {
        const Index width = std::min(shape_.inner, span.count);
        const Index slab = FormulaCut::slab_of(shape_);
        const simd::Fold fold = in_parts_ ? simd::Fold{values, 1, span.count / width, width, !span.starts}
                                          : simd::Fold{values, span.count / slab, shape_.length, width, false};
        Real* to = first_partial_ + (in_parts_ ? span.partial : span.first / shape_.length);
        if (kind_ == Kind::mean) {
            simd::fold_moments(fold, to, partials_.step());
        } else {
            simd::fold(fold, kind_, to);
        }
    }

    void finish() const {
        if (writes_output_) {
            return;
        }
        const Index blocks = ceil_div(shape_.inner, columns_at_once);
        parallel_for(shape_.outer * blocks, 16 + parts_ * std::min(shape_.inner, columns_at_once),
                     [&](IndexRange items) {
                         for (Index item = items.begin; item < items.end; ++item) {
                             const Index first = item % blocks * columns_at_once;
                             finish_columns(item / blocks, first, std::min(columns_at_once, shape_.inner - first));
                         }
                     });
    }

private:
    static constexpr Index columns_at_once = 256;

    void finish_columns(Index outer, Index first, Index count) const {
        const Real* partials = first_partial_ + outer * parts_ * shape_.inner + first;
        std::array<double, columns_at_once> totals;
        std::array<double, columns_at_once> squares;
        std::array<Real, columns_at_once> results;
        const auto write = [&](const StridedOperand& output) {
            simd::scatter(memory_of(output.tensor), output.tensor.dtype(), output.strides, outer * shape_.inner + first,
                          count, results.data());
        };
        if (kind_ != Kind::mean) {
            std::copy_n(partials, count, totals.begin());
            for (Index part = 1; part < parts_; ++part) {
                const Real* more = partials + part * shape_.inner;
                const auto join = [&](const auto& both) {
                    std::transform(totals.data(), totals.data() + count, more, totals.data(), both);
                };
                if (kind_ == Kind::sum) {
                    join(std::plus<>());
                } else if (kind_ == Kind::max) {
                    join([](double a, double b) { return detail::apply<BinaryOp::maximum>(a, b); });
                } else {
                    join([](double a, double b) { return detail::apply<BinaryOp::minimum>(a, b); });
                }
            }
            std::copy_n(totals.begin(), count, results.begin());
            write(outputs_[0]);
            return;
        }
        // Each part has summed about a centre of its own. The first part's serves for all.
        std::fill_n(totals.begin(), count, 0);
        std::fill_n(squares.begin(), count, 0);
        for (Index part = 0; part < parts_; ++part) {
            const Real* centres = partials + part * shape_.inner;
            const Real* sums = centres + partials_.step();
            const Real* sums_of_squares = sums + partials_.step();
            const auto rows = static_cast<double>(std::min(rows_in_a_part_, shape_.length - part * rows_in_a_part_));
            for (Index i = 0; i < count; ++i) {
                const double shift = double{centres[i]} - partials[i];
                totals[i] += sums[i] + rows * shift;
                squares[i] += sums_of_squares[i] + shift * (2.0 * sums[i] + rows * shift);
            }
        }
        const auto rows = static_cast<double>(shape_.length);
        for (Index i = 0; i < count; ++i) {
            totals[i] /= rows;
            results[i] = static_cast<Real>(partials[i] + totals[i]);
        }
        write(outputs_[0]);
        for (Index i = 0; i < count; ++i) {
            results[i] = static_cast<Real>(detail::apply<UnaryOp::relu>(squares[i] / rows - totals[i] * totals[i]));
        }
        write(outputs_[1]);
    }

    Kind kind_;
    const StridedOperand* outputs_;
    Reduced shape_;
    int slot_;
    bool in_parts_;
    Index parts_;
    Index rows_in_a_part_;
    bool writes_output_;      ///< nothing is left for `finish`
    Scratch<Real> partials_;  ///< by outer, part and inner. Moments have three parts of these: see `fold_moments`
    Real* first_partial_ = nullptr;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
