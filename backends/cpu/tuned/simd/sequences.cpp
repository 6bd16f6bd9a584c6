#include "cpu/tuned/simd/sequences.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/sequences.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/maths-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::Mul;

/// One vector of each gate of a row.
struct Lanes {
    Index first;
    Index count;
    Index gate_step;

    HWY_INLINE Vector get(const Real* row, Index gate = 0) const { return load(row + gate * gate_step + first, count); }
    HWY_INLINE void put(Vector value, Real* row, Index gate = 0) const {
        if (row != nullptr) {
            store(value, row + gate * gate_step + first, count);
        }
    }
};

template <CellKind cell>
void forward(const CellStep step) {
    for (Lanes at{0, step.width, step.width}; at.count > 0; at.first += width, at.count -= width) {
        const auto total = [&](Index gate)
                               HWY_ATTR { return Add(at.get(step.inputs, gate), at.get(step.recurrent, gate)); };
        Vector h;
        if constexpr (cell == CellKind::lstm) {
            const Vector input = sigmoid_of(total(0));
            const Vector forget = sigmoid_of(total(1));
            const Vector candidate = tanh_of(total(2));
            const Vector output = sigmoid_of(total(3));
            const Vector before = at.get(step.memory);
            const Vector memory = hn::MulAdd(forget, before, Mul(input, candidate));
            const Vector squashed = tanh_of(memory);
            h = Mul(output, squashed);
            at.put(memory, step.memory);
            at.put(input, step.saved, 0);
            at.put(forget, step.saved, 1);
            at.put(candidate, step.saved, 2);
            at.put(output, step.saved, 3);
            at.put(before, step.saved, 4);
            at.put(squashed, step.saved, 5);
        } else if constexpr (cell == CellKind::gru) {
            const Vector reset = sigmoid_of(total(0));
            const Vector update = sigmoid_of(total(1));
            const Vector recalled = at.get(step.recurrent, 2);
            const Vector candidate = tanh_of(hn::MulAdd(reset, recalled, at.get(step.inputs, 2)));
            h = hn::MulAdd(update, hn::Sub(at.get(step.hidden), candidate), candidate);
            at.put(reset, step.saved, 0);
            at.put(update, step.saved, 1);
            at.put(candidate, step.saved, 2);
            at.put(recalled, step.saved, 3);
        } else {
            h = cell == CellKind::tanh ? tanh_of(total(0)) : relu(total(0));
            at.put(h, step.saved);
        }
        at.put(h, step.hidden);
        at.put(h, step.output);
    }
}

HWY_INLINE Vector before_sigmoid(Vector d, Vector y) { return apply<BinaryOp::sigmoid_gradient>(d, y); }
HWY_INLINE Vector before_tanh(Vector d, Vector y) { return apply<BinaryOp::tanh_gradient>(d, y); }

template <CellKind cell>
void backward(const CellGradient step) {
    for (Lanes at{0, step.width, step.width}; at.count > 0; at.first += width, at.count -= width) {
        const Vector dh = Add(at.get(step.d_hidden), at.get(step.d_output));
        Vector direct = splat(0);
        if constexpr (cell == CellKind::lstm) {
            const Vector input = at.get(step.saved, 0);
            const Vector forget = at.get(step.saved, 1);
            const Vector candidate = at.get(step.saved, 2);
            const Vector output = at.get(step.saved, 3);
            const Vector squashed = at.get(step.saved, 5);
            const Vector dc = Add(at.get(step.d_memory), before_tanh(Mul(dh, output), squashed));
            at.put(before_sigmoid(Mul(dc, candidate), input), step.d_inputs, 0);
            at.put(before_sigmoid(Mul(dc, at.get(step.saved, 4)), forget), step.d_inputs, 1);
            at.put(before_tanh(Mul(dc, input), candidate), step.d_inputs, 2);
            at.put(before_sigmoid(Mul(dh, squashed), output), step.d_inputs, 3);
            at.put(Mul(dc, forget), step.d_memory);
        } else if constexpr (cell == CellKind::gru) {
            const Vector reset = at.get(step.saved, 0);
            const Vector update = at.get(step.saved, 1);
            const Vector candidate = at.get(step.saved, 2);
            const Vector d_candidate = before_tanh(Mul(dh, hn::Sub(splat(1), update)), candidate);
            const Vector d_reset = before_sigmoid(Mul(d_candidate, at.get(step.saved, 3)), reset);
            const Vector d_update = before_sigmoid(Mul(dh, hn::Sub(at.get(step.previous), candidate)), update);
            for (Real* row : {step.d_inputs, step.d_recurrent}) {
                at.put(d_reset, row, 0);
                at.put(d_update, row, 1);
            }
            at.put(d_candidate, step.d_inputs, 2);
            at.put(Mul(d_candidate, reset), step.d_recurrent, 2);
            direct = Mul(dh, update);
        } else {
            const Vector h = at.get(step.saved);
            at.put(cell == CellKind::tanh ? before_tanh(dh, h) : apply<BinaryOp::relu_gradient>(dh, h), step.d_inputs);
        }
        at.put(direct, step.d_hidden);
    }
}

}  // namespace

void cell_forward(const CellStep& step) {
    switch (step.cell) {
        case CellKind::tanh: return forward<CellKind::tanh>(step);
        case CellKind::relu: return forward<CellKind::relu>(step);
        case CellKind::lstm: return forward<CellKind::lstm>(step);
        case CellKind::gru: return forward<CellKind::gru>(step);
    }
}

void cell_backward(const CellGradient& step) {
    switch (step.cell) {
        case CellKind::tanh: return backward<CellKind::tanh>(step);
        case CellKind::relu: return backward<CellKind::relu>(step);
        case CellKind::lstm: return backward<CellKind::lstm>(step);
        case CellKind::gru: return backward<CellKind::gru>(step);
    }
}

void row_backward(Real* gradient, const Real* probabilities, Index length, Real scale) {
    Vector mean = splat(0);
    for (Index i = 0; i < length; i += width) {
        mean = hn::MulAdd(load(gradient + i, length - i), load(probabilities + i, length - i), mean);
    }
    mean = hn::SumOfLanes(Tag(), mean);
    for (Index i = 0; i < length; i += width) {
        const Vector centred = hn::Sub(load(gradient + i, length - i), mean);
        store(Mul(Mul(load(probabilities + i, length - i), centred), splat(scale)), gradient + i, length - i);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

HWY_EXPORT(cell_forward);
HWY_EXPORT(cell_backward);
HWY_EXPORT(row_backward);

void step_cell(const CellStep& step) { HWY_DYNAMIC_DISPATCH(cell_forward)(step); }
void step_cell_back(const CellGradient& step) { HWY_DYNAMIC_DISPATCH(cell_backward)(step); }

void softmax_row_back(Real* gradient, const Real* probabilities, Index length, Real scale) {
    HWY_DYNAMIC_DISPATCH(row_backward)(gradient, probabilities, length, scale);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
#endif
