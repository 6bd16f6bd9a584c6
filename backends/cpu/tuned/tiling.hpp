// How Winograd's convolution covers a batch with tiles, and divides them among threads.
#pragma once

#include <fluxnn/internal/kernel.hpp>
#include <fluxnn/internal/parallel.hpp>

#include <vector>

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

inline constexpr Index max_block = 96;

inline Index planes_of(const Geometry& geometry, Index outputs) {
    return (outputs + 2) * (geometry.rank == 1 ? 1 : outputs + 2);
}

/// A tile's outputs on an axis lie one dilation apart, so each run of `outputs` dilations has a dilation of tiles.
inline Index tiles_along(Index length, Index dilation, Index outputs) {
    return length / (outputs * dilation) * dilation + std::min(dilation, length % (outputs * dilation));
}

/// Where the tiles lie in one image of a batch. A sequence is an image of one column.
class TiledImage {
public:
    TiledImage(const Shape& shape, const Shape& target, const Geometry& geometry, std::array<Index, 2> padding,
               int outputs)
        : channels_(shape[1]), rank_(geometry.rank), outputs_(outputs), dilation_(geometry.axes[0].dilation) {
        const auto length = [](const Shape& of, int axis) { return 2 + axis < of.size() ? of[2 + axis] : 1; };
        sample_values_ = channels_ * length(shape, 0) * length(shape, 1);
        for (int i = 0; i < 2; ++i) {
            const Index dilation = geometry.axes[i].dilation;
            const Index values = i == 0 ? length(shape, 1) * channels_ : channels_;
            pixel_steps_[i] = dilation * values;
            lines_[i].resize(tiles_along(length(target, i), dilation, outputs));
            for (Index tile = 0; tile < std::ssize(lines_[i]); ++tile) {
                const Index first = outputs * tile - (outputs - 1) * (tile % dilation) - padding[i];
                lines_[i][tile].offset = first * values;
                for (int k = 0; k < outputs + 2; ++k) {
                    const bool inside = first + k * dilation >= 0 && first + k * dilation < length(shape, i);
                    lines_[i][tile].inside |= inside ? 1U << k : 0;
                }
            }
        }
    }

    Index rows() const { return std::ssize(lines_[0]); }
    Index columns() const { return std::ssize(lines_[1]); }
    Index tile_step() const { return round_up(channels_, simd::lanes()); }

    simd::Tile tile(Index sample, Index row, Index column) const {
        return {sample * sample_values_ + lines_[0][row].offset + lines_[1][column].offset, lines_[0][row].inside,
                lines_[1][column].inside};
    }

    /// The first value of the batch that no tile before this one covers. With `at_least`, the first from which on none
    /// does.
    Index boundary(Index tile, bool at_least) const {
        const Index in_a_sample = rows() * columns();
        const Index in_a_run = dilation_ * columns();  // these tiles cover whole rows
        const Index runs = at_least ? ceil_div(tile % in_a_sample, in_a_run) : tile % in_a_sample / in_a_run;
        return tile / in_a_sample * sample_values_ + std::min(runs * outputs_ * pixel_steps_[0], sample_values_);
    }

    simd::TileBatch batch_of(std::span<const simd::Tile> tiles, Index plane_step) const {
        return {tiles, rank_, outputs_, channels_, pixel_steps_[0], pixel_steps_[1], tile_step(), plane_step};
    }

private:
    struct Line {
        Index offset;
        unsigned inside;
    };

    Index channels_;
    int rank_;
    int outputs_;
    Index dilation_;  ///< of the rows
    Index sample_values_;
    std::array<Index, 2> pixel_steps_{};
    std::array<std::vector<Line>, 2> lines_;  ///< what each row and each column adds to a tile
};

/// Some tiles that are transformed and multiplied together.
struct TileBlock {
    int worker;
    int part;
    simd::TileBatch source;
    simd::TileBatch target;
    IndexRange completes;  ///< values of the target, given its part's earlier blocks
};

/// The tiles that cover a batch of target images, and the source pixels that each reads.
class Tiling {
public:
    Tiling(const Shape& target, const Shape& source, const Geometry& geometry, std::array<Index, 2> padding,
           int outputs, bool of_filter)
        : target_(target, target, geometry, {0, 0}, outputs),
          source_(source, target, geometry, padding, outputs),
          outputs_(outputs),
          planes_(planes_of(geometry, outputs)),
          count_(target[0] * rows_ * columns_),
          workers_(workers_for(ceil_div(count_, 12), 3 * outputs * outputs * source[1] * target[1])) {
        // Both sets of planes stay in L2, in a multiple of every register tile's height.
        constexpr Index values_in_cache = 320'000 / sizeof(Real);
        block_ = std::clamp<Index>(values_in_cache / planes_ / (source[1] + target[1]) / 24 * 24, 48, max_block);
        if (outputs == 4) {
            block_ = of_filter ? 48 : 24;
        }
    }

    int outputs() const { return outputs_; }
    Index planes() const { return planes_; }
    int workers() const { return workers_; }
    int parts(Index own_values = 0) const { return parts_for(count_ / block_ / 2, workers_, own_values); }
    Index most_blocks_in_a_part(int parts) const { return count_ / block_ / parts + 2; }
    Index block() const { return block_; }
    Index source_step() const { return source_.tile_step(); }
    Index target_step() const { return target_.tile_step(); }
    /// For each worker's planes of a block.
    Scratch<Real> room(Kernel& kernel, Index tile_step) const {
        return {kernel, planes_ * plane_step(tile_step), workers_};
    }

    /// Calls `body` on each TileBlock, in parallel.
    template <class Body>
    void for_each(int parts, const Body& body) const {
        const Index unit = parts > workers_ ? block_ : 1;
        run_parts(workers_, parts, [&](int worker, int part) {
            std::array<simd::Tile, max_block> sources;
            std::array<simd::Tile, max_block> targets;
            const IndexRange units = share_of(ceil_div(count_, unit), part, parts);
            const IndexRange share{units.begin * unit, std::min(units.end * unit, count_)};
            Index sample = share.begin / (rows_ * columns_);
            Index row = share.begin / columns_ % rows_;
            Index column = share.begin % columns_;
            Index complete = target_.boundary(share.begin, true);
            for (Index first = share.begin; first < share.end; first += block_) {
                const Index count = std::min(block_, share.end - first);
                for (Index i = 0; i < count; ++i) {
                    sources[i] = source_.tile(sample, row, column);
                    targets[i] = target_.tile(sample, row, column);
                    column = column + 1 < columns_ ? column + 1 : 0;
                    row = column > 0 ? row : row + 1 < rows_ ? row + 1 : 0;
                    sample += column == 0 && row == 0 ? 1 : 0;
                }
                const IndexRange completes{complete, std::max(complete, target_.boundary(first + count, false))};
                complete = completes.end;
                body(TileBlock{
                    worker, part, source_.batch_of(std::span(sources).first(count), plane_step(source_step())),
                    target_.batch_of(std::span(targets).first(count), plane_step(target_step())), completes});
            }
        });
    }

private:
    /// The odd cache line keeps the planes out of each other's cache sets.
    Index plane_step(Index tile_step) const { return (round_up(block_ * tile_step, 16) / 16 | 1) * 16; }

    TiledImage target_;
    TiledImage source_;
    int outputs_;
    Index planes_;
    Index rows_ = target_.rows();
    Index columns_ = target_.columns();
    Index count_;
    int workers_;
    Index block_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
