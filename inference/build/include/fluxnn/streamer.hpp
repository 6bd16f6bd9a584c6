// A causal model, run on a signal that arrives in blocks.
#pragma once

#include <fluxnn/predictor.hpp>

namespace fluxnn {

struct StreamerOptions {
    std::int64_t axis = -1;        ///< the inputs' time axis
    std::optional<DType> dtype{};  ///< of the inputs; that of the model's parameters, unless given
    std::vector<DType> dtypes{};   ///< one for each input, where they differ
};

/// Has the calls of a Predictor, and one thread. Blocks of any length up to that of `block`, one after another, give
/// what the model gives for the whole signal. With strides, a block's length is a multiple of their product.
///
///     Streamer stream(model, {1, 1, 64}, {.axis = 2});
///     stream(std::span(input).first(48), std::span(output).first(48));
///
/// Causal padding becomes history, and recurrent state is carried. A copy goes on from the same point in the signal.
/// A model that reads the future or mixes all times is an ArgumentError that names the layer.
class Streamer : public detail::PlannedModel {
public:
    /// Several inputs, as in `{{1, 1, 64}, {1, 3, 64}}`, have the same length on the time axis.
    Streamer(const Layer& model, const detail::InputShapes& block, const StreamerOptions& options = {});

    /// Starts a new signal. It is as safe in real time as a call on spans.
    void reset();
    /// The product of the strides, of which every block's length is a multiple.
    std::int64_t block_multiple() const;
};

}  // namespace fluxnn
