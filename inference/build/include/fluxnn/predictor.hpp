// A trained model inside an application: planned once, then run without allocating.
#pragma once

#include <fluxnn/inspect.hpp>
#include <fluxnn/numbers.hpp>
#include <fluxnn/precision.hpp>

#include <filesystem>

namespace fluxnn {
namespace detail {

class Engine;
class Input;

/// The calls that Predictor and Streamer share.
class PlannedModel {
public:
    using Input = Numbers<const void>;
    using Output = Numbers<void>;

    /// A copy shares the packed weights, and has its own working memory.
    PlannedModel(const PlannedModel& other);
    PlannedModel& operator=(const PlannedModel& other);
    ~PlannedModel();

    /// Returns the model's one output, as a new tensor on the CPU. It has no gradient.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) {
        return only_output(apply({x, more...}));
    }
    /// For any number of inputs and outputs.
    Tensors apply(const Tensors& inputs);

    /// Reads and writes row-major numbers of the model's own types. With one thread, it makes no allocation, takes no
    /// lock and makes no system call. The input and the output may be the same memory.
    void operator()(Input input, Output output) { (*this)(std::span(&input, 1), std::span(&output, 1)); }
    /// The same for several of each: `predict({ids, mask}, {scores})`.
    void operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
        (*this)(std::span(inputs), std::span(outputs));
    }
    void operator()(std::span<const Input> inputs, std::span<const Output> outputs);

    /// Writes one file, which `load` and `fluxnn::runtime` run without the model's C++.
    void save(const std::filesystem::path& path) const;

    std::size_t input_count() const;
    std::size_t output_count() const;
    /// An imported model keeps its names. Others are "input", or "input_0" and so on.
    const std::string& input_name(std::size_t index = 0) const;
    const std::string& output_name(std::size_t index = 0) const;
    /// As `resize` has left them, and at first the longest. For a Streamer, those of the longest block.
    const Shape& input_shape(std::size_t index = 0) const;
    const Shape& output_shape(std::size_t index = 0) const;
    DType input_dtype(std::size_t index = 0) const;
    DType output_dtype(std::size_t index = 0) const;
    Precision precision() const;

    /// Prints the plan: each kernel, what was fused into it, and the arena's size.
    friend std::ostream& operator<<(std::ostream& out, const PlannedModel& model);

protected:
    explicit PlannedModel(std::unique_ptr<Engine> engine);

    std::unique_ptr<Engine> engine_;
};

}  // namespace detail

/// An axis that may be shorter than in the planned shape. The axes of one entry, or with one name, have one length.
struct DynamicLength {
    std::optional<std::int64_t> input{};  ///< its position; every input, unless given
    std::int64_t axis = 0;
    std::string name{};
    std::int64_t multiple = 1;  ///< of which every length is one
};

struct PredictorOptions {
    std::optional<DType> dtype{};  ///< of the inputs; that of the model's parameters, unless given
    int threads = 1;               ///< at most `thread_count()`
    std::vector<DType> dtypes{};   ///< one for each input, where they differ
    std::vector<DynamicLength> dynamic{};
    Precision precision = Precision::exact;
    std::uint64_t seed = 0;  ///< for a model that draws random numbers in test mode
};

struct SavedModelOptions {
    int threads = 1;                                         ///< a Streamer always has one
    std::int64_t memory_limit = detail::usual_memory_limit;  ///< 4 GiB. A file that needs more is a FileError
};

/// Computes what a model does in test mode, on the CPU, with the weights as they are now. It does not need the model
/// afterwards. One object serves one thread at a time, so give each thread a copy.
///
///     Predictor predict(model, {1, 1, 28, 28});
///     predict(std::span(pixels), std::span(scores));
///
/// A model that reads a value, writes to its own tensors or remembers earlier calls in test mode is an ArgumentError.
class Predictor : public detail::PlannedModel {
public:
    /// For several inputs: `Predictor(model, {{1, 16}, {1, 4}})`. On a dynamic axis, the given length is the longest.
    Predictor(const Layer& model, const InputShapes& inputs, const PredictorOptions& options = {});

    /// Reads what `save` wrote. A damaged file, or one of a later format, is a FileError.
    static Predictor load(const std::filesystem::path& path, const SavedModelOptions& options = {});
    /// The same from a file's bytes, which may be freed afterwards.
    static Predictor load(std::span<const std::byte> bytes, const SavedModelOptions& options = {});

    /// Sets the inputs' shapes for calls on spans, and `output_shape` follows. It may allocate.
    void resize(const InputShapes& inputs);

private:
    Predictor(const detail::Input& file, const SavedModelOptions& options);
};

}  // namespace fluxnn
