// What runs behind a Predictor, a Streamer and the C interface.
#pragma once

#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/saved_model.hpp>
#include <fluxnn/numbers.hpp>

namespace fluxnn::detail {

using Inputs = std::span<const NumberSpan<const void>>;
using Outputs = std::span<const NumberSpan<void>>;

/// Zeroed memory with the allocator's slack. A copy has its own.
class Memory {
public:
    explicit Memory(Index bytes = 0);
    Memory(const Memory& other);
    Memory(Memory&&) = default;
    Memory& operator=(const Memory&) = delete;
    Memory& operator=(Memory&&) = default;
    ~Memory() = default;

    std::byte* data() const { return data_; }
    Index size() const { return size_; }

private:
    Index size_;
    std::unique_ptr<Storage> storage_;
    std::byte* data_;
};

/// One of the model's inputs or outputs, as calls on spans have it now. Plans use memory of their own for it, and not
/// the caller's, past whose end a kernel may not read.
struct Port {
    Port(const Shape& shape, DType dtype) : shape(shape), dtype(dtype), count(element_count(shape)) {}

    Shape shape;
    DType dtype;
    Index count;
};

class Engine {
public:
    virtual ~Engine() = default;
    Engine& operator=(const Engine&) = delete;

    virtual std::unique_ptr<Engine> clone() const = 0;
    virtual const FrozenPlan& main_plan() const = 0;
    virtual SavedState state() const = 0;
    /// Sets the shapes for calls on spans. There is one for each input.
    virtual void resize(std::span<const Shape> shapes) = 0;

    void run(Inputs given, Outputs wanted) {
        check_types("input", given, inputs);
        check_types("output", wanted, outputs);
        run_checked(given, wanted, false);
    }
    /// Runs on tensors, and returns new ones.
    std::vector<Tensor> apply(const std::vector<Tensor>& tensors);

    const char* name;
    std::shared_ptr<const SavedModel> model;
    std::vector<Port> inputs;
    std::vector<Port> outputs;

protected:
    Engine(const char* name, std::shared_ptr<const SavedModel> model);
    Engine(const Engine&) = default;

    /// Checks the counts of numbers, and runs. Those of the arrays, and their types, are right.
    virtual void run_checked(Inputs given, Outputs wanted, bool profiled) = 0;
    /// Readies a call on inputs of these shapes, and hands `call` the outputs that it gives.
    virtual void with_shapes(std::span<const Shape> shapes, FunctionRef<void(const std::vector<Port>&)> call) = 0;

    template <class Data>
    void check_types(const char* kind, std::span<const NumberSpan<Data>> given, const std::vector<Port>& ports) const {
        if (given.size() != ports.size()) [[unlikely]] {
            refuse_arrays(kind, ports.size(), given.size());
        }
        for (std::size_t i = 0; i < given.size(); ++i) {
            if (given[i].dtype != ports[i].dtype) [[unlikely]] {
                refuse_type(kind, i, ports[i].dtype, given[i].dtype);
            }
        }
    }

    [[noreturn]] void refuse_arrays(const char* kind, std::size_t expected, std::size_t got) const;
    [[noreturn]] void refuse_type(const char* kind, std::size_t index, DType expected, DType got) const;
    [[noreturn]] void refuse_count(const char* kind, std::size_t index, const Shape& expected, Index got) const;
    /// Refuses the file unless a graph takes tensors like these, and gives this many.
    void check_ports(const Graph& graph, const std::vector<Port>& takes, std::size_t results) const;
};

/// A Streamer's further calls.
class StreamEngine : public Engine {
public:
    virtual void reset() = 0;
    virtual void set_rest_state() = 0;
    /// Ends the signal, and resets.
    virtual void flush(Outputs wanted) = 0;
    std::vector<Tensor> flush_to_tensors();
    /// Takes whole signals in blocks of this length, flushes, and returns the outputs without their latencies.
    std::vector<Tensor> run_whole(const std::vector<Tensor>& signals, Index block);

    Index unit() const { return model->lengths[0].step; }
    Shape flush_shape(std::size_t output) const;

protected:
    using Engine::Engine;
};

/// New row-major tensors for the outputs, and their memory.
std::pair<std::vector<Tensor>, std::vector<NumberSpan<void>>> room_for_outputs(const std::vector<Port>& ports);

/// A model's own C++, for one that has no saved form.
using Forward = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// With `forward`, the model has only its inputs, and adopts the constants that this reads.
std::unique_ptr<Engine> predictor_engine(const ModelFile& file, int threads, Forward forward = {});
std::unique_ptr<StreamEngine> stream_engine(const ModelFile& file);

/// Either kind. Whatever is wrong with the file is a FileError.
std::unique_ptr<Engine> load_engine(const Input& input, int threads, Index memory_limit);
/// The same for a file that has to hold a stream, or must not.
std::unique_ptr<Engine> load_engine(const Input& input, int threads, Index memory_limit, bool is_stream);
/// The same for one that has been read.
std::unique_ptr<Engine> start_engine(const ModelFile& file, int threads);

}  // namespace fluxnn::detail
