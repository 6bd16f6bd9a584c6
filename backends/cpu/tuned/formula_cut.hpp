// How a fused formula's elements are cut into spans, which fit L1, and units, which threads take.
//
// Where there is a reduction, the cut follows from its shape alone. So its sums are the same whatever else is in the
// fused formula, however many threads there are, and whether or not it follows another kernel.
#pragma once

#include <fluxnn/internal/fused_formula.hpp>

#include <numeric>

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

struct Span {
    Index first;
    Index count;
    Index partial;  ///< where a reduction that goes in parts keeps this span's sums
    bool starts;    ///< it is the first of its unit
};

class FormulaCut {
public:
    explicit FormulaCut(const FusedFormula& fused) : slab_(fused.count) {
        Index period = 1;  // of the largest short slab, or else of a repeating input
        Reduced longest;
        for (const StridedOperand& operand : fused.operands) {
            const Strides& strides = operand.strides;
            if (slab_of(operand.reduced) > slab_of(longest)) {
                longest = operand.reduced;
            } else if (strides.rank > 1 && strides.steps[1] == 0 && strides.lengths[0] <= max_span) {
                period = std::max(period, strides.lengths[0]);
            }
        }
        if (!goes_in_parts(longest)) {
            unit_ = span_ = span_for(longest.length > 0 ? slab_of(longest) : period);
        } else {
            slab_ = slab_of(longest);
            inner_ = longest.inner;
            span_ = span_for(inner_);
            unit_ = is_wide() ? rows_in_a_wide_unit * inner_ : span_ * std::max<Index>(8, ceil_div(32 * inner_, span_));
            pieces_ = is_wide() ? ceil_div(inner_, span_) : 1;
        }
        parts_ = ceil_div(slab_, unit_);
        units_ = fused.count / slab_ * parts_ * pieces_;
    }

    static Index slab_of(const Reduced& reduced) { return reduced.length * reduced.inner; }
    /// Whether each unit leaves partial sums. Otherwise a span holds whole slabs.
    static bool goes_in_parts(const Reduced& reduced) { return slab_of(reduced) > max_span; }

    Index span() const { return span_; }
    Index units() const { return units_; }
    /// How many partial sums go into each result of a reduction in parts, and how many rows each has but the last.
    Index parts() const { return parts_; }
    Index rows_in_a_part() const { return unit_ / inner_; }
    /// Whether rows are longer than a span, so that a unit is some columns of them.
    bool is_wide() const { return inner_ > max_span; }
    /// Whether every span starts at a multiple of `period`.
    bool keeps_phase(Index period) const {
        return span_ % period == 0 && slab_ % period == 0 && (!is_wide() || inner_ % period == 0);
    }

    /// These two are for a cut that is not wide. The first unit that starts at or after an element:
    Index unit_from(Index element) const { return element / slab_ * parts_ + ceil_div(element % slab_, unit_); }
    /// and the first that does not end by it.
    Index unit_until(Index element) const { return element / slab_ * parts_ + element % slab_ / unit_; }

    template <class Body>
    void for_each_span(Index unit, const Body& body) const {
        const Index part = pieces_ == 1 ? unit : unit / pieces_;
        const Index column = (unit - part * pieces_) * span_;
        const Index slab_start = part < parts_ ? 0 : part / parts_ * slab_;
        const Index begin = slab_start + (part < parts_ ? part : part % parts_) * unit_;
        const Index end = std::min(begin + unit_, slab_start + slab_);
        for (Index first = begin; first < end; first += is_wide() ? inner_ : span_) {
            body(Span{first + column, std::min(span_, is_wide() ? inner_ - column : end - first),
                      part * inner_ + column, first == begin});
        }
    }

private:
    static constexpr Index usual_span = 1024;
    static constexpr Index rows_in_a_wide_unit = 64;

    /// A multiple of `period` if that fits, and of the machine's block too if that does.
    static Index span_for(Index period) {
        const Index multiple = std::lcm(period, simd::accumulator_length) <= max_span
                                   ? std::lcm(period, simd::accumulator_length)
                               : period <= max_span ? period
                                                    : usual_span;
        return multiple * std::max<Index>(1, usual_span / multiple);
    }

    Index slab_;  ///< no unit crosses a multiple of it
    Index inner_ = 1;
    Index span_;
    Index unit_;
    Index parts_;       ///< of a slab
    Index pieces_ = 1;  ///< of a row
    Index units_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
