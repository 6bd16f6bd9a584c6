// What runs behind a Predictor or a Streamer.
#pragma once

#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/predictor.hpp>

namespace fluxnn::detail {

using Inputs = std::span<const PlannedModel::Input>;
using Outputs = std::span<const PlannedModel::Output>;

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

private:
    Tensor bytes_;
    std::byte* data_;
};

/// One of the model's inputs or outputs. Plans use its memory and not the caller's, past whose end a kernel may not
/// read.
struct Port {
    explicit Port(const Tensor& like)
        : shape(like.shape()), dtype(like.dtype()), size(like.size()), memory(static_cast<Index>(byte_count(like))) {}

    Shape shape;
    DType dtype;
    Index size;
    Memory memory;
};

class Engine {
public:
    virtual ~Engine() = default;
    Engine& operator=(const Engine&) = delete;

    virtual std::unique_ptr<Engine> clone() const = 0;
    /// The outputs' shapes, or a ShapeError. There is a tensor for each input.
    virtual std::vector<Shape> output_shapes(const Tensors& given) const = 0;
    /// Checks the lengths, and runs. The counts of arrays and their types are right.
    virtual void run(Inputs given, Outputs wanted, bool profiled) = 0;
    virtual const FrozenPlan& main_plan() const = 0;
    /// Runs on tensors, and returns new ones.
    Tensors apply(const Tensors& tensors);

    const char* name;
    std::vector<Port> inputs;
    std::vector<Port> outputs;

protected:
    Engine(const char* name, const Tensors& inputs) : name(name), inputs(inputs.begin(), inputs.end()) {}
    Engine(const Engine&) = default;

    /// Runs a plan once, so that no later run is the first to touch its memory or to bind a function.
    static void warm_up(FrozenPlan& plan, const Memory& arena);
    [[noreturn]] void throw_wrong_length(std::string_view kind, std::size_t index, Index count,
                                         const Shape& wanted) const;
};

/// A copy of the model on the CPU, in test mode.
Layer for_inference(const Layer& model);
/// A tensor that is only a shape and a type for each input, none of which may be empty.
Tensors outlines_of(std::string_view caller, const Layer& model, const std::vector<Shape>& shapes,
                    const InputOptions& types);
/// The model's outputs, unseen by any tape.
Tensors outputs_of(std::string_view caller, const Layer& model, const Tensors& inputs);
/// Values on which to try a model.
Tensor made_up_input(const Shape& shape, DType dtype);
/// Refuses a model that remembers earlier calls, as in a `mutable` field, which a plan would freeze. It runs the model.
void check_keeps_no_state(std::string_view caller, const Layer& model, const Tensors& outlines);

}  // namespace fluxnn::detail
