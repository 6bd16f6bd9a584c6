// A trained model inside an application: planned once, then run without allocating.
#pragma once

#include <fluxnn/inspect.hpp>

namespace fluxnn {
namespace detail {

class Engine;

/// Numbers in the caller's memory, from a span, vector or array. `Data` is `void` or `const void`.
template <class Data>
struct Numbers {
    template <class Range, class Pointer = decltype(std::data(std::declval<Range&>())),
              Element T = std::remove_cv_t<std::remove_pointer_t<Pointer>>>
        requires std::convertible_to<Pointer, Data*>
    Numbers(Range&& range) : data(std::data(range)), count(std::ssize(range)), dtype(dtype_of<T>) {}
    Numbers(Data* first, std::int64_t count, DType dtype) : data(first), count(count), dtype(dtype) {}

    Data* data;
    std::int64_t count;
    DType dtype;
};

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

    std::size_t output_count() const;
    /// For a Streamer, that of the longest block.
    const Shape& output_shape(std::size_t index = 0) const;
    DType output_dtype(std::size_t index = 0) const;

    /// Prints the plan: each kernel, what was fused into it, and the arena's size.
    friend std::ostream& operator<<(std::ostream& out, const PlannedModel& model);

protected:
    explicit PlannedModel(std::unique_ptr<Engine> engine);

    std::unique_ptr<Engine> engine_;
};

}  // namespace detail

struct PredictorOptions {
    std::optional<DType> dtype{};  ///< of the inputs; that of the model's parameters, unless given
    int threads = 1;               ///< at most `thread_count()`
    std::vector<DType> dtypes{};   ///< one for each input, where they differ
};

/// Computes what a model does in test mode, for one input shape, on the CPU, with the weights as they are now. It does
/// not need the model afterwards. One object serves one thread at a time, so give each thread a copy.
///
///     Predictor predict(model, {1, 1, 28, 28});
///     predict(std::span(pixels), std::span(scores));
///
/// A model that reads a value, draws random numbers, writes to its own tensors or remembers earlier calls in test mode
/// is an ArgumentError.
class Predictor : public detail::PlannedModel {
public:
    /// For several inputs: `Predictor(model, {{1, 16}, {1, 4}})`.
    Predictor(const Layer& model, const detail::InputShapes& inputs, const PredictorOptions& options = {});
};

}  // namespace fluxnn
