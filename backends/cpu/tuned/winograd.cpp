// Winograd's convolution: transform the tiles and the filters, multiply plane by plane, and transform back. On one
// axis, 4 inputs and 3 taps give 2 outputs in 4 multiplications.
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/long_sums.hpp"
#include "cpu/tuned/pack.hpp"
#include "cpu/tuned/packed.hpp"
#include "cpu/tuned/tiling.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// About the pixels that a block of tiles touches, or if `next`, those that the one after it adds.
simd::Upcoming pixels_of(const Tensor& image, const simd::TileBatch& batch, bool next) {
    const Index count = batch.tiles.back().offset - batch.tiles.front().offset + 2 * batch.row_step;
    return {elements<Real>(image), next ? batch.tiles.back().offset + batch.row_step : batch.tiles.front().offset,
            count + (next ? batch.row_step : 0)};
}

/// Multiplies three values by G, or with `adjoint` four values by its transpose.
template <bool Adjoint>
void transform_line(Real* __restrict to, Index to_step, const Real* __restrict from, Index from_step, Index count) {
    for (Index i = 0; i < count; ++i) {
        const Real a = from[i];
        const Real b = from[from_step + i];
        const Real c = from[2 * from_step + i];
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

/// Between taps and planes, on every axis, for `count` weights that lie side by side in each.
template <bool Adjoint>
void transform_weights(int rank, Real* to, Index to_step, const Real* from, Index from_step, Index count) {
    if (rank == 1) {
        transform_line<Adjoint>(to, to_step, from, from_step, count);
        return;
    }
    constexpr Index in = Adjoint ? 4 : 3;
    constexpr Index out = 7 - in;
    constexpr Index run = 64;
    std::array<Real, 12 * run> half;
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

std::array<Index, 2> padding_of(const Geometry& geometry, bool transposed) {
    const auto before = [&](const AxisGeometry& axis) {
        return transposed ? axis.span() - 1 - axis.before : axis.before;
    };
    return {before(geometry.axes[0]), before(geometry.axes[1])};
}

class WinogradImage final : public LeadingKernel {
public:
    explicit WinogradImage(ImageCall pass)
        : pass_(std::move(pass)),
          tiling_(pass_.target.shape(), pass_.source.shape(), pass_.geometry.window,
                  padding_of(pass_.geometry.window, pass_.transposed)),
          planes_(planes_of(pass_.geometry.window)),
          sources_(pass_.source.shape()[1]),
          targets_(pass_.target.shape()[1]),
          panel_(std::min(simd::panel_width(), tiling_.target_step())),
          panels_(ceil_div(targets_, panel_)),
          filters_(*this, pass_.weight, Form::transformed_filters, {pass_.transposed ? 1 : 0},
                   panels_ * sources_ * panel_ + simd::max_lanes, planes_),
          inputs_(*this, planes_ * tiling_.plane_step(tiling_.source_step()), tiling_.workers()),
          outputs_(*this, planes_ * tiling_.plane_step(tiling_.target_step()), tiling_.workers()),
          input_rows_(multiples(tiling_.block(), tiling_.source_step())),
          output_rows_(multiples(tiling_.block(), tiling_.target_step())),
          depths_(multiples(sources_, 1)) {
        if (filters_.wants_filling_now()) {
            transform_filters();
        }
    }

    int workers() const override { return tiling_.workers(); }

private:
    void transform_filters() const {
        const Geometry& geometry = pass_.geometry.window;
        const Index kernel = geometry.taps();
        const bool transposed = pass_.transposed;
        const Real* weights = elements<Real>(pass_.weight);
        parallel_for(panels_ * sources_, planes_ * panel_, [&](IndexRange range) {
            std::array<Real, 9 * simd::max_panel_width> taps;
            for (Index item = range.begin; item < range.end; ++item) {
                const Index first = item / sources_ * panel_;
                const Index from = item % sources_;
                pack(taps.data(), panel_,
                     {weights + kernel * (transposed ? from * targets_ + first : first * sources_ + from), kernel,
                      std::min(panel_, targets_ - first), 1, transposed ? kernel : kernel * sources_});
                // The data pass reads the kernel backwards.
                transform_weights<false>(geometry.rank, filters_.part(0) + item * panel_, filters_.step(),
                                         &taps[transposed ? (kernel - 1) * panel_ : 0], transposed ? -panel_ : panel_,
                                         panel_);
            }
        });
    }

    void execute() override {
        if (filters_.wants_filling_in_runs()) {
            transform_filters();
        }
        Real* results = elements<Real>(pass_.target);
        tiling_.for_each(tiling_.parts(), [&](const TileBlock& block) {
            const auto& [worker, part, from, to, completes] = block;
            simd::winograd_input(from, inputs_.part(worker), elements<Real>(pass_.source));
            simd::multiply({.a = inputs_.part(worker),
                            .a_rows = std::span(input_rows_).first(from.tiles.size()),
                            .a_depths = depths_,
                            .b = filters_.part(0),
                            .b_step = panel_,
                            .b_panel_step = sources_ * panel_,
                            .c = outputs_.part(worker),
                            .c_rows = output_rows_.data(),
                            .columns = tiling_.target_step(),
                            .upcoming = {pixels_of(pass_.source, from, true), pixels_of(pass_.target, to, false)}},
                           {planes_, from.plane_step, filters_.step(), to.plane_step});
            simd::winograd_output(to, results, outputs_.part(worker), elements<Real>(pass_.bias), pass_.relu);
            report(worker, completes);
        });
    }

    ImageCall pass_;
    Tiling tiling_;
    Index planes_;
    Index sources_;
    Index targets_;
    Index panel_;
    Index panels_;
    Packed filters_;  ///< by plane, panel of target channels, source channel and target channel
    Scratch<Real> inputs_;
    Scratch<Real> outputs_;
    std::vector<Index> input_rows_;
    std::vector<Index> output_rows_;
    std::vector<Index> depths_;
};

class WinogradFilter final : public Kernel {
public:
    explicit WinogradFilter(FilterCall pass)
        : pass_(std::move(pass)),
          tiling_(pass_.dy.shape(), pass_.x.shape(), pass_.geometry.window, padding_of(pass_.geometry.window, false)),
          planes_(planes_of(pass_.geometry.window)),
          sources_(pass_.x.shape()[1]),
          step_(tiling_.target_step()),
          plane_(sources_ * step_),
          parts_(tiling_.parts(planes_ * plane_)),
          inputs_(*this, planes_ * tiling_.plane_step(tiling_.source_step()), tiling_.workers()),
          gradients_(*this, planes_ * tiling_.plane_step(step_), tiling_.workers()),
          taps_(*this, pass_.geometry.window.taps() * step_, sources_),
          sums_(*this, planes_ * plane_, parts_, tiling_.most_blocks_in_a_part(parts_)),
          rows_(multiples(sources_, 1)),
          sum_rows_(multiples(sources_, step_)),
          depths_(multiples(tiling_.block(), tiling_.source_step())) {}

private:
    void execute() override {
        sums_.begin();
        tiling_.for_each(parts_, [&](const TileBlock& block) {
            const auto& [worker, part, from, to, completes] = block;
            const LongSums::Target target = sums_.next(part);
            simd::winograd_input(from, inputs_.part(worker), elements<Real>(pass_.x));
            simd::winograd_gradient(to, gradients_.part(worker), elements<Real>(pass_.dy));
            simd::multiply({.a = inputs_.part(worker),
                            .a_rows = rows_,
                            .a_depths = std::span(depths_).first(from.tiles.size()),
                            .b = gradients_.part(worker),
                            .b_step = step_,
                            .b_panel_step = simd::panel_width(),
                            .c = target.sums,
                            .c_rows = sum_rows_.data(),
                            .columns = step_,
                            .accumulate = target.accumulates,
                            .upcoming = {pixels_of(pass_.x, from, true), pixels_of(pass_.dy, to, true)}},
                           {planes_, from.plane_step, to.plane_step, plane_});
        });
        transform_back();
    }

    void transform_back() const {
        const Index kernel = pass_.geometry.window.taps();
        Real* result = elements<Real>(pass_.dweight);
        parallel_for(sources_, planes_ * step_ * parts_, [&](IndexRange range) {
            const Real* totals = nullptr;
            for (Index plane = 0; plane < planes_; ++plane) {
                totals = sums_.total(plane * plane_ + range.begin * step_, (range.end - range.begin) * step_);
            }
            for (Index channel = range.begin; channel < range.end; ++channel) {
                transform_weights<true>(pass_.geometry.window.rank, taps_.part(channel), step_,
                                        totals + channel * step_, plane_, step_);
                simd::transpose(result + kernel * channel, kernel * sources_, taps_.part(channel), step_, kernel,
                                pass_.dy.shape()[1]);
            }
        });
    }

    FilterCall pass_;
    Tiling tiling_;
    Index planes_;
    Index sources_;
    Index step_;
    Index plane_;
    int parts_;
    Scratch<Real> inputs_;
    Scratch<Real> gradients_;
    Scratch<Real> taps_;
    LongSums sums_;
    std::vector<Index> rows_;
    std::vector<Index> sum_rows_;
    std::vector<Index> depths_;
};

}  // namespace

bool suits_winograd(const Tensor& x, const Tensor& y, const ConvGeometry& conv, bool has_constant_weights) {
    const auto plain = [](const AxisGeometry& axis) { return axis.kernel == 3 && axis.stride == 1; };
    const auto& [rows, columns, unused] = conv.window.axes;
    if (conv.window.rank > 2 || conv.groups != 1 || !plain(rows) || (conv.window.rank == 2 && !plain(columns))) {
        return false;
    }
    const Index tiles = tiles_along(rows.output, rows.dilation) * tiles_along(columns.output, columns.dilation);
    const bool saves_products =
        9 * planes_of(conv.window) * tiles < 8 * conv.window.taps() * conv.window.output_cells();
    const Index least_channels = conv.window.rank == 1 ? 40 : 12;
    const Index least_tiles = has_constant_weights ? 12 : 40;  // which repay the weights' loads, or their transform
    return std::min(x.shape()[1], y.shape()[1]) >= least_channels && saves_products &&
           y.shape()[0] * tiles >= least_tiles;
}

Prepared winograd_kernel(ImageCall pass) { return std::make_unique<WinogradImage>(std::move(pass)); }
Prepared winograd_kernel(FilterCall pass) { return std::make_unique<WinogradFilter>(std::move(pass)); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
