// How an op puts its rule on the tapes.
#pragma once

#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

/// A value that a rule needs. Reading it after it was overwritten is an error.
class Saved {
public:
    Saved(Tensor value) : value_(std::move(value)), version_(version_of(value_)) {}
    const Tensor& operator*() const;

private:
    Tensor value_;
    std::uint64_t version_;
};

/// A gradient for only some elements of a tensor.
struct Patch {
    Tensor values;
    /// Adds values to those elements, in place and unrecorded.
    std::function<void(const Tensor& whole, const Tensor& values)> add_to;
    /// The adjoint, in ops.
    std::function<Tensor(const Tensor& whole)> take_from;
};

/// What a rule works with: the gradient of its op's result, and the places for its inputs' gradients.
class Backward {
public:
    Backward(Tape& tape, Tensor result_gradient, std::span<const Index> inputs)
        : dy(std::move(result_gradient)), tape_(tape), inputs_(inputs) {}

    bool wants(std::size_t input) const { return inputs_[input] >= 0; }
    /// Adds `compute()` to an input's gradient, if anybody asked for that.
    template <class Compute>
    void give(std::size_t input, const Compute& compute) {
        if (wants(input)) {
            add(input, compute());
        }
    }
    /// Adds `dy` to some elements of the only input's gradient, as a Patch says, at the cost of only those: in place
    /// or, while an outer tape records, in one op with all of that input's patches.
    template <class AddTo, class TakeFrom>
    void give_part(const Shape& shape, Layout layout, const AddTo& add_to, const TakeFrom& take_from) {
        const Sum whole{inputs_[0], shape, layout};
        is_training() ? add_patch(whole, {dy, add_to, take_from}) : add_to(accumulator(whole), dy);
    }
    /// Whether a kernel may write over `dy`.
    bool owns_dy() const;

    /// The gradient of an earlier tensor on the tape.
    struct Sum {
        Index place;
        Shape shape;
        Layout layout;
    };
    /// That gradient so far, to add to in place. Only while no outer tape records.
    Tensor accumulator(const Sum& sum);

    struct Repeated {
        std::vector<Tensor> gradients;  ///< of the inputs, or none
        std::vector<Sum> lacking;       ///< the other gradients that it could not add to, for want of an accumulator
    };
    /// Runs the rules of an earlier span of the tape once more, from these gradients of its results, which may be none.
    /// It adds in place to the gradients of the span's other inputs, and leaves the tape otherwise as it is.
    Repeated repeat(IndexRange span, std::span<const Tensor> results, std::span<const Tensor> given,
                    std::span<const Tensor> inputs);

    Tensor dy;
    std::vector<Tensor> dys;  ///< in place of `dy`, for an op with several results. Some may be none

private:
    void add(std::size_t input, Tensor gradient);
    void add_patch(const Sum& sum, Patch patch);

    Tape& tape_;
    std::span<const Index> inputs_;
};

/// Rules are written in differentiable ops, so that calls nest. They may use a fused kernel while nothing records.
using Rule = std::function<void(Backward&)>;

inline bool is_recording() { return is_training(); }
/// Whether a tape records, and it or a gradient call around it is for a model and not only for bare tensors.
bool is_training_a_model();
/// Says that `x` holds a model's parameters, so the gradient calls that track it are for that model.
void note_as_parameters(const Tensor& x);
/// Describes a tensor that the running layer uses, as in "float32(2, 2) in Net (after Net.first) Dense({2, 2})".
std::string use_of(const Tensor& x);
/// A function to be shown the inputs of a forward pass's ops. It describes in `found` the oldest floating one that the
/// model holds in a field which no FLUXNN_LAYER names.
std::function<void(const Tensor&)> unnamed_field_finder(const CopyableModel& model, UnnamedField& found);
/// How many tapes record on this thread.
int tape_depth();
/// Is shown each input of the ops that have a floating result.
using Watcher = std::function<void(const Tensor&)>;
/// Calls `f` under a new tape, and takes `dys`, the gradients of its results, back to each target. One of `dys` may be
/// none. A target that the results do not depend on gets none.
std::vector<Tensor> pull_back_through(const std::vector<Tensor>& targets, const std::function<std::vector<Tensor>()>& f,
                                      std::span<const Tensor> dys, const Watcher* of_f = nullptr);
/// Calls `f` with layers in their present modes, but records nothing.
void watch_unrecorded(const std::function<void()>& f, const Watcher& see);
/// Calls `f` under a tape without targets, with layers as in training.
void watch_inputs(const std::function<void()>& f, const Watcher& see);
/// Whether any tape wants the gradient of one of these. They may be none.
bool is_tracked(std::span<const Tensor> inputs);
/// How many entries the innermost tape has, or 0. Two such counts give a span of it.
Index tape_length();
/// Whether a rule that calls a user's code is among these entries.
bool has_custom_rule(IndexRange span);
/// The results are floating. If there are several, the rule finds their gradients in `dys`.
void add_rule(const char* op, std::span<const Tensor> results, std::span<const Tensor> inputs, Rule rule);

/// Returns `result`, which has a new identity, after giving its rule to each tape that tracks one of the inputs.
template <class F>
Tensor record(const char* op, Tensor result, std::span<const Tensor> inputs, F&& rule) {
    if (is_floating(result.dtype()) && is_tracked(inputs)) {
        add_rule(op, {&result, 1}, inputs, std::forward<F>(rule));
    }
    return result;
}

template <class F>
Tensor record(const char* op, Tensor result, std::initializer_list<Tensor> inputs, F&& rule) {
    return record(op, std::move(result), std::span(inputs.begin(), inputs.size()), std::forward<F>(rule));
}

}  // namespace fluxnn::detail
