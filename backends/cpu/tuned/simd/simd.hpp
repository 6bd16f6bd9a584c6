// The inner loops. Highway compiles each for several instruction sets. The names here are references, which
// `FLUXNN_DISPATCH` binds to functions that pick one at run time.
// They may read up to a vector past the end of an array, which the allocator's slack allows.
#pragma once

#include <fluxnn/internal/formula.hpp>
#include <fluxnn/internal/strides.hpp>
#include <fluxnn/internal/update_op.hpp>
#include <fluxnn/precision.hpp>

#include <span>

#include "cpu/tuned/real.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

/// Values in a vector.
extern Index (&lanes)();
inline constexpr Index max_lanes = 64 / sizeof(Real);
/// Tells apart the instruction sets.
extern Index (&target)();
/// The size of a vector if the instruction set is one that code is generated for, and otherwise 0.
extern Index (&generated_vector_bytes)();
/// The columns of the widest register tile.
extern Index (&panel_width)();
inline constexpr Index max_panel_width = 4 * max_lanes;

/// Values that will be needed soon. They may run past an array's end, and are never read.
struct Upcoming {
    const Real* array = nullptr;
    Index first = 0;
    Index count = 0;
};

/// How many products of one shape there are, and how far apart their operands lie.
struct Repeats {
    Index count = 1;
    Index a = 0;
    Index b = 0;
    Index c = 0;
};

/// What a register tile multiplies. In all but floats, each 32 bits of a factor hold neighbours in depth. x86 without
/// VNNI multiplies bytes as int16, or much faster as `small_bytes`, whose fours are so small that 16 bits hold their
/// sums.
enum class Arithmetic : std::uint8_t { floats, bfloat16, emulated_bfloat16, int8, int16, small_bytes };

/// A quantised row's values are (its integers - zero) * scale.
struct RowScale {
    Real scale;
    Real zero;
};

/// c[c_rows[m] + n] = sum over k of a[a_rows[m] + a_depths[k]] * b(k, n).
/// Because rows and depths are tables, this one loop is a matrix product and all three passes of a convolution.
struct Product {
    const Real* a;
    std::span<const Index> a_rows;
    std::span<const Index> a_depths;
    /// b(k, n) is b[n / panel_width() * b_panel_step + k * b_step + n % panel_width()].
    const Real* b;
    Index b_step;
    Index b_panel_step;
    Real* c;
    const Index* c_rows;
    Index columns;
    const Real* bias = nullptr;
    bool relu = false;
    bool accumulate = false;  ///< add to c, and leave out the bias
    /// Fetched into cache a little with each tile, so that memory works while the arithmetic does.
    std::array<Upcoming, 2> upcoming{};
    Repeats repeats{};
    Arithmetic arithmetic = Arithmetic::floats;
    /// Unless it is exact, b lies as a Weight packs it. Where the arithmetic is wider, it is widened as it is read.
    Precision b_precision = Precision::exact;
    bool b_is_far = false;                ///< it is too large to stay in cache, and so is fetched ahead
    const Real* column_scales = nullptr;  ///< these two are for a b of int8
    const Real* column_sums = nullptr;
    const RowScale* row_scales = nullptr;  ///< for arithmetic on integers
};

extern void (&multiply)(const Product& product);
/// The same with less to set up, for a single row of floats, a depth of some hundreds, and no repeats.
/// Like the two that quantise, it leaves flushing denormal numbers to its caller.
extern void (&multiply_row)(const Product& product);

/// The fastest arithmetic for a product of bytes. Where that is floats, it gives the same sums.
extern Arithmetic (&arithmetic_for_bytes)();
/// 256 even steps that cover a row and 0, or whole numbers if it is `of_bytes`. A row that is not finite gets the scale
/// NaN. For `small_bytes`, it has no negative values, and its length is a multiple of 8.
extern RowScale (&scale_for)(Arithmetic arithmetic, bool of_bytes, const Real* from, Index count);
/// Rounds a row to those steps, in the form that the arithmetic takes. For int16, depths 0 and 2 of each four go to
/// `to`, and 1 and 3 as many words on as `half`. It writes whole vectors, with the step for 0 past the end.
extern void (&quantise)(Arithmetic arithmetic, RowScale row, Real* to, Index half, const Real* from, Index count);

/// Whether the processor has an instruction that multiplies pairs, and if it `must_be_faster`, one that beats float32.
extern bool (&multiplies_pairs)(bool must_be_faster);
/// These two round floats to bfloat16, and pair the elements of two rows, of which `odd` may be null for zeros; or each
/// two neighbours, with a zero after an odd `count`.
extern void (&pair_rows)(Real* to, const Real* even, const Real* odd, Index count);
extern void (&pair_neighbours)(Real* to, const Real* from, Index count);

/// c[n] = the dot product of `a` with row n of `b`. It reads nothing past their ends.
extern void (&dot_rows)(Real* c, const Real* a, const Real* b, Index b_step, Index depth, Index count);

/// Pixel i of `to` gets the bias (unless null) and the pixels of `from` at terms[ends[i - 1]] to terms[ends[i] - 1].
extern void (&sum_terms)(Real* to, const Real* from, const Index* terms, std::span<const Index> ends, Index channels,
                         const Real* bias);

/// to[row * step + p] = bias[row] + the sum over k of weights[row, k] * from[offsets[k] + p]
struct Shifts {
    std::span<const Index> offsets;
    const Real* weights;
    const Real* bias;  ///< or null
    bool relu;
    Index rows;
    Index step;
};

extern void (&sum_shifts)(const Shifts& shifts, Real* to, const Real* from, Index count);

struct Tap {
    Index offset;  ///< in source pixels, from the position's origin; never negative
    Index index;   ///< in the kernel
};

/// Neighbouring positions on the innermost axis, for which the same taps of that axis lie inside the source.
struct Stretch {
    IndexRange positions;
    IndexRange taps;
};

/// Some positions along the innermost axis of a depthwise convolution, which has a channel in each lane. Offsets count
/// values, and a tap's index is that of its first weight.
struct DepthwiseLine {
    const Real* source;
    Index source_step;
    Index target_step;
    Index channels;
    IndexRange positions;
    std::span<const Tap> outer_taps;  ///< those of the other axes that lie inside the source, from its start
    std::span<const Tap> taps;
};

/// `target` is the pixel of position 0, and `bias` may be null.
extern void (&correlate_line)(const DepthwiseLine& line, std::span<const Stretch> stretches, Real* target,
                              const Real* weights, const Real* bias, bool relu);

/// Adds to the weights' gradient. `reaches` has, for each tap, the positions from which it lies inside the source.
extern void (&add_line_to_filter)(const DepthwiseLine& line, std::span<const IndexRange> reaches, const Real* gradient,
                                  Real* sums);

/// A square of pixels in a channels-last image.
struct Tile {
    Index offset;   ///< of its first pixel, which may lie outside the image
    unsigned rows;  ///< these two have a bit set for each that lies inside it
    unsigned columns;

    bool has(int row, int column) const { return (rows >> row & columns >> column & 1) != 0; }
};

/// Tiles of an image, and how their transformed values lie: by plane, tile and channel.
struct TileBatch {
    std::span<const Tile> tiles;
    int rank;     ///< 1 or 2. On one axis, a tile has only its first column
    int outputs;  ///< of a tile, along each axis: 2, or on two axes 4. It reads two more inputs
    Index channels;
    Index row_step;  ///< in the image, between the pixels of a tile
    Index column_step;
    Index tile_step;
    Index plane_step;
};

/// With 4 outputs, filters are transformed this many times too large, so that small whole numbers stay exact.
inline constexpr Real winograd_gain = 9;

extern void (&winograd_input)(TileBatch batch, Real* planes, const Real* image);
/// With 4 outputs, it sets bit i of what it returns if tile i has a value that is not finite.
extern std::uint64_t (&winograd_output)(TileBatch batch, Real* image, const Real* planes, const Real* bias, bool relu);
/// The adjoint of `winograd_output`.
extern void (&winograd_gradient)(TileBatch batch, Real* planes, const Real* image);

/// to[j * to_step + i] = from[i * from_step + j], for `rows` values of i and `columns` of j.
extern void (&transpose)(Real* to, Index to_step, const Real* from, Index from_step, Index rows, Index columns);

/// Fourier transforms of `lanes()` frames of n samples, one frame in each lane of a row.
struct FrameBlock {
    Index n;            ///< even
    const Real* roots;  ///< the cosine and sine of 2 pi k / n for each k. For the forward pass, the sines are negated
    const Real* window;
    Real* rows;   ///< n + 2 rows, with the input: samples, or each bin's real part and then each one's imaginary part
    Real* spare;  ///< as many
};
/// From samples to bins, or its adjoint. Returns the rows that hold the result.
extern Real* (&transform_frames)(FrameBlock block, bool adjoint);

extern void (&apply_relu)(Real* values, Index count);

/// The most values that the machine of a fused formula holds in its accumulator.
inline constexpr Index accumulator_length = 128;

enum class Opcode : std::uint8_t {
    load,
    store,
    square,
    choose,       ///< accumulator ? a : b
    keep_if,      ///< a ? accumulator : b
    keep_unless,  ///< a ? b : accumulator
    // Each of the rest starts a run, with one code for each op. A swapped one has the accumulator on the right.
    unary,
    binary = unary + static_cast<int>(UnaryOp::count),
    swapped_binary = binary + static_cast<int>(BinaryOp::count),
    compare = swapped_binary + static_cast<int>(BinaryOp::count),
    swapped_compare = compare + static_cast<int>(CompareOp::count),
};

struct Instruction {
    Opcode code;
    std::uint8_t a;  ///< slots
    std::uint8_t b;
};

/// The block that starts at element i of a span lies at values + (i & mask).
struct Slot {
    Real* values;
    Index mask;
};

/// Runs the code on each block of `count` elements. It touches nothing past them.
void run_code(std::span<const Instruction> code, const Slot* slots, Index count);

/// One term of a formula on int64, with the values of those that it reads.
struct IntegerTerm {
    Formula::Term term;
    const Index* a;
    const Index* b;
    const Index* c;
    bool b_is_one_number;
};

/// Only float32 has it. `to` may be one of the operands.
extern void (&compute_integers)(const IntegerTerm& term, Index* to, Index count);

/// Copies `count` strided elements, from `first` on, as floats. It may write up to a vector more.
void gather(Real* to, const void* from, DType dtype, const Strides& strides, Index first, Index count);
/// The reverse, for floats or bool.
void scatter(void* to, DType dtype, const Strides& strides, Index first, Index count, const Real* from);

/// Dense values as (slabs, rows, width), of which the rows are reduced.
struct Fold {
    const Real* values;
    Index slabs;
    Index rows;
    Index width;
    bool adds;  ///< to what earlier rows have left
};

/// For a sum, a maximum or a minimum.
extern void (&fold)(const Fold& fold, Formula::ReductionKind reduction_kind, Real* to);
/// Leaves three arrays, `step` apart: the mean of the first rows, and the sums of the deviations from that and of their
/// squares.
extern void (&fold_moments)(const Fold& fold, Real* centres, Index step);

/// Whether none is NaN or larger in size than `limit`.
extern bool (&all_within)(const Real* values, Index count, Real limit);

/// Writes these elements of a draw of floats. The range starts at an even one.
extern void (&draw)(const RandomDraw& draw, Real* to, IndexRange range);

/// How many lines `normalise_lines` takes at once.
inline constexpr Index line_block = 16;

/// Lines of logits, side by side: value i of line j is values[i * line_block + j].
struct Lines {
    Real* values;
    Index length;
    std::array<Real, line_block> largest{};  ///< these two are each line's Normaliser
    std::array<Real, line_block> excess{};
    std::array<Real, line_block> log_total{};
};

/// Turns logits into probabilities. As in the general path, a line of nothing but -inf gets zeros.
extern void (&normalise_lines)(Lines& lines);
/// The same for one contiguous line.
extern Normaliser<Real> (&normalise_row)(Real* to, const Real* logits, Index length);
/// Attention's softmax of row * scale + bias, in place, without the care for a logarithm. It writes whole vectors.
extern void (&weigh_keys)(Real* row, Real scale, const Real* bias, Index length);

/// One sample's step of a recurrent cell. Gates lie one after another, `width` floats each.
struct CellStep {
    CellKind cell;
    Index width;
    const Real* inputs;     ///< the input's share of the gates
    const Real* recurrent;  ///< the state's share
    Real* hidden;           ///< this and the memory are replaced
    Real* memory;
    Real* output;
    Real* saved;  ///< what the derivatives need, or null
};

extern void (&step_cell)(const CellStep& step);

struct CellGradient {
    CellKind cell;
    Index width;
    const Real* saved;
    const Real* previous;  ///< the hidden state before the step
    const Real* d_output;
    Real* d_hidden;  ///< left with the part that does not pass through the weight
    Real* d_memory;
    Real* d_inputs;
    Real* d_recurrent;  ///< for a GRU
};

extern void (&step_cell_back)(const CellGradient& step);

/// Turns the gradient of a row of probabilities into that of their logits, times `scale`.
extern void (&softmax_row_back)(Real* gradient, const Real* probabilities, Index length, Real scale);

/// Pooling over channels-last images.
struct Pooling {
    std::array<std::span<const AxisPixels>, max_spatial_rank> windows;  ///< for each output along each axis
    Geometry geometry;
    PoolKind kind;
    Index channels;
    bool partitions;  ///< every input pixel is in exactly one window
    bool whole;       ///< every window has all its taps, and they are evenly spaced
    Index* taps;      ///< room for the largest window
};

/// One sample's part in pooling or its gradient.
struct PoolArrays {
    Real* to;
    const Real* from;
    const Real* x = nullptr;         ///< for a maximum's gradient, unless there are argmax
    std::uint8_t* argmax = nullptr;  ///< by window and channel
    const Real* pooled = nullptr;    ///< if given, windows at which it is not positive pass no gradient
    Index argmax_step = 0;           ///< between windows
};

/// Both take the outputs in `rows` of the first spatial axis.
extern void (&pool_forward)(const Pooling& pooling, IndexRange rows, const PoolArrays& arrays);
/// Unless the windows partition the input, adds to what is there.
extern void (&pool_backward)(const Pooling& pooling, IndexRange rows, const PoolArrays& arrays);

/// Where a run of elements starts in each array of an UpdateItem. Those that the item lacks are null.
struct UpdateRun {
    Real* parameter;
    const Real* gradient;
    Real* change;
    std::array<Real*, max_moments> moments;
};

extern void (&update)(UpdateRule rule, const UpdateNumbers& numbers, const UpdateRun& run, Index count);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
