// What runs behind a Predictor or a Streamer.
#pragma once

#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/transformed.hpp>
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
/// read. A call gives it a whole number of units of time. Until it is divided, all of it is one unit.
struct Port {
    explicit Port(const Tensor& like)
        : shape(like.shape()),
          dtype(like.dtype()),
          memory(static_cast<Index>(byte_count(like))),
          numbers_per_unit(like.size()),
          bytes_per_unit(static_cast<Index>(byte_count(like))) {}

    void divide(Index time_axis, Index units) {
        axis = time_axis;
        frames_per_unit = shape[axis] / units;
        rows = numbers_per_unit > 0 ? numbers_per_unit / element_count(shape.from(axis)) : 0;
        numbers_per_unit /= units;
        bytes_per_unit /= units * std::max<Index>(rows, 1);
    }

    Shape shape_for(Index units) const { return axis < 0 ? shape : with_length(shape, axis, units * frames_per_unit); }

    /// Copies `count` units of each row, between arrays that have these many in all.
    void copy(std::byte* to, Index to_units, const std::byte* from, Index from_units, Index count) const {
        for (Index row = 0; row < rows; ++row) {
            std::copy_n(from + row * from_units * bytes_per_unit, count * bytes_per_unit,
                        to + row * to_units * bytes_per_unit);
        }
    }

    Shape shape;
    DType dtype;
    Memory memory;
    Index numbers_per_unit;
    Index bytes_per_unit;  ///< in each row
    Index rows = 1;
    Index axis = -1;
    Index frames_per_unit = 0;
};

class Engine {
public:
    virtual ~Engine() = default;
    Engine& operator=(const Engine&) = delete;

    virtual std::unique_ptr<Engine> clone() const = 0;
    /// How many units the tensors hold, or a ShapeError. There is one for each input.
    virtual Index units_of(const Tensors& given) const = 0;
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

    /// Points the plan at the ports and runs it once, so that no later run is the first to touch its memory or to bind
    /// a function.
    void attach(FrozenPlan& plan, const Memory& arena) const;

    template <class Data>
    void check_lengths(std::string_view kind, std::span<const Numbers<Data>> given, const std::vector<Port>& ports,
                       Index units) const {
        for (std::size_t i = 0; i < given.size(); ++i) {
            if (given[i].count != units * ports[i].numbers_per_unit) {
                const Shape wanted = ports[i].shape_for(units);
                throw ShapeError(name, text(kind, ' ', i, " has shape ", wanted, ", which is ", element_count(wanted),
                                            " numbers; got ", given[i].count));
            }
        }
    }

    /// Fills the inputs with `count` of the caller's `units`, from `first` on.
    void take_in(Inputs given, Index first, Index count, Index units) const;
    static void hand_out(const std::vector<Port>& ports, Outputs wanted);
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
