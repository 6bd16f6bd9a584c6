// The float32 inner loops. Highway compiles each for several instruction sets and picks one at run time.
// They may read up to a vector past the end of an array, which the allocator's slack allows.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

#include <span>

#include "kernels/update_rules.hpp"

namespace fluxnn::detail::simd {

/// Floats in a vector.
Index lanes();
/// The columns of the widest register tile.
Index panel_width();
inline constexpr Index max_panel_width = 64;

/// Floats that will be needed soon. They may run past an array's end, and are never read.
struct Upcoming {
    const float* array = nullptr;
    Index first = 0;
    Index count = 0;
};

/// c[c_rows[m] + n] = sum over k of a[a_rows[m] + a_depths[k]] * b(k, n).
/// Because rows and depths are tables, this one loop is a matrix product and all three passes of a convolution.
struct Product {
    const float* a;
    std::span<const Index> a_rows;
    std::span<const Index> a_depths;
    /// b(k, n) is b[n / panel_width() * b_panel_step + k * b_step + n % panel_width()].
    const float* b;
    Index b_step;
    Index b_panel_step;
    float* c;
    const Index* c_rows;
    Index columns;
    const float* bias = nullptr;
    FusedActivation activation = FusedActivation::identity;
    bool accumulate = false;  ///< start from c, not from the bias
    bool lanewise = false;    ///< column n reads a[... + n], as in a depthwise convolution
    /// Fetched into cache a little with each tile, so that memory works while the arithmetic does.
    std::array<Upcoming, 2> upcoming{};
};

void multiply(const Product& product);

/// How many products there are, and how far apart their operands lie.
struct Repeats {
    Index count;
    Index a;
    Index b;
    Index c;
};

/// Several products of one shape, without an activation.
void multiply_each(const Product& first, const Repeats& repeats);

/// c[n] = the dot product of `a` with row n of `b`. It reads nothing past their ends.
void dot_rows(float* c, const float* a, const float* b, Index b_step, Index depth, Index count);

/// Cell i of `to` gets the bias (unless null) and the cells of `from` at terms[ends[i - 1]] to terms[ends[i] - 1].
void sum_terms(float* to, const float* from, const Index* terms, std::span<const Index> ends, Index channels,
               const float* bias);

/// A square of cells in a channels-last image.
struct Tile {
    Index offset;   ///< of its first cell, which may lie outside the image
    unsigned real;  ///< bit 4 * row + column is set for each cell inside it
};

/// Tiles of an image, and how their 4 or 16 transformed values lie: by plane, tile and channel.
struct TileBatch {
    std::span<const Tile> tiles;
    int rank;  ///< 1 or 2. On one axis, a tile has only its first column
    Index channels;
    Index row_step;  ///< in the image, between the cells of a tile
    Index column_step;
    Index tile_step;
    Index plane_step;
};

void winograd_input(const TileBatch& batch, float* planes, const float* image);
void winograd_output(const TileBatch& batch, float* image, const float* planes, const float* bias, bool relu);
/// The adjoint of `winograd_output`.
void winograd_gradient(const TileBatch& batch, float* planes, const float* image);

/// to[j * to_step + i] = from[i * from_step + j], for `rows` values of i and `columns` of j.
void transpose(float* to, Index to_step, const float* from, Index from_step, Index rows, Index columns);

void activate(float* to, const float* from, Index count, FusedActivation activation);
void exponential(float* to, const float* from, Index count);

/// How many lines `normalise_lines` takes at once.
inline constexpr Index line_block = 16;

/// Lines of logits, side by side: value i of line j is values[i * line_block + j].
struct Lines {
    float* values;
    Index length;
    std::array<float, line_block> shift{};  ///< the largest logit
    std::array<float, line_block> total{};  ///< the sum of exp(logit - shift)
};

/// Turns logits into probabilities. As in the general path, a line of nothing but -inf gets zeros.
void normalise_lines(Lines& lines);

/// Writes dy times the activation's slope at y into dz (unless that is null, for the identity), and adds value i of it
/// to sums[i % period] (unless that is null). The period is a multiple of `lanes()`.
void activation_backward(float* dz, const float* dy, const float* y, Index count, FusedActivation activation,
                         float* sums, Index period);

/// (x - centre) * scale + shift, and perhaps relu. The tables repeat the channels' numbers up to `period`, a multiple
/// of `lanes()`.
struct ChannelMap {
    const float* centre;
    const float* scale;
    const float* shift;
    Index period;
    bool relu;
};

void map_channels(const ChannelMap& map, float* y, const float* x, Index count);
/// Adds a value to one period of sums, and the value times (x - centre) to the next. It is the gradient before the
/// relu or, without a `dy`, x - centre.
void sum_channels(const ChannelMap& map, float* sums, const float* dy, const float* x, Index count);
/// dx = (the gradient before the relu - p - (x - centre) q) * scale, where `pull` holds a period of p and one of q.
void batch_norm_gradient(const ChannelMap& map, const float* pull, float* dx, const float* dy, const float* x,
                         Index count);

/// Pooling over channels-last images.
struct Pooling {
    std::array<std::span<const Cells>, max_spatial_rank> windows;  ///< for each output along each axis
    Geometry geometry;
    PoolKind kind;
    Index channels;
    bool partitions;  ///< every input cell is in exactly one window
    bool whole;       ///< every window has all its taps, and they are evenly spaced
    Index* taps;      ///< room for the largest window
};

/// Both take one sample, and the outputs in `rows` of its first spatial axis.
void pool_forward(const Pooling& pooling, IndexRange rows, float* y, const float* x);
/// Unless the windows partition the input, adds to `dx`.
void pool_backward(const Pooling& pooling, IndexRange rows, float* dx, const float* dy, const float* x);

void adam(const UpdateArrays<float>& arrays, IndexRange range);

}  // namespace fluxnn::detail::simd
