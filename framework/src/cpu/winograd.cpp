#include "cpu/winograd.hpp"

#include "cpu/pack.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

constexpr Index planes = 16;
constexpr Index max_block = 96;

/// A tile's two outputs on an axis lie one dilation apart, so each run of twice that many cells has that many tiles.
Index tiles_along(Index length, Index dilation) {
    return length / (2 * dilation) * dilation + std::min(dilation, length % (2 * dilation));
}

/// Where the tiles lie in one image of a batch.
class TiledImage {
public:
    TiledImage(const Shape& shape, const Shape& target, const Geometry& geometry, std::array<Index, 2> padding)
        : channels_(shape[1]), sample_floats_(shape[1] * shape[2] * shape[3]) {
        for (int i = 0; i < 2; ++i) {
            const Index dilation = geometry.axes[i].dilation;
            const Index floats = i == 0 ? shape[3] * channels_ : channels_;
            cell_steps_[i] = dilation * floats;
            lines_[i].resize(tiles_along(target[2 + i], dilation));
            for (Index tile = 0; tile < std::ssize(lines_[i]); ++tile) {
                const Index first = 2 * tile - tile % dilation - padding[i];
                lines_[i][tile].offset = first * floats;
                for (int k = 0; k < 4; ++k) {
                    const bool inside = first + k * dilation >= 0 && first + k * dilation < shape[2 + i];
                    lines_[i][tile].real |= inside ? 1U << (i == 0 ? 4 * k : k) : 0;
                }
            }
        }
    }

    Index rows() const { return std::ssize(lines_[0]); }
    Index columns() const { return std::ssize(lines_[1]); }
    Index tile_step() const { return round_up(channels_, simd::lanes()); }

    simd::Tile tile(Index sample, Index row, Index column) const {
        return {sample * sample_floats_ + lines_[0][row].offset + lines_[1][column].offset,
                lines_[0][row].real * lines_[1][column].real};
    }

    simd::TileBatch batch_of(std::span<const simd::Tile> tiles, Index plane_step) const {
        return {tiles, channels_, cell_steps_[0], cell_steps_[1], tile_step(), plane_step};
    }

private:
    Index channels_;
    Index sample_floats_;
    std::array<Index, 2> cell_steps_{};
    std::array<std::vector<simd::Tile>, 2> lines_;  ///< what each row and each column adds to a tile
};

/// The tiles that cover a batch of target images, and the source cells that each reads.
class Tiling {
public:
    Tiling(const Shape& target, const Shape& source, const Geometry& geometry, std::array<Index, 2> padding)
        : target_(target, target, geometry, {0, 0}),
          source_(source, target, geometry, padding),
          rows_(target_.rows()),
          columns_(target_.columns()),
          count_(target[0] * rows_ * columns_),
          workers_(workers_for(ceil_div(count_, 12), 12 * source[1] * target[1])) {
        // Both sets of planes stay in the second-level cache, in a multiple of every register tile's height.
        constexpr Index floats_in_cache = 80'000;
        block_ = std::clamp<Index>(floats_in_cache / planes / (source[1] + target[1]) / 24 * 24, 48, max_block);
    }

    int workers() const { return workers_; }
    int parts(Index own_floats = 0) const { return parts_for(count_ / block_ / 2, workers_, own_floats); }
    Index block() const { return block_; }
    Index source_step() const { return source_.tile_step(); }
    Index target_step() const { return target_.tile_step(); }
    /// The odd cache line keeps the planes out of each other's cache sets.
    Index plane_step(Index tile_step) const { return (round_up(block_ * tile_step, 16) / 16 | 1) * 16; }

    /// Calls `body(worker, part, source tiles, target tiles)` for each block, in parallel.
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
            for (Index first = share.begin; first < share.end; first += block_) {
                const Index count = std::min(block_, share.end - first);
                for (Index i = 0; i < count; ++i) {
                    sources[i] = source_.tile(sample, row, column);
                    targets[i] = target_.tile(sample, row, column);
                    column = column + 1 < columns_ ? column + 1 : 0;
                    row = column > 0 ? row : row + 1 < rows_ ? row + 1 : 0;
                    sample += column == 0 && row == 0 ? 1 : 0;
                }
                body(worker, part, source_.batch_of(std::span(sources).first(count), plane_step(source_step())),
                     target_.batch_of(std::span(targets).first(count), plane_step(target_step())));
            }
        });
    }

private:
    TiledImage target_;
    TiledImage source_;
    Index rows_;
    Index columns_;
    Index count_;
    int workers_;
    Index block_;
};

/// About the cells that a block of tiles touches, or if `next`, those that the one after it adds.
simd::Upcoming cells_of(const Tensor& image, const simd::TileBatch& batch, bool next) {
    const Index count = batch.tiles.back().offset - batch.tiles.front().offset + 2 * batch.row_step;
    return {elements<float>(image), next ? batch.tiles.back().offset + batch.row_step : batch.tiles.front().offset,
            count + (next ? batch.row_step : 0)};
}

/// Multiplies three values by G, or with `adjoint` four values by its transpose.
template <bool Adjoint>
void transform_line(float* __restrict to, Index to_step, const float* __restrict from, Index from_step, Index count) {
    for (Index i = 0; i < count; ++i) {
        const float a = from[i];
        const float b = from[from_step + i];
        const float c = from[2 * from_step + i];
        if constexpr (Adjoint) {
            to[i] = a + (b + c) / 2;
            to[to_step + i] = (b - c) / 2;
            to[2 * to_step + i] = (b + c) / 2 + from[3 * from_step + i];
        } else {
            to[i] = a;
            to[to_step + i] = (a + c + b) / 2;
            to[2 * to_step + i] = (a + c - b) / 2;
            to[3 * to_step + i] = c;
        }
    }
}

/// Between 9 taps and 16 planes, on both axes, for `count` weights that lie side by side in each.
template <bool Adjoint>
void transform_weights(float* to, Index to_step, const float* from, Index from_step, Index count) {
    constexpr Index in = Adjoint ? 4 : 3;
    constexpr Index out = 7 - in;
    constexpr Index run = 64;
    std::array<float, 12 * run> half;
    for (Index first = 0; first < count; first += run) {
        const Index length = std::min(run, count - first);
        for (Index row = 0; row < in; ++row) {
            transform_line<Adjoint>(&half[row * out * run], run, from + row * in * from_step + first, from_step,
                                    length);
        }
        for (Index column = 0; column < out; ++column) {
            transform_line<Adjoint>(to + column * to_step + first, out * to_step, &half[column * run], out * run,
                                    length);
        }
    }
}

}  // namespace

bool suits_winograd(const Tensor& x, const Tensor& y, const ConvGeometry& conv) {
    const auto plain = [](const AxisGeometry& axis) { return axis.kernel == 3 && axis.stride == 1; };
    const auto& [rows, columns, unused] = conv.window.axes;
    if (conv.window.rank != 2 || conv.groups != 1 || !plain(rows) || !plain(columns)) {
        return false;
    }
    const Index tiles = tiles_along(rows.output, rows.dilation) * tiles_along(columns.output, columns.dilation);
    const bool mostly_filled = 2 * tiles < rows.output * columns.output;
    return std::min(x.shape()[1], y.shape()[1]) >= 12 && mostly_filled && y.shape()[0] * tiles >= 40;
}

void winograd_image(const Tensor& target, const Tensor& source, const Tensor& weight, const Geometry& geometry,
                    const Epilogue& epilogue, bool transposed) {
    const auto padding = [&](int axis) {
        return transposed ? 2 * geometry.axes[axis].dilation - geometry.axes[axis].before : geometry.axes[axis].before;
    };
    const Tiling tiling(target.shape(), source.shape(), geometry, {padding(0), padding(1)});
    const Index sources = source.shape()[1];
    const Index targets = target.shape()[1];

    // By plane, panel of target channels, source channel and target channel.
    const Index panel = std::min(simd::panel_width(), tiling.target_step());
    const Index panels = ceil_div(targets, panel);
    const Scratch<float> filters(panels * sources * panel + 16, planes);
    const float* weights = elements<float>(weight);
    parallel_for(panels * sources, planes * panel, [&](IndexRange range) {
        std::array<float, 9 * simd::max_panel_width> taps;
        for (Index item = range.begin; item < range.end; ++item) {
            const Index first = item / sources * panel;
            const Index from = item % sources;
            pack(taps.data(), panel,
                 {weights + 9 * (transposed ? from * targets + first : first * sources + from), 9,
                  std::min(panel, targets - first), 1, transposed ? 9 : 9 * sources});
            // The data pass reads the kernel backwards.
            transform_weights<false>(filters.part(0) + item * panel, filters.part(1) - filters.part(0),
                                     &taps[transposed ? 8 * panel : 0], transposed ? -panel : panel, panel);
        }
    });

    const Scratch<float> inputs(planes * tiling.plane_step(tiling.source_step()), tiling.workers());
    const Scratch<float> outputs(planes * tiling.plane_step(tiling.target_step()), tiling.workers());
    const std::vector<Index> input_rows = multiples(tiling.block(), tiling.source_step());
    const std::vector<Index> output_rows = multiples(tiling.block(), tiling.target_step());
    const std::vector<Index> depths = multiples(sources, 1);
    const Tensor image = with_slack(source);
    const Tensor bias = with_slack(epilogue.bias);
    tiling.for_each(
        tiling.parts(), [&](int worker, int /*part*/, const simd::TileBatch& from, const simd::TileBatch& to) {
            simd::winograd_input(from, inputs.part(worker), elements<float>(image));
            simd::multiply_each({.a = inputs.part(worker),
                                 .a_rows = std::span(input_rows).first(from.tiles.size()),
                                 .a_depths = depths,
                                 .b = filters.part(0),
                                 .b_step = panel,
                                 .b_panel_step = sources * panel,
                                 .c = outputs.part(worker),
                                 .c_rows = output_rows.data(),
                                 .columns = tiling.target_step(),
                                 .upcoming = {cells_of(image, from, true), cells_of(target, to, false)}},
                                {planes, from.plane_step, filters.part(1) - filters.part(0), to.plane_step});
            simd::winograd_output(to, elements<float>(target), outputs.part(worker), elements<float>(bias),
                                  epilogue.activation == FusedActivation::relu);
        });
    if (epilogue.activation == FusedActivation::tanh || epilogue.activation == FusedActivation::sigmoid) {
        backend_of(target).unary(
            target, epilogue.activation == FusedActivation::tanh ? UnaryOp::tanh : UnaryOp::sigmoid, target);
    }
}

void winograd_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy, const Geometry& geometry) {
    const Tiling tiling(dy.shape(), x.shape(), geometry, {geometry.axes[0].before, geometry.axes[1].before});
    const Index sources = x.shape()[1];
    const Index targets = dy.shape()[1];
    const Index step = tiling.target_step();
    const Index plane = sources * step;
    const Scratch<float> inputs(planes * tiling.plane_step(tiling.source_step()), tiling.workers());
    const Scratch<float> gradients(planes * tiling.plane_step(step), tiling.workers());
    const int parts = tiling.parts(planes * plane);
    const Scratch<float> sums(planes * plane, parts);
    const std::vector<Index> rows = multiples(sources, 1);
    const std::vector<Index> sum_rows = multiples(sources, step);
    const std::vector<Index> depths = multiples(tiling.block(), tiling.source_step());
    std::vector<char> started(parts);
    const Tensor image = with_slack(x);
    const Tensor gradient = with_slack(dy);
    tiling.for_each(parts, [&](int worker, int part, const simd::TileBatch& from, const simd::TileBatch& to) {
        simd::winograd_input(from, inputs.part(worker), elements<float>(image));
        simd::winograd_gradient(to, gradients.part(worker), elements<float>(gradient));
        simd::multiply_each({.a = inputs.part(worker),
                             .a_rows = rows,
                             .a_depths = std::span(depths).first(from.tiles.size()),
                             .b = gradients.part(worker),
                             .b_step = step,
                             .b_panel_step = simd::panel_width(),
                             .c = sums.part(part),
                             .c_rows = sum_rows.data(),
                             .columns = step,
                             .accumulate = std::exchange(started[part], 1) != 0,
                             .upcoming = {cells_of(image, from, true), cells_of(gradient, to, true)}},
                            {planes, from.plane_step, to.plane_step, plane});
    });

    const Scratch<float> taps(9 * step, sources);
    auto* result = elements<float>(dweight);
    parallel_for(sources, planes * step * parts, [&](IndexRange range) {
        for (int part = 1; part < parts; ++part) {
            for (Index first = range.begin * step; first < planes * plane; first += plane) {
                float* total = sums.part(0) + first;
                std::transform(total, total + (range.end - range.begin) * step, sums.part(part) + first, total,
                               std::plus<>());
            }
        }
        for (Index channel = range.begin; channel < range.end; ++channel) {
            transform_weights<true>(taps.part(channel), step, sums.part(0) + channel * step, plane, step);
            simd::transpose(result + 9 * channel, 9 * sources, taps.part(channel), step, 9, targets);
        }
    });
}

}  // namespace fluxnn::detail::cpu
