/// \file
/// A trained model inside an application: planned once, then run without allocating.
#pragma once

#include <fluxnn/inspect.hpp>
#include <fluxnn/numbers.hpp>
#include <fluxnn/precision.hpp>

#include <filesystem>

namespace fluxnn {
namespace detail {

class Engine;
class Input;

}  // namespace detail

/// A model that is planned for inference on the CPU: the calls that Predictor and Streamer share.
class PlannedModel {
public:
    /// Row-major numbers that a call reads. A span, vector or array converts to it.
    using Input = NumberSpan<const void>;
    /// Room for the row-major numbers that a call writes. A span, vector or array converts to it.
    using Output = NumberSpan<void>;

    /// A copy shares the packed weights, and has its own working memory.
    PlannedModel(const PlannedModel& other);
    /// Becomes a copy of `other`, which shares its packed weights and has its own working memory.
    PlannedModel& operator=(const PlannedModel& other);
    /// Frees the working memory, and the weights unless a copy shares them.
    ~PlannedModel();

    /// Runs the model on tensors, and returns its one output as a new tensor on the CPU. It has no gradient.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) {
        return detail::only_output(apply({x, more...}));
    }
    /// Runs the model on any number of tensors, and returns all its outputs as new ones on the CPU, without gradients.
    Tensors apply(const Tensors& inputs);

    /// Runs the model on row-major numbers of its own types. With one thread, it makes no allocation, takes no lock and
    /// makes no system call. The input and the output may be the same memory.
    void operator()(Input input, Output output) { (*this)(std::span(&input, 1), std::span(&output, 1)); }
    /// Runs the model on braced lists of row-major inputs and outputs, as in `predict({ids, mask}, {scores})`. With one
    /// thread, it neither allocates nor locks.
    void operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
        (*this)(std::span(inputs), std::span(outputs));
    }
    /// Runs the model on row-major inputs and outputs whose count is known only at run time. With one thread, it
    /// neither allocates nor locks.
    void operator()(std::span<const Input> inputs, std::span<const Output> outputs);

    /// Writes one file, which `load` and `fluxnn::runtime` run without the model's C++.
    void save(const std::filesystem::path& path) const;

    /// How many inputs the model takes.
    std::size_t input_count() const;
    /// How many outputs the model gives.
    std::size_t output_count() const;
    /// An input's name. An imported model keeps its names. Others are "input", or "input_0" and so on.
    const std::string& input_name(std::size_t index = 0) const;
    /// An output's name. An imported model keeps its names. Others are "output", or "output_0" and so on.
    const std::string& output_name(std::size_t index = 0) const;
    /// An input's shape as `resize` has left it, and at first the longest. For a Streamer, that of the longest block.
    const Shape& input_shape(std::size_t index = 0) const;
    /// An output's shape as `resize` has left it, and at first the longest. For a Streamer, that of the longest block.
    const Shape& output_shape(std::size_t index = 0) const;
    /// The type of an input's numbers. An index out of range is an ArgumentError.
    DType input_dtype(std::size_t index = 0) const;
    /// The type of an output's numbers. An index out of range is an ArgumentError.
    DType output_dtype(std::size_t index = 0) const;
    /// How the weights are stored.
    Precision precision() const;

    /// Prints the plan: each kernel, what was fused into it, and the arena's size.
    friend std::ostream& operator<<(std::ostream& out, const PlannedModel& model);

protected:
    /// For fluxnn's own use: takes over the engine that runs the plan.
    explicit PlannedModel(std::unique_ptr<detail::Engine> engine);

    std::unique_ptr<detail::Engine> engine_;  ///< for fluxnn's own use: the plan and its working memory
};

/// An axis that may be shorter than in the planned shape. The axes of one entry, or with one name, have one length.
struct DynamicLength {
    std::optional<std::int64_t> input{};  ///< the position of the input that has the axis; every input, unless given
    std::int64_t axis = 0;                ///< which axis of that input
    std::string name{};                   ///< entries with one name have one length
    std::int64_t multiple = 1;            ///< every length of the axis is a multiple of this
};

/// The inputs' types and dynamic axes for which a Predictor plans, and how it runs.
struct PredictorOptions {
    std::optional<DType> dtype{};            ///< of the inputs; that of the model's parameters, unless given
    int threads = 1;                         ///< among which a call is divided; at most `thread_count()`
    std::vector<DType> dtypes{};             ///< an element type for each input, where they differ
    std::vector<DynamicLength> dynamic{};    ///< the axes that may be shorter than planned
    Precision precision = Precision::exact;  ///< how the weights are stored
    std::uint64_t seed = 0;                  ///< for a model that draws random numbers in test mode
};

/// How a Predictor or a Streamer is loaded from a saved model.
struct SavedModelOptions {
    int threads = 1;  ///< among which a call is divided. A Streamer always has one
    /// The most bytes that the model may ask for, 4 GiB by default. A file that needs more is a FileError.
    std::int64_t memory_limit = detail::usual_memory_limit;
};

/// Computes what a model does in test mode, on the CPU, with the weights as they are now. It does not need the model
/// afterwards. One object serves one thread at a time, so give each thread a copy.
///
///     Predictor predict(model, {1, 1, 28, 28});
///     predict(std::span(pixels), std::span(scores));
///
/// A model that reads a value, writes to its own tensors or remembers earlier calls in test mode is an ArgumentError.
class Predictor : public PlannedModel {
public:
    /// Plans the model for inputs of this shape, or for several as in `Predictor(model, {{1, 16}, {1, 4}})`. On a
    /// dynamic axis, the given length is the longest.
    Predictor(const Layer& model, const InputShapes& inputs, const PredictorOptions& options = {});

    /// Reads what `save` wrote. A damaged file, or one of a later format, is a FileError.
    static Predictor load(const std::filesystem::path& path, const SavedModelOptions& options = {});
    /// Reads the bytes of a file that `save` wrote, which may be freed afterwards. Damaged ones are a FileError.
    static Predictor load(std::span<const std::byte> bytes, const SavedModelOptions& options = {});

    /// Sets the inputs' shapes for calls on spans, and `output_shape` follows. It may allocate.
    void resize(const InputShapes& inputs);

private:
    Predictor(const detail::Input& file, const SavedModelOptions& options);
};

}  // namespace fluxnn
