// How a fused formula's operand meets the code that runs on it, a span at a time.
#pragma once

#include "cpu/strided_copy.hpp"
#include "cpu/tuned/address.hpp"
#include "cpu/tuned/formula_cut.hpp"
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

inline constexpr Index every_place = -1;

/// What a worker last gathered for an operand, which a broadcast often lets it use again.
struct Gathered {
    Index key;
    Index count;
};

/// How one operand meets its slot: where it lies if a span of it is contiguous, and otherwise through a buffer.
class Port {
public:
    /// With no `workers` it has no buffer, and serves only for `place_of`.
    Port(Kernel& kernel, const StridedOperand& operand, const FormulaCut& cut, Index count, int workers,
         bool needs_whole_spans)
        : operand_(operand), address_(operand.tensor), dtype_(operand.tensor.dtype()) {
        const Strides& strides = operand.strides;
        is_reduced_ = operand.reduced.length > 0;
        in_place_ = !is_reduced_ && is_real(operand.tensor) && strides.is_dense();
        has_rows_ = is_real(operand.tensor) && strides.steps[0] == 1;
        goes_by_columns_ = has_short_rows(strides) && (strides.rank > 2 || strides.steps[0] != 0);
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
            gather(buffer(worker), span.first, wanted.count);
            gathered = wanted;
        }
        return {buffer(worker), tabled ? table_ - 1 : every_place};
    }

    void gather(Real* to, Index first, Index count) const {
        if (dtype_ == DType::int64 || goes_by_columns_) {
            gather_elements(to, dtype_of<Real>, memory_, dtype_, operand_.strides, {first, first + count});
        } else {
            simd::gather(to, memory_, dtype_, operand_.strides, first, count);
        }
    }

    /// Whether it is gathered element by element, which writes nothing past the last.
    bool gathers_singly() const { return operand_.strides.steps[0] != 0 && (!has_rows_ || goes_by_columns_); }
    bool is_in_place() const { return in_place_; }

    simd::Slot write(const Span& span, int worker) const {
        Real* place = is_reduced_ ? nullptr : contiguous(span);
        return {place != nullptr ? place : buffer(worker), every_place};
    }

    void deliver(const Span& span, int worker, const simd::Slot& slot) const {
        if (in_place_ || is_reduced_ || slot.values != buffer(worker)) {
            return;
        }
        if (goes_by_columns_) {
            scatter_elements(memory_, dtype_, operand_.strides, {span.first, span.first + span.count}, slot.values,
                             dtype_of<Real>);
        } else {
            simd::scatter(memory_, dtype_, operand_.strides, span.first, span.count, slot.values);
        }
    }

    Real* place_of(Index element) const {
        const Strides& strides = operand_.strides;
        Index offset = 0;
        int axis = 0;
        for (; axis + 1 < strides.rank && element >= strides.lengths[axis]; element /= strides.lengths[axis++]) {
            offset += element % strides.lengths[axis] * strides.steps[axis];
        }
        return static_cast<Real*>(memory_) + offset + element * strides.steps[axis];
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
        return place_of(span.first);
    }

    const StridedOperand& operand_;
    Address address_;
    DType dtype_;
    bool is_reduced_;
    bool in_place_;
    bool has_rows_;
    bool goes_by_columns_;
    bool steady_;       ///< every span has the same values
    Index period_ = 1;  ///< a broadcast repeats this many elements,
    Index run_ = 0;     ///< throughout each run of this many
    Index table_ = 0;   ///< if not 0, the machine can go round a buffer this short
    Scratch<Real> buffer_;
    void* memory_ = nullptr;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
