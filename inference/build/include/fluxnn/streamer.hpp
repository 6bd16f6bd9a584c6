/// \file
/// A model, run on a signal that arrives in blocks.
#pragma once

#include <fluxnn/predictor.hpp>

namespace fluxnn {

/// The time axis and the types of a Streamer's inputs, and how it runs.
struct StreamerOptions {
    std::int64_t axis = -1;                  ///< the inputs' time axis
    std::optional<DType> dtype{};            ///< of the inputs; that of the model's parameters, unless given
    std::vector<DType> dtypes{};             ///< an element type for each input, where they differ
    bool look_ahead = false;                 ///< also take a model that reads a bounded future, and so is late
    Precision precision = Precision::exact;  ///< how the weights are stored
};

/// Runs a model on a signal that arrives in blocks, with the calls of a Predictor and one thread. Blocks of any length
/// up to that of `block`, one after another, give what the model gives for the whole signal. With strides, a block's
/// length is a multiple of their product.
///
///     Streamer stream(model, {1, 1, 64}, {.axis = 2});
///     stream(std::span(input).first(48), std::span(output).first(48));
///
/// Causal padding becomes history, and recurrent state is carried. A copy goes on from the same point in the signal.
/// A model that mixes all times, or reads the future without `.look_ahead`, is an ArgumentError that names the layer.
class Streamer : public PlannedModel {
public:
    /// Plans the model for blocks of up to this shape. Several inputs, as in `{{1, 1, 64}, {1, 3, 64}}`, have the same
    /// length on the time axis.
    Streamer(const Layer& model, const InputShapes& block, const StreamerOptions& options = {});

    /// Reads what `save` wrote, and starts at the rest state. A damaged file, or one of a later format, is a FileError.
    static Streamer load(const std::filesystem::path& path, const SavedModelOptions& options = {});
    /// Reads the bytes of a file that `save` wrote, which may be freed afterwards, and starts at the rest state.
    /// Damaged ones are a FileError.
    static Streamer load(std::span<const std::byte> bytes, const SavedModelOptions& options = {});

    /// Starts a new signal, or returns to the rest state if there is one. It is as safe in real time as a call on
    /// spans.
    void reset();
    /// Makes the present state the one that `reset` returns to, and that `save` keeps.
    void set_rest_state();
    /// The product of the strides, of which every block's length is a multiple.
    std::int64_t block_multiple() const;

    /// How many steps of zeros come before the model's output. Outputs at one rate have the same.
    std::int64_t latency(std::size_t output = 0) const;
    /// How many steps of the output `flush` gives.
    std::int64_t flush_length(std::size_t output = 0) const;
    /// Ends the signal, returns the rest of the model's one output, and resets.
    Tensor flush() { return detail::only_output(flush_all()); }
    /// Ends the signal, returns the rest of each of the model's outputs, and resets.
    Tensors flush_all();
    /// Ends the signal, writes the last `flush_length()` steps of the one output, and resets. It neither allocates nor
    /// locks.
    void flush(Output output) { flush(std::span(&output, 1)); }
    /// Ends the signal, writes the rest of each output in a braced list, and resets. It neither allocates nor locks.
    void flush(std::initializer_list<Output> outputs) { flush(std::span(outputs)); }
    /// Ends the signal, writes the rest of each output in a span of them, and resets. It neither allocates nor locks.
    void flush(std::span<const Output> outputs);

private:
    Streamer(const detail::Input& file, const SavedModelOptions& options);
};

}  // namespace fluxnn
