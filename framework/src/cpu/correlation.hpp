// A convolution pass as "each position sums some taps of a source image", cut into bands that fit in cache.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/geometry.hpp>

#include <span>
#include <vector>

#include "cpu/simd/simd.hpp"

namespace fluxnn::detail::cpu {

struct Tap {
    Index offset;  ///< in source cells, from the position's origin; never negative
    Index index;   ///< in the kernel
};

/// Position p reads the source at origin + p * step + each tap's offset, where cells outside it are zero, and belongs
/// to cell first_target + p * target_step of the target.
struct AxisCorrelation {
    Index source;
    Index target;
    Index positions;
    Index origin;
    Index step;
    Index first_target;
    Index target_step;
    std::vector<Tap> taps;

    /// The source cells that this many consecutive positions read.
    Index extent(Index count) const;
};

using Correlation = std::array<AxisCorrelation, max_spatial_rank>;

Correlation forward_correlation(const Geometry& geometry);

/// The input gradient has one correlation for each remainder of an input cell modulo the stride. Each has only the taps
/// that land on such cells, so no zeros are multiplied.
std::vector<Correlation> backward_correlations(const Geometry& geometry);

/// Whether the padded rows of one window fit in a reasonable buffer, as they do for all but absurd geometry.
bool can_be_banded(const Geometry& geometry, Index input_channels, Index output_channels);

/// Some positions of a correlation, with their source ready to be read without bounds checks.
struct Band {
    const float* source;
    std::span<const Index> source_rows;  ///< from `source` to each position's origin
    Index target;                        ///< the offset of the first position's cell in the target
    const Index* target_rows;            ///< from there to each position's cell
    IndexRange next_source;              ///< about the floats that the following band touches
    IndexRange next_target;

    std::array<simd::Upcoming, 2> upcoming(const float* sources, const float* targets) const {
        return {{{sources, next_source.begin, next_source.end - next_source.begin},
                 {targets, next_target.begin, next_target.end - next_target.begin}}};
    }
};

/// Divides a batch of channels-last images among threads: several small ones, or some rows of a large one, at a time.
class Bands {
public:
    /// `cost` is the work for each position.
    Bands(const Correlation& correlation, Index samples, Index source_channels, Index target_channels, Index cost);

    /// As `parts_for`.
    int parts(Index own_floats = 0) const;
    /// Every combination of the axes' taps in row-major order, with offsets in floats and row-major kernel indices.
    std::vector<Tap> taps(const Geometry& geometry) const;
    /// Calls `body(part, band)` for every band. Parts run in parallel.
    void for_each(const float* source, int parts, FunctionRef<void(int, const Band&)> body) const;

private:
    void choose_size(Index cost);
    void list_rows();
    void stage(float* buffer, const float* sample, Index first_row, Index rows) const;

    const Correlation& axes_;
    Index samples_;
    Index source_channels_;
    Index target_channels_;
    int workers_ = 1;
    Index samples_per_band_ = 1;
    Index rows_per_band_ = 1;
    bool padded_ = false;  ///< some tap falls outside the source, so bands are copied into a buffer with zeros around
    std::array<Index, max_spatial_rank> extents_{};  ///< of what a band reads from: the buffer or the source
    std::vector<Index> source_rows_;
    std::vector<Index> target_rows_;
};

}  // namespace fluxnn::detail::cpu
