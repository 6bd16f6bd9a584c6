// The gates of one step of an RNN, LSTM or GRU in one pass (a "fused cell"), and attention's softmax derivative. An
// LSTM of 32 units reads rows of 4 * 32 floats, and takes a vector of units at a time through all four gates.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/sequences.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/maths-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector sigmoid(Vector x) { return sigmoid_of(x); }
HWY_INLINE Vector tanh(Vector x) { return tanh_of(x); }

#include <fluxnn/internal/cell_gates-inl.hpp>

/// The vector that starts at unit `first`, in each gate of a row. Nothing is put into a null row.
template <class Element>
struct GateVectors {
    Element* row;
    Index first;
    Index units;

    HWY_INLINE Vector operator[](Index gate) const { return load(row + gate * units + first, units - first); }

    template <class... Vectors>
    HWY_INLINE void put(Vectors... values) const {
        if (Index gate = 0; row != nullptr) {
            (store(values, row + units * gate++ + first, units - first), ...);
        }
    }
};

template <CellKind cell>
void forward(const CellStep step) {
    for (Index first = 0; first < step.width; first += width) {
        const auto at = [&]<class Element>(Element* row) { return GateVectors<Element>{row, first, step.width}; };
        Vector h = cell == CellKind::gru ? at(step.hidden)[0] : splat(0);
        Vector c = cell == CellKind::lstm ? at(step.memory)[0] : splat(0);
        cell_forward(cell, at(step.inputs), at(step.recurrent), at(step.saved), h, c);
        at(cell == CellKind::lstm ? step.memory : nullptr).put(c);
        at(step.hidden).put(h);
        at(step.output).put(h);
    }
}

template <CellKind cell>
void backward(const CellGradient step) {
    for (Index first = 0; first < step.width; first += width) {
        const auto at = [&]<class Element>(Element* row) { return GateVectors<Element>{row, first, step.width}; };
        Vector dh = at(step.d_hidden)[0] + at(step.d_output)[0];
        Vector dc = cell == CellKind::lstm ? at(step.d_memory)[0] : splat(0);
        cell_backward(cell, at(step.saved), at(step.previous), at(step.d_inputs), at(step.d_recurrent), dh, dc);
        at(cell == CellKind::lstm ? step.d_memory : nullptr).put(dc);
        at(step.d_hidden).put(dh);
    }
}

}  // namespace

void step_cell(const CellStep& step) {
    switch (step.cell) {
        case CellKind::tanh: return forward<CellKind::tanh>(step);
        case CellKind::relu: return forward<CellKind::relu>(step);
        case CellKind::lstm: return forward<CellKind::lstm>(step);
        case CellKind::gru: return forward<CellKind::gru>(step);
    }
}

void step_cell_back(const CellGradient& step) {
    switch (step.cell) {
        case CellKind::tanh: return backward<CellKind::tanh>(step);
        case CellKind::relu: return backward<CellKind::relu>(step);
        case CellKind::lstm: return backward<CellKind::lstm>(step);
        case CellKind::gru: return backward<CellKind::gru>(step);
    }
}

void softmax_row_back(Real* gradient, const Real* probabilities, Index length, Real scale) {
    Vector mean = splat(0);
    for (Index i = 0; i < length; i += width) {
        mean = hn::MulAdd(load(gradient + i, length - i), load(probabilities + i, length - i), mean);
    }
    mean = hn::SumOfLanes(Tag(), mean);
    for (Index i = 0; i < length; i += width) {
        const Vector centred = hn::Sub(load(gradient + i, length - i), mean);
        store(load(probabilities + i, length - i) * centred * splat(scale), gradient + i, length - i);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(step_cell)
FLUXNN_DISPATCH(step_cell_back)
FLUXNN_DISPATCH(softmax_row_back)
