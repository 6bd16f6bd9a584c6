// Every kind of op: its settings, its operands, and the facts that passes need.
//
// Each op's comment reads "inputs -> outputs". One in brackets may be none. The caller has checked every argument and
// made every output. Tensors may have any strides, and inputs broadcast to the result, unless a comment says otherwise.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

#include <cmath>
#include <limits>
#include <optional>
#include <variant>

namespace fluxnn::detail {

struct Graph;
struct OpCall;
class Weight;

namespace op {

/// An op's `OpCall::mixed_axes`: none, all, its field `axis` or `axes`, or what its own `mixed_axes` computes.
enum class Mixes : std::uint8_t { nothing, everything, axis, axes, computed };
enum class Fails : std::uint8_t { never, unless_checked, maybe };
enum class Writes : std::uint8_t { afresh, adding };

/// What every op declares. One that multiplies matrices also has `flops`, and one that is made of others `expand`.
struct Facts {
    constexpr Facts(std::string_view stable_name, Mixes mixing, Fails failing = Fails::never,
                    Writes writing = Writes::afresh)
        : name(stable_name), mixes(mixing), fails(failing), writes(writing) {}

    std::string_view name;  ///< files may hold it, so it never changes
    Mixes mixes;
    Fails fails;
    Writes writes;
};

/// What a product by a narrow weight may do to its other factor.
enum class Rounding : std::uint8_t {
    none,
    to_its_precision,
    to_bytes,   ///< see `Matmul::of_bytes`
    as_images,  ///< to int8 by each image's range, and not each window's, where `Backend::convolves_bytes`
};

struct WeightUse {
    const Weight* weight = nullptr;
    Rounding rounding = Rounding::none;

    friend bool operator==(const WeightUse&, const WeightUse&) = default;
};

#define FLUXNN_OP(Type, ...)                   \
    static constexpr Facts facts{__VA_ARGS__}; \
    friend bool operator==(const Type&, const Type&) = default;

/// -> y
struct Fill {
    Scalar value;
    FLUXNN_OP(Fill, "fill", Mixes::nothing)
};

/// x -> y, perhaps of another element type.
struct Copy {
    FLUXNN_OP(Copy, "copy", Mixes::nothing)
};

/// [int64 (seed, draws), which is added to the draw's own state] -> row-major y
struct Random {
    RandomDraw draw;
    FLUXNN_OP(Random, "random", Mixes::nothing)
};

/// Dense float64 numbers in [0, 1) -> the int64 permutation that the Fisher-Yates shuffle makes from them.
struct Shuffle {
    FLUXNN_OP(Shuffle, "shuffle", Mixes::everything)
};

/// -> int64 y, where y[i] is the element of an axis of `length` that position `i - before` copies under `mode`.
struct IndexMap {
    Index length;
    Index before = 0;
    PadMode mode = PadMode::edge;
    FLUXNN_OP(IndexMap, "index_map", Mixes::everything)
};

/// x -> y
struct Unary {
    UnaryOp kind;
    FLUXNN_OP(Unary, "unary", Mixes::nothing)
};

/// a, b -> y, which may be `a` itself.
struct Binary {
    BinaryOp kind;
    FLUXNN_OP(Binary, "binary", Mixes::nothing)
};

/// int64 a, b -> y. A shift by less than 0 or more than 63 moves out every bit.
struct Bitwise {
    BitwiseOp kind;
    FLUXNN_OP(Bitwise, "bitwise", Mixes::nothing)
};

/// a, b -> bool y
struct Compare {
    CompareOp kind;
    FLUXNN_OP(Compare, "compare", Mixes::nothing)
};

/// condition, if_true, if_false -> y
struct Select {
    enum Input : std::uint8_t { condition, if_true, if_false };
    FLUXNN_OP(Select, "select", Mixes::nothing)
};

/// The formula's inputs -> its results. It reduces over `axes` of the first input.
struct Evaluate {
    BuiltinFormula formula;
    AxisSet axes{};
    bool relu = false;  ///< for a formula that comes with and without one
    FLUXNN_OP(Evaluate, "evaluate", Mixes::axes)
    void expand(const OpCall& call) const;
};

/// x -> y, with or without the reduced axes. A sum of uint8 or bool is int64.
struct Reduce {
    ReduceOp kind;
    AxisSet axes;
    FLUXNN_OP(Reduce, "reduce", Mixes::axes)
};

/// x -> its running sums, which for integers and bool are int64.
struct Cumsum {
    Index axis;
    FLUXNN_OP(Cumsum, "cumsum", Mixes::axis)
};

/// factors, [terms] -> y, where y[i] = factors[i] y[i - 1] + terms[i]. It starts from 0, or without terms from 1.
struct Cumprod {
    Index axis;
    bool reverse;
    FLUXNN_OP(Cumprod, "cumprod", Mixes::axis)
};

/// sorted (..., n), values (..., m) -> how many of its row of `sorted` lie before each value, as int64
struct SearchSorted {
    bool right;  ///< equal ones count too
    FLUXNN_OP(SearchSorted, "search_sorted", Mixes::everything)
};

/// x -> the position of the first largest (or smallest) value, with or without the axis. A NaN beats all others.
struct ArgExtreme {
    Index axis;
    bool largest;
    FLUXNN_OP(ArgExtreme, "arg_extreme", Mixes::axis)
};

/// x -> int64 order. Stable, with NaN as the largest value.
struct Argsort {
    Index axis;
    bool descending;
    FLUXNN_OP(Argsort, "argsort", Mixes::axis)
};

/// x, index -> y
struct Gather {
    Index axis;
    bool checked;  ///< every index is known to be in range, so the op cannot fail
    FLUXNN_OP(Gather, "gather", Mixes::axis, Fails::unless_checked)
};

/// values, index, y -> y, to which it adds.
struct ScatterAdd {
    enum Input : std::uint8_t { values, index, y };
    Index axis;
    bool checked;
    FLUXNN_OP(ScatterAdd, "scatter_add", Mixes::axis, Fails::unless_checked, Writes::adding)
};

/// values, index -> y. Each element begins as `start`, and takes in its values by multiply, maximum or minimum.
struct Scatter {
    Index axis;
    bool checked;
    BinaryOp combine;
    Fill start;
    FLUXNN_OP(Scatter, "scatter", Mixes::axis, Fails::unless_checked)
};

/// values (n, width), int64 index (n, 1) -> sums (n, width), int64 rows (n + 1). It lists the distinct indices in
/// rising order, ends the list with the largest int64, and gives each the sum of its values.
struct SumRows {
    Index length;  ///< which every index must be below
    FLUXNN_OP(SumRows, "sum_rows", Mixes::everything, Fails::maybe)
};

/// x -> y
struct Softmax {
    Index axis;
    bool logarithm;
    FLUXNN_OP(Softmax, "softmax", Mixes::axis)
};

/// logits, classes -> loss, [its derivative by each logit]. The classes have length 1 on the axis, and the loss lacks
/// it.
struct CrossEntropy {
    enum Input : std::uint8_t { logits, classes };
    enum Output : std::uint8_t { loss, derivatives };
    Index axis;
    std::optional<Index> ignored;
    FLUXNN_OP(CrossEntropy, "cross_entropy", Mixes::axis, Fails::maybe)
};

/// a, b, [dense bias] -> row-major y. Matrices, or batches of them with the same first axis.
struct Matmul {
    enum Input : std::uint8_t { a, b, bias };
    bool b_is_weight = false;  ///< b is (columns, depth), as a Dense layer keeps it
    bool relu = false;
    bool of_bytes = false;  ///< each row of a is bytes less a zero point, so 8 bits lose nothing
    FLUXNN_OP(Matmul, "matmul", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
    static double flops(const OpCall& call);
};

/// Images are dense in the back end's `window_layout`, and weights are row-major (out, in / groups, kernel...).
struct Convolve {
    enum Input : std::uint8_t { image, weight, bias, filter_dy = weight };
    enum class Pass : std::uint8_t {
        forward,  ///< x, weight, [dense bias] -> y
        data,     ///< dy, weight, [dense bias] -> dx
        filter,   ///< x, dy -> dweight
    };

    Pass pass;
    ConvGeometry geometry;
    bool relu = false;
    FLUXNN_OP(Convolve, "convolve", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
    double flops(const OpCall& call) const;
};

/// values, [x] -> y, [argmax]. Max pooling takes the element of `values` at which x is largest, and may note which of
/// its window's elements that was, as uint8. Images are dense in the back end's `window_layout`.
struct Pool {
    enum Input : std::uint8_t { values, x };
    enum Output : std::uint8_t { y, argmax };
    PoolGeometry geometry;
    FLUXNN_OP(Pool, "pool", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
};

/// dy, [x or its argmax], [y] -> dx. With a y, the windows at which that is not positive pass nothing back, as a relu
/// before the pool would have it.
struct PoolGradient {
    enum Input : std::uint8_t { dy, x_or_argmax, y };
    PoolGeometry geometry;
    FLUXNN_OP(PoolGradient, "pool_gradient", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
};

/// Images are (N, C, ...), dense in one layout, and vectors are dense. Weight and bias may be none. The variance is
/// divided by n.
struct BatchNorm {
    enum Input : std::uint8_t { x, weight, bias };
    enum Output : std::uint8_t { y, mean, variance };
    double eps;
    bool relu;
    FLUXNN_OP(BatchNorm, "batch_norm", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
    void expand(const OpCall& call) const;
};

/// Its operands are like those of `BatchNorm`. dx may be dy itself.
struct BatchNormGradient {
    enum Input : std::uint8_t { dy, x, mean, variance, weight, bias };
    enum Output : std::uint8_t { dx, dweight, dbias };
    double eps;
    bool relu;
    FLUXNN_OP(BatchNormGradient, "batch_norm_gradient", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
    void expand(const OpCall& call) const;
};

/// The `RecurrentOperands`, dense. Bias, memory, lengths and all outputs but the first may be none. For the gradient,
/// it can leave each step's saved gates, and the hidden state before it.
struct Recur {
    enum Input : std::uint8_t { inputs, weight, bias, hidden, memory, lengths };
    enum Output : std::uint8_t { outputs, last_hidden, last_memory, saved, states_before };
    CellKind cell;
    bool reverse;
    WeightUse packed{};  ///< in a frozen plan, it stands for the input `weight`
    FLUXNN_OP(Recur, "recur", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
    static double flops(const OpCall& call);
};

/// The gradients of the last states may be none. Only a GRU has `d_recurrent`, for the state's share of the gates.
struct RecurGradient {
    enum Input : std::uint8_t { d_outputs, weight, d_hidden, d_memory, saved, states_before, lengths };
    enum Output : std::uint8_t { d_inputs, d_recurrent, d_first_hidden, d_first_memory };
    Recur forward;
    FLUXNN_OP(RecurGradient, "recur_gradient", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
    static double flops(const OpCall& call);
};

/// The tensors of an `Attention`: queries, keys, values, [bias], [mask], [int64 (seed, draws)] -> y. The features of
/// each are contiguous. With fewer heads of keys and values, consecutive heads of queries share one.
struct Attend {
    enum Input : std::uint8_t { queries, keys, values, bias, mask, random_state };
    bool causal;
    Index offset;
    double dropout;
    RandomDraw draw;
    FLUXNN_OP(Attend, "attend", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
};

/// The inputs of `Attend`, dy -> the gradients of the queries, the keys and the values, each by the heads of queries
struct AttendGradient {
    enum Input : std::uint8_t { dy = Attend::random_state + 1 };
    enum Output : std::uint8_t { d_queries, d_keys, d_values };
    Attend forward;
    FLUXNN_OP(AttendGradient, "attend_gradient", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
};

/// Dense signals (N, L), dense window (n) -> row-major spectra (N, frames, 2 bins): the real parts, then the imaginary
/// ones. n is even. Only the CPU's tuned path has it.
struct Fourier {
    enum Input : std::uint8_t { x, window };
    Index hop;
    bool adjoint;  ///< from dense spectra to signals
    FLUXNN_OP(Fourier, "fourier", Mixes::everything)
};

/// Any inputs -> row-major outputs, by a function of the CPU's tensors that may throw.
struct HostCall {
    void (*kernel)(const OpCall& call);
    FLUXNN_OP(HostCall, "host_call", Mixes::everything, Fails::maybe)
};

/// condition -> nothing. Raises an error, now or at the device's next wait, unless every element is true.
struct Require {
    Requirement requirement;
    FLUXNN_OP(Require, "require", Mixes::everything, Fails::maybe)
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
    FLUXNN_OP(CheckFinite, "check_finite", Mixes::everything, Fails::maybe)
};

/// One stage of an optimiser, whose operands `emit_update` lists. It does nothing while an error waits to be reported.
struct Update {
    UpdateRule rule;
    FLUXNN_OP(Update, "update", Mixes::everything, Fails::maybe, Writes::adding)
};

/// parts... -> y
struct Concatenate {
    Index axis;
    FLUXNN_OP(Concatenate, "concatenate", Mixes::axis)
    void expand(const OpCall& call) const;
};

/// x -> y, with `value` around it.
struct PadConstant {
    Ints widths;  ///< before and after, for each axis
    Fill value;
    FLUXNN_OP(PadConstant, "pad_constant", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
    void expand(const OpCall& call) const;
};

/// x -> y
struct Reverse {
    AxisSet axes;
    FLUXNN_OP(Reverse, "reverse", Mixes::axes)
    void expand(const OpCall& call) const;
};

/// -> y, which `copyto` has written over or read. Like the views below, it matters only to an exporter.
struct Overwrite {
    FLUXNN_OP(Overwrite, "overwrite", Mixes::nothing)
};

// The next four are views, x -> y, which have no kernel. Only a graph on shapes has them.

struct Reshape {
    FLUXNN_OP(Reshape, "reshape", Mixes::computed)
    static AxisSet mixed_axes(const OpCall& call);
};

struct Broadcast {
    FLUXNN_OP(Broadcast, "broadcast", Mixes::nothing)
};

struct Permute {
    Ints order;
    FLUXNN_OP(Permute, "permute", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
};

/// As many evenly spaced elements of one axis as y has.
struct Slice {
    Index axis;
    Index first;
    Index step;
    FLUXNN_OP(Slice, "slice", Mixes::axis)
};

/// x -> y, which is zero but for this slice, where it is x.
struct SliceGradient {
    Slice slice;
    FLUXNN_OP(SliceGradient, "slice_gradient", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
    void expand(const OpCall& call) const;
};

/// states..., sequences..., others... -> states..., stacks..., and those of the others that the body writes to. Each
/// turn reads a row of every sequence and writes one of every stack. With data, a state's output has rows too, as a
/// ring.
struct Loop {
    std::shared_ptr<const Graph> body;   ///< its inputs and outputs go with the loop's, in order
    std::shared_ptr<const Graph> first;  ///< on shapes, the body of the first turn if that differs
    Index count;
    std::size_t states;
    std::size_t sequences;
    static constexpr Facts facts{"loop", Mixes::everything, Fails::maybe, Writes::adding};
};
bool operator==(const Loop& a, const Loop& b);

// Only a frozen plan has the next three.

/// x, [dense bias] -> dense y: a Dense layer's product if the window has rank 0, and else a convolution. Unless x is
/// rounded to int8 on one axis or as images, the window stays inside it, and if x is rounded on more axes has one tap.
/// y is channels-last, or on one axis at stride 1, `planar`.
struct WeightProduct {
    enum Input : std::uint8_t { x, bias };
    WeightUse use;
    Geometry window{};
    bool relu = false;
    bool planar = false;  ///< x and y are contiguous along the window's axis
    FLUXNN_OP(WeightProduct, "weight_product", Mixes::computed)
    AxisSet mixed_axes(const OpCall& call) const;
    double flops(const OpCall& call) const;
};

/// Dense int64 index (n, 1) -> row-major y, which has those rows of a narrow weight.
struct WeightRows {
    const Weight* weight;
    FLUXNN_OP(WeightRows, "weight_rows", Mixes::everything, Fails::maybe)
};

/// Dense x -> y, whose elements are evenly spaced. It is a copy so short that a formula would take longer to start.
struct ShortCopy {
    FLUXNN_OP(ShortCopy, "short_copy", Mixes::nothing)
};

#undef FLUXNN_OP

}  // namespace op

using ConvPass = op::Convolve::Pass;

using Op = std::variant<op::Fill, op::Copy, op::Random, op::Shuffle, op::IndexMap, op::Unary, op::Binary, op::Compare,
                        op::Select, op::Evaluate, op::Reduce, op::Cumsum, op::ArgExtreme, op::Argsort, op::Gather,
                        op::ScatterAdd, op::Scatter, op::SumRows, op::Softmax, op::CrossEntropy, op::Matmul,
                        op::Convolve, op::Pool, op::PoolGradient, op::BatchNorm, op::BatchNormGradient, op::Recur,
                        op::RecurGradient, op::Attend, op::AttendGradient, op::Require, op::CheckFinite, op::Update,
                        op::Concatenate, op::PadConstant, op::Reverse, op::Overwrite, op::Reshape, op::Broadcast,
                        op::Permute, op::Slice, op::SliceGradient, op::Loop, op::Bitwise, op::Cumprod, op::SearchSorted,
                        op::Fourier, op::HostCall, op::WeightProduct, op::WeightRows, op::ShortCopy>;

/// What the op's struct declares.
const op::Facts& facts_of(const Op& any);

}  // namespace fluxnn::detail
