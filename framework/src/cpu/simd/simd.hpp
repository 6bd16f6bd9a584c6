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
};

void multiply(const Product& product);

/// to[j * to_step + i] = from[i * from_step + j], for `rows` values of i and `columns` of j.
void transpose(float* to, Index to_step, const float* from, Index from_step, Index rows, Index columns);

void activate(float* to, const float* from, Index count, FusedActivation activation);
void exponential(float* to, const float* from, Index count);

/// Writes dy times the activation's slope at y into dz (unless that is null, for the identity), and adds value i of it
/// to sums[i % period] (unless that is null). The period is a multiple of `lanes()`.
void activation_backward(float* dz, const float* dy, const float* y, Index count, FusedActivation activation,
                         float* sums, Index period);

/// Pooling over channels-last images.
struct Pooling {
    std::array<std::span<const Cells>, max_spatial_rank> windows;  ///< for each output along each axis
    Geometry geometry;
    PoolKind kind;
    Index channels;
    bool partitions;  ///< every input cell is in exactly one window
    Index* taps;      ///< room for the largest window
};

/// Both take one sample, and the outputs in `rows` of its first spatial axis.
void pool_forward(const Pooling& pooling, IndexRange rows, float* y, const float* x);
/// Unless the windows partition the input, adds to `dx`.
void pool_backward(const Pooling& pooling, IndexRange rows, float* dx, const float* dy, const float* x);

void adam(const UpdateArrays<float>& arrays, IndexRange range);

}  // namespace fluxnn::detail::simd
