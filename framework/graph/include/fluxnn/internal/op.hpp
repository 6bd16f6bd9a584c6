// An op is a value, and `emit` is the one door through which it reaches a kernel.
//
// Each op's comment reads "inputs -> outputs". One in brackets may be none. The caller has checked every argument and
// made every output. Tensors may have any strides, and inputs broadcast to the result, unless a comment says otherwise.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <variant>

namespace fluxnn::detail {

class Formula;

namespace op {

#define FLUXNN_COMPARABLE(Type) friend bool operator==(const Type&, const Type&) = default;

/// -> y
struct Fill {
    Scalar value;
    friend bool operator==(const Fill& a, const Fill& b) {
        return std::bit_cast<Index>(a.value.as<double>()) == std::bit_cast<Index>(b.value.as<double>());
    }
};

/// x -> y, perhaps of another element type.
struct Copy {
    FLUXNN_COMPARABLE(Copy)
};

/// [int64 (seed, draws), which is added to the draw's own state] -> row-major y
struct Random {
    RandomDraw draw;
    FLUXNN_COMPARABLE(Random)
};

/// Dense float64 numbers in [0, 1) -> the int64 permutation that the Fisher-Yates shuffle makes from them.
struct Shuffle {
    FLUXNN_COMPARABLE(Shuffle)
};

/// -> int64 y, where y[i] is the cell of an axis of `length` that position `i - before` copies under `mode`.
struct IndexMap {
    Index length;
    Index before = 0;
    PadMode mode = PadMode::edge;
    FLUXNN_COMPARABLE(IndexMap)
};

/// x -> y
struct Unary {
    UnaryOp kind;
    FLUXNN_COMPARABLE(Unary)
};

/// a, b -> y, which may be `a` itself.
struct Binary {
    BinaryOp kind;
    FLUXNN_COMPARABLE(Binary)
};

/// a, b -> bool y
struct Compare {
    CompareOp kind;
    FLUXNN_COMPARABLE(Compare)
};

/// condition, a, b -> y
struct Select {
    FLUXNN_COMPARABLE(Select)
};

/// The formula's inputs -> its results. It reduces over `axes` of the first input, and the formula outlives every plan.
struct Evaluate {
    const Formula* formula;
    AxisSet axes{};
    FLUXNN_COMPARABLE(Evaluate)
};

/// x -> y, with or without the reduced axes. A sum of uint8 or bool is int64.
struct Reduce {
    ReduceOp kind;
    AxisSet axes;
    FLUXNN_COMPARABLE(Reduce)
};

/// x -> its running sums, which for integers and bool are int64.
struct Cumsum {
    Index axis;
    FLUXNN_COMPARABLE(Cumsum)
};

/// x -> the position of the first largest (or smallest) value, with or without the axis. A NaN beats all others.
struct ArgExtreme {
    Index axis;
    bool largest;
    FLUXNN_COMPARABLE(ArgExtreme)
};

/// x -> int64 order. Stable, with NaN as the largest value.
struct Argsort {
    Index axis;
    bool descending;
    FLUXNN_COMPARABLE(Argsort)
};

/// x, index -> y
struct Gather {
    Index axis;
    bool checked;  ///< every index is known to be in range, so the op cannot fail
    FLUXNN_COMPARABLE(Gather)
};

/// values, index, y -> y, to which it adds.
struct ScatterAdd {
    Index axis;
    bool checked;
    FLUXNN_COMPARABLE(ScatterAdd)
};

/// values, index -> y. Each cell begins as `start`, and takes in its values by multiply, maximum or minimum.
struct Scatter {
    Index axis;
    bool checked;
    BinaryOp combine;
    Fill start;
    FLUXNN_COMPARABLE(Scatter)
};

/// values (n, width), int64 index (n, 1) -> sums (n, width), int64 rows (n + 1). It lists the distinct indices in
/// rising order, ends the list with the largest int64, and gives each the sum of its values.
struct SumRows {
    FLUXNN_COMPARABLE(SumRows)
};

/// x -> y
struct Softmax {
    Index axis;
    bool logarithm;
    FLUXNN_COMPARABLE(Softmax)
};

/// logits, classes -> loss, [its slope by each logit]. The classes have length 1 on the axis, and the loss lacks it.
struct CrossEntropy {
    Index axis;
    std::optional<Index> ignored;
    FLUXNN_COMPARABLE(CrossEntropy)
};

/// a, b, [dense bias] -> row-major y. Matrices, or batches of them with the same first axis.
struct Matmul {
    bool b_is_weight = false;  ///< b is (columns, depth), as a Dense layer keeps it
    FusedActivation activation = FusedActivation::identity;
    FLUXNN_COMPARABLE(Matmul)
};

/// dy, [y] -> [dz], [dbias]: the gradients before a bias along `axis` and an activation. All are dense in one layout.
/// For the identity y and dz are none, and otherwise dz may be dy itself.
struct EpilogueGradient {
    FusedActivation activation;
    Index axis;
    FLUXNN_COMPARABLE(EpilogueGradient)
};

/// Images are dense in the back end's `window_layout`, and weights are row-major (out, in / groups, kernel...).
struct Convolve {
    enum class Pass : std::uint8_t {
        forward,  ///< x, weight, [dense bias] -> y
        data,     ///< dy, weight, [dense bias] -> dx
        filter,   ///< x, dy -> dweight
    };

    Pass pass;
    ConvGeometry geometry;
    FusedActivation activation = FusedActivation::identity;
    FLUXNN_COMPARABLE(Convolve)
};

/// values, [x] -> y, [argmax]. Max pooling takes the cell of `values` at which x is largest, and may note which of its
/// window's cells that was, as uint8. Images are dense in the back end's `window_layout`.
struct Pool {
    PoolGeometry geometry;
    FLUXNN_COMPARABLE(Pool)
};

/// dy, [x or its argmax], [y] -> dx. With a y, the windows at which that is not positive pass nothing back, as a relu
/// before the pool would have it.
struct PoolGradient {
    PoolGeometry geometry;
    FLUXNN_COMPARABLE(PoolGradient)
};

/// x, scale, [shift] -> y. This op and the next two take (N, C, ...), dense in one layout, and dense vectors.
struct ScaleChannels {
    FusedActivation activation;
    FLUXNN_COMPARABLE(ScaleChannels)
};

/// x, [weight], [bias] -> y, mean, variance divided by n
struct BatchNorm {
    double eps;
    FusedActivation activation;
    FLUXNN_COMPARABLE(BatchNorm)
};

/// dy, x, [y], mean, variance, [weight], [bias] -> dx, dweight, dbias. dx may be dy itself.
struct BatchNormGradient {
    double eps;
    FusedActivation activation;
    FLUXNN_COMPARABLE(BatchNormGradient)
};

/// The `RecurrentOperands`, dense: inputs, weight, [bias], hidden, [memory], [lengths] -> outputs, [hidden],
/// [memory], and for the gradient [each step's saved gates] and [hidden state before it].
struct Recur {
    CellKind cell;
    bool reverse;
    FLUXNN_COMPARABLE(Recur)
};

/// d outputs, weight, [d hidden], [d memory], saved gates, states before, [lengths] -> d inputs, [for a GRU, the
/// gradient of the state's share of the gates], d first hidden, [d first memory]
struct RecurGradient {
    Recur forward;
    FLUXNN_COMPARABLE(RecurGradient)
};

/// The tensors of an `Attention`: queries, keys, values, [bias], [mask], [int64 (seed, draws)] -> y. The features of
/// each are contiguous.
struct Attend {
    bool causal;
    Index offset;
    double dropout;
    RandomDraw draw;
    FLUXNN_COMPARABLE(Attend)
};

/// The inputs of `Attend`, dy -> the gradients of the queries, the keys and the values
struct AttendGradient {
    Attend forward;
    FLUXNN_COMPARABLE(AttendGradient)
};

/// condition -> nothing. Raises an error, now or at the device's next wait, unless every element is true.
struct Require {
    Requirement requirement;
    FLUXNN_COMPARABLE(Require)
};

/// Dense tensors -> nothing. Raises an error, now or at the device's next wait, if one of them is not finite, or is too
/// large for what will be computed from it.
struct CheckFinite {
    /// For gradients, an `interned` list of all the optimiser's parameters; null for a loss.
    const std::vector<std::string>* parameters = nullptr;
    std::size_t first = 0;  ///< the first tensor's place in that list
    double power = 1;       ///< the limit is the type's largest value to this power

    double limit(DType dtype) const {
        return std::pow(
            dtype == DType::float64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max(), power);
    }
    FLUXNN_COMPARABLE(CheckFinite)
};

/// One stage of an optimiser, whose operands `emit_update` lists. It does nothing while an error waits to be reported.
struct Update {
    UpdateRule rule;
    FLUXNN_COMPARABLE(Update)
};

/// parts... -> y
struct Concatenate {
    Index axis;
    FLUXNN_COMPARABLE(Concatenate)
};

/// x -> y, with cells of `value` around it.
struct PadConstant {
    Ints widths;  ///< before and after, for each axis
    Fill value;
    FLUXNN_COMPARABLE(PadConstant)
};

/// x -> y
struct Reverse {
    AxisSet axes;
    FLUXNN_COMPARABLE(Reverse)
};

/// -> y, which `copyto` has written over or read. Like the views below, it matters only to an exporter.
struct Overwrite {
    FLUXNN_COMPARABLE(Overwrite)
};

// The next four are views, x -> y, which have no kernel. They matter only to an exporter.

struct Reshape {
    FLUXNN_COMPARABLE(Reshape)
};

struct Broadcast {
    FLUXNN_COMPARABLE(Broadcast)
};

struct Permute {
    Ints order;
    FLUXNN_COMPARABLE(Permute)
};

/// As many evenly spaced cells of one axis as y has.
struct Slice {
    Index axis;
    Index first;
    Index step;
    FLUXNN_COMPARABLE(Slice)
};

/// x -> y, which is zero but for this slice, where it is x.
struct SliceGradient {
    Slice slice;
    FLUXNN_COMPARABLE(SliceGradient)
};

#undef FLUXNN_COMPARABLE

}  // namespace op

using Op =
    std::variant<op::Fill, op::Copy, op::Random, op::Shuffle, op::IndexMap, op::Unary, op::Binary, op::Compare,
                 op::Select, op::Evaluate, op::Reduce, op::Cumsum, op::ArgExtreme, op::Argsort, op::Gather,
                 op::ScatterAdd, op::Scatter, op::SumRows, op::Softmax, op::CrossEntropy, op::Matmul,
                 op::EpilogueGradient, op::Convolve, op::Pool, op::PoolGradient, op::ScaleChannels, op::BatchNorm,
                 op::BatchNormGradient, op::Recur, op::RecurGradient, op::Attend, op::AttendGradient, op::Require,
                 op::CheckFinite, op::Update, op::Concatenate, op::PadConstant, op::Reverse, op::Overwrite, op::Reshape,
                 op::Broadcast, op::Permute, op::Slice, op::SliceGradient>;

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
    /// The multiplications and additions of a product or a convolution; 0 for the rest.
    double flops() const;
};

/// Runs the op, or adds it to the calling thread's recording. It does neither if the result is empty.
void emit(const char* name, const Op& op, Operands outputs, Operands inputs = {});

/// Emits an op that has one output, and returns that.
inline Tensor emitted(const char* name, const Op& op, Tensor output, Operands inputs = {}) {
    emit(name, op, output, inputs);
    return output;
}

/// Returns `view`, after telling an exporter, if it is only a shape, how it was made from `x`.
template <class View>
Tensor viewed(const char* name, const View& how, Tensor view, const Tensor& x) {
    if (view.device() == Device::shape_only()) [[unlikely]] {
        emit(name, how, view, x);
    }
    return view;
}

/// Throws if an index is not in [0, length). False if that cannot be told without waiting for a GPU.
bool check_indices(const Tensor& index, Index length);

/// An equal list that is never freed. Each distinct one is stored once.
const std::vector<std::string>& interned(std::vector<std::string> texts);

/// Hears of the calling thread's ops on tensors that are only shapes.
class ShapeListener {
public:
    ShapeListener();
    virtual ~ShapeListener();
    ShapeListener(const ShapeListener&) = delete;
    ShapeListener& operator=(const ShapeListener&) = delete;

    virtual void hear(const OpCall& call) = 0;

private:
    ShapeListener* outer_;
};

/// The part of a training step that an op belongs to, as plans and profiles label it.
enum class Phase : std::uint8_t { forward, backward, update };
const char* name_of(Phase phase);

/// While one lives, the calling thread's ops belong to this phase.
class InPhase {
public:
    explicit InPhase(Phase phase);
    ~InPhase();
    InPhase(const InPhase&) = delete;
    InPhase& operator=(const InPhase&) = delete;

    static Phase current();

private:
    Phase outer_;
};

/// Lets `std::visit` take one lambda for each kind of op.
template <class... Cases>
struct Overloaded : Cases... {
    using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace fluxnn::detail
