// A recurrent cell's steps along a whole sequence.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/scan.hpp>

namespace fluxnn::detail {

/// All are of one floating type. A cell has 1, 3 or 4 gates.
struct RecurrentOperands {
    CellKind cell;
    Tensor inputs;     ///< (N, T, gates * H): the input's share of each step's gates, with its bias
    Tensor weight;     ///< (gates * H, H)
    Tensor bias;       ///< (gates * H), or none
    Tensor hidden;     ///< (N, H)
    Tensor memory{};   ///< (N, H), an LSTM's cell state
    Tensor lengths{};  ///< int64 (N), or none for T each. Past its length a sequence gives zeros, and keeps its state
    bool reverse = false;
};

struct Recurred {
    Tensor outputs;  ///< (N, T, H)
    Tensor hidden{};
    Tensor memory{};
};

/// One op where a kernel serves, and otherwise a scan. It may leave out the last state, unless that is wanted.
Recurred recur(const RecurrentOperands& given, bool wants_state);

/// Advances the hidden state and an LSTM's memory, from the input's share of one step's gates.
using CellStep = std::function<void(const Tensor& input, Tensor& hidden, Tensor& memory)>;
/// The step of the operands' own cell, in ordinary ops.
CellStep usual_step(CellKind cell, const Tensor& weight, const Tensor& bias);
/// A scan of any such step along the operands' inputs.
Recurred recur_in_steps(const RecurrentOperands& given, const CellStep& step);

/// A scan along axis 1 of `x`, whose step has one output. Past its length, a sequence gives zeros and keeps its state.
std::pair<Tensor, Flat> scan_within_lengths(const ScanStep& step, const Tensor& x, const Tensor& lengths, Flat state,
                                            bool reverse);

}  // namespace fluxnn::detail
