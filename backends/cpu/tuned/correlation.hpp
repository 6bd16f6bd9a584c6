// A convolution pass as "each position sums some taps of a source image", cut into bands that fit in cache.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/internal/kernel.hpp>

#include <optional>
#include <span>
#include <vector>

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

using simd::Tap;

/// Position p reads the source at origin + p * step + each tap's offset, where pixels outside it are zero, and belongs
/// to pixel first_target + p * target_step of the target.
struct AxisCorrelation {
    Index source;
    Index target;
    Index positions;
    Index origin;
    Index step;
    Index first_target;
    Index target_step;
    std::vector<Tap> taps;

    /// The source pixels that this many consecutive positions read.
    Index extent(Index count) const;
};

using Correlation = std::array<AxisCorrelation, max_spatial_rank>;

Correlation forward_correlation(const Geometry& geometry);

/// The forward pass has one. The `transposed` pass has one for each remainder of an input pixel modulo the stride, with
/// only the taps that land on such pixels, so no zeros are multiplied.
std::vector<Correlation> correlations_of(const Geometry& geometry, bool transposed);

/// Whether the padded rows of one window fit in a reasonable buffer, as they do for all but absurd geometry.
bool can_be_banded(const Geometry& geometry, Index input_channels, Index output_channels);

/// Some positions of a correlation, with their source ready to be read without bounds checks.
struct Band {
    const Real* source;
    std::span<const Index> source_rows;  ///< from `source` to each position's origin
    Index target;                        ///< the offset of the first position's pixel in the target
    const Index* target_rows;            ///< from there to each position's pixel
    IndexRange next_source;              ///< about the values that the following band touches
    IndexRange next_target;

    std::array<simd::Upcoming, 2> upcoming(const Real* sources, const Real* targets) const {
        return {{{sources, next_source.begin, next_source.end - next_source.begin},
                 {targets, next_target.begin, next_target.end - next_target.begin}}};
    }
};

/// Divides a batch of channels-last images among threads: several small ones, or some rows of a large one, at a time.
class Bands {
public:
    /// `cost` is the work for each position.
    Bands(Kernel& kernel, Correlation correlation, Index samples, Index source_channels, Index target_channels,
          Index cost);

    /// As `parts_for`.
    int parts(Index own_values = 0) const;
    int workers() const { return workers_; }
    Index most_positions() const { return std::ssize(source_rows_); }
    /// The most bands that one of this many parts has.
    Index most_in_a_part(int parts) const { return ceil_div(samples_ * bands_in_a_sample(), parts); }
    /// Every combination of the axes' taps in row-major order, with offsets in values and row-major kernel indices.
    std::vector<Tap> taps(const Geometry& geometry) const;
    /// Calls `body(worker, part, band)` for every band. Parts run in parallel.
    void for_each(const Real* source, int parts, FunctionRef<void(int, int, const Band&)> body) const;
    /// The same for a body that has no use for parts. A small image takes hardly longer than getting to it would.
    template <class Body>
    void for_each(const Real* source, const Body& body) const {
        if (whole_) {
            body(0, Band{source + whole_->source, source_rows_, whole_->target, target_rows_.data(), {}, {}});
        } else {
            for_each(source, parts(), [&](int worker, int /*part*/, const Band& band) { body(worker, band); });
        }
    }

private:
    /// The offsets of a band's first position.
    struct Start {
        Index source;
        Index target;
    };

    Start start_of(Index sample, Index row) const;
    Index bands_in_a_sample() const { return ceil_div(axes_[0].positions, rows_per_band_); }
    Index staged_values() const { return padded_ ? extents_[0] * extents_[1] * extents_[2] * source_channels_ : 0; }
    Band band_at(Index item, Index samples, bool has_next, const Real* source, Real* buffer) const;
    void choose_size(Index cost);
    void list_rows();
    void stage(Real* buffer, const Real* sample, Index first_row, Index rows) const;

    Correlation axes_;
    Index samples_;
    Index source_channels_;
    Index target_channels_;
    int workers_ = 1;
    Index samples_per_band_ = 1;
    Index rows_per_band_ = 1;
    bool padded_ = false;  ///< some tap falls outside the source, so bands are copied into a buffer with zeros around
    std::array<Index, max_spatial_rank> extents_{};  ///< of what a band reads from: the buffer or the source
    std::optional<Start> whole_;                     ///< if there is one band, which needs no padding
    std::vector<Index> source_rows_;
    std::vector<Index> target_rows_;
    Scratch<Real> buffers_;  ///< for each worker
    Scratch<bool> cleared_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
