// A recurrent cell's steps along a whole sequence, as one op.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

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

/// Whether the op can serve. If not, the caller composes the steps from ops, which any device can run, an exporter can
/// follow, and an outer gradient call can differentiate.
bool can_recur(const Tensor& inputs);

/// While one lives, the op also serves the calling thread's tensors that are only shapes, for a listener that knows it.
class RecurrenceAsOneOp {
public:
    RecurrenceAsOneOp();
    ~RecurrenceAsOneOp();
    RecurrenceAsOneOp(const RecurrenceAsOneOp&) = delete;
    RecurrenceAsOneOp& operator=(const RecurrenceAsOneOp&) = delete;
};

/// Leaves out the last state unless it is wanted.
Recurred recur(const RecurrentOperands& given, bool wants_state);

}  // namespace fluxnn::detail
