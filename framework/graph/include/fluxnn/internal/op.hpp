// A call of an op, and `emit`, the one door through which it reaches a kernel.
#pragma once

#include <fluxnn/internal/op_kinds.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <span>

namespace fluxnn::detail {

/// A list of tensors that the caller keeps alive. Reading past its end gives none.
class Operands {
public:
    Operands() = default;
    Operands(std::initializer_list<Tensor> tensors) : Operands(tensors.begin(), tensors.size()) {}
    Operands(const std::vector<Tensor>& tensors) : Operands(tensors.data(), tensors.size()) {}
    Operands(const Tensor& only) : Operands(&only, 1) {}
    Operands(const Tensor* first, std::size_t count) : tensors_(first, count) {}

    const Tensor& operator[](std::size_t i) const { return i < size() ? tensors_[i] : none(); }
    std::size_t size() const { return tensors_.size(); }
    auto begin() const { return tensors_.begin(); }
    auto end() const { return tensors_.end(); }

private:
    static const Tensor& none();

    std::span<const Tensor> tensors_;
};

/// An op with its operands.
struct OpCall {
    const char* name;  ///< what users see in a profile, a plan or an error; it is never freed
    const Op& op;
    Operands outputs;
    Operands inputs;

    template <class Kind>
    const Kind* as() const {
        return std::get_if<Kind>(&op);
    }
    /// The first output that has elements, else the first of all; and for an op without any, the first input.
    const Tensor& result() const {
        const auto found = std::ranges::find_if(outputs, [](const Tensor& y) { return !y.is_none() && y.size() > 0; });
        return found != outputs.end() ? *found : outputs[0].is_none() ? inputs[0] : outputs[0];
    }

    /// The result's axes along which elements are moved or combined, so that a part of one cannot be computed from the
    /// same part of the inputs. The axes that a reduction removes are numbered as in its first input.
    AxisSet mixed_axes() const;
    /// Whether it can raise an error, and so has to run even if nothing reads its outputs.
    bool can_fail() const;
    /// Whether it reads its outputs too.
    bool adds_to_outputs() const { return facts_of(op).writes == op::Writes::adding; }
    /// The multiplications and additions of its matrix products and convolutions.
    double flops() const;
};

template <class... Kinds>
bool is_any_of(const Op& op) {
    return (std::holds_alternative<Kinds>(op) || ...);
}

/// Emits the op as simpler ones. False, with nothing done, if it is not made of any.
bool expand(const OpCall& call);

/// Runs the op, or adds it to the graph that the calling thread is capturing. It does neither if the result is empty.
void emit(const char* name, const Op& op, Operands outputs, Operands inputs = {});

/// What `emit` does under a DetectAnomaly: runs the op at once, and throws if its result holds a NaN.
void emit_and_inspect(const OpCall& call);

/// Emits an op that has one output, and returns that.
inline Tensor emitted(const char* name, const Op& op, Tensor output, Operands inputs = {}) {
    emit(name, op, output, inputs);
    return output;
}

/// The shape of `x` with length 1 on these axes.
inline Shape kept_shape(const Tensor& x, AxisSet axes) {
    Shape shape = x.shape();
    std::ranges::for_each(axes.list(), [&](Index axis) { shape[axis] = 1; });
    return shape;
}

/// The reduction `y` with length 1 on these axes of `x`, whether or not it had them.
inline Tensor with_kept_axes(const Tensor& y, const Tensor& x, AxisSet axes) {
    return y.rank() == x.rank() ? y : reshaped(y, kept_shape(x, axes));
}

/// A product's `b` as (depth, columns).
inline Tensor right_factor(const op::Matmul& how, const OpCall& call) {
    return how.b_is_weight ? transposed_view(call.inputs[op::Matmul::b]) : call.inputs[op::Matmul::b];
}

/// Room for attention's result, with the heads side by side in memory, as a layer's projections have them.
Tensor empty_heads(const Shape& shape, const Tensor& like);
/// Attention reads rows of features in whole vectors.
Tensor with_plain_rows(const Tensor& x);

/// The values of an int64 tensor in row-major order, for checking them, even inside a step. There are none if that
/// would mean waiting for a GPU, or if the values are not yet known.
std::optional<std::vector<Index>> peek(const Tensor& integers);
/// Throws if an index is not in [0, length). False if that cannot be told without waiting for a GPU, or for
/// captured ops.
bool check_indices(const Tensor& index, Index length);

/// An equal list that is never freed. Each distinct one is stored once.
const std::vector<std::string>& interned(std::vector<std::string> texts);

const char* name_of(Phase phase);

/// Lets `std::visit` take one lambda for each kind of op.
template <class... Cases>
struct Overloaded : Cases... {
    using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace fluxnn::detail
