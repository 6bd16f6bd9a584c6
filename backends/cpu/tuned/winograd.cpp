// Winograd's convolution: transform the tiles and the filters, multiply plane by plane, and transform back. On one
// axis, 4 inputs and 3 taps give 2 outputs in 4 multiplications, and 6 inputs give 4 in 6.
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/long_sums.hpp"
#include "cpu/tuned/packing.hpp"
#include "cpu/tuned/tiling.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// About the pixels that a block of tiles touches, or if `next`, those that the one after it adds.
simd::Upcoming pixels_of(const Tensor& image, const simd::TileBatch& batch, bool next) {
    const Index count = batch.tiles.back().offset - batch.tiles.front().offset + batch.outputs * batch.row_step;
    return {elements<Real>(image), next ? batch.tiles.back().offset + batch.row_step : batch.tiles.front().offset,
            count + (next ? batch.row_step : 0)};
}

/// The matrix G, which takes three taps to `Outputs` + 2 planes. For 4 outputs it is three times the usual one.
template <int Outputs>
constexpr auto filter_matrix() {
    using Row = std::array<Real, 3>;
    if constexpr (Outputs == 2) {
        return std::array{Row{1, 0, 0}, Row{0.5, 0.5, 0.5}, Row{0.5, -0.5, 0.5}, Row{0, 0, 1}};
    } else {
        return std::array{Row{0.75, 0, 0},       Row{-0.5, -0.5, -0.5},  Row{-0.5, 0.5, -0.5},
                          Row{0.125, 0.25, 0.5}, Row{0.125, -0.25, 0.5}, Row{0, 0, 3}};
    }
}

/// Multiplies by G, or with `Adjoint` by its transpose.
template <int Outputs, bool Adjoint>
void transform_line(Real* __restrict to, Index to_step, const Real* __restrict from, Index from_step, Index count) {
    static constexpr auto matrix = filter_matrix<Outputs>();
    constexpr int in = Adjoint ? Outputs + 2 : 3;
#pragma GCC unroll 6
    for (int row = 0; row < Outputs + 5 - in; ++row) {
        for (Index i = 0; i < count; ++i) {
            Real sum = -0.0;  // which the compiler drops
#pragma GCC unroll 6
            for (int column = 0; column < in; ++column) {
                const Real factor = Adjoint ? matrix[column][row] : matrix[row][column];
                sum = factor != 0 ? sum + factor * from[column * from_step + i] : sum;
            }
            to[row * to_step + i] = sum;
        }
    }
}

/// Between taps and planes, on every axis, for `count` weights that lie side by side in each.
template <bool Adjoint>
void transform_weights(int rank, int outputs, Real* to, Index to_step, const Real* from, Index from_step, Index count) {
    const auto transform = outputs == 2 ? transform_line<2, Adjoint> : transform_line<4, Adjoint>;
    if (rank == 1) {
        transform(to, to_step, from, from_step, count);
        return;
    }
    const Index in = Adjoint ? outputs + 2 : 3;
    const Index out = outputs + 5 - in;
    constexpr Index run = 64;
    std::array<Real, 18 * run> half;
    for (Index first = 0; first < count; first += run) {
        const Index length = std::min(run, count - first);
        for (Index row = 0; row < in; ++row) {
            transform(&half[row * out * run], run, from + row * in * from_step + first, from_step, length);
        }
        for (Index column = 0; column < out; ++column) {
            transform(to + column * to_step + first, out * to_step, &half[column * run], out * run, length);
        }
    }
}

Index tiles_of(const Convolution& pass, Index outputs) {
    const auto& [rows, columns, unused] = pass.window.axes;
    return tiles_along(rows.output, rows.dilation, outputs) * tiles_along(columns.output, columns.dilation, outputs);
}

/// A tile of 4 lets the rounding errors of its later pixels reach the earlier ones, which causal padding forbids.
int outputs_for(const Convolution& pass) {
    const auto is_causal = [](const AxisGeometry& axis) { return axis.before >= axis.span() - 1 && axis.after == 0; };
    const Index tiles = tiles_of(pass, 4);
    const bool pays =
        5 * 36 * tiles < 4 * 16 * tiles_of(pass, 2) && pass.samples * tiles >= (is_constant(pass.weight) ? 16 : 48);
    return pass.window.rank == 2 && pays &&
                   std::ranges::none_of(pass.window.axes,
                                        [&](const AxisGeometry& axis) { return axis.kernel > 1 && is_causal(axis); })
               ? 4
               : 2;
}

Tiling tiling_of(const Convolution& pass) {
    const auto before = [&](const AxisGeometry& axis) {
        return pass.transposed ? axis.span() - 1 - axis.before : axis.before;
    };
    const std::array padding{before(pass.window.axes[0]), before(pass.window.axes[1])};
    return {pass.target.shape(), pass.source.shape(), pass.window, padding, outputs_for(pass), pass.of_filter};
}

class WinogradImage final : public LeadingKernel {
public:
    explicit WinogradImage(Convolution pass) : pass_(std::move(pass)) {
        if (filters_.wants_filling_now()) {
            transform_filters();
        }
    }

    int workers() const override { return tiling_.workers(); }

private:
    void transform_filters() const {
        const Geometry& geometry = pass_.window;
        const Index kernel = geometry.taps();
        const bool transposed = pass_.transposed;
        const Real* weights = elements<Real>(pass_.weight);
        parallel_for(panels_ * pass_.sources, planes_ * panel_, [&](IndexRange range) {
            std::array<Real, 9 * simd::max_panel_width> taps;
            for (Index item = range.begin; item < range.end; ++item) {
                const Index first = item / pass_.sources * panel_;
                const Index from = item % pass_.sources;
                const Index filter = transposed ? from * pass_.targets + first : first * pass_.sources + from;
                const Index step = transposed ? kernel : kernel * pass_.sources;
                const Index count = std::min(panel_, pass_.targets - first);
                pack(taps.data(), panel_, {weights + kernel * filter, kernel, count, 1, step});
                // The data pass reads the kernel backwards.
                transform_weights<false>(geometry.rank, tiling_.outputs(), filters_.part(0) + item * panel_,
                                         filters_.step(), &taps[transposed ? (kernel - 1) * panel_ : 0],
                                         transposed ? -panel_ : panel_, panel_);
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
                            .b_panel_step = pass_.sources * panel_,
                            .c = outputs_.part(worker),
                            .c_rows = output_rows_.data(),
                            .columns = tiling_.target_step(),
                            .upcoming = {pixels_of(pass_.source, from, true), pixels_of(pass_.target, to, false)},
                            .repeats = {planes_, from.plane_step, filters_.step(), to.plane_step}});
            for (std::uint64_t spoilt =
                     simd::winograd_output(to, results, outputs_.part(worker), elements<Real>(pass_.bias), pass_.relu);
                 spoilt != 0; spoilt &= spoilt - 1) {
                redo_tile(from, to, std::countr_zero(spoilt));
            }
            report(worker, completes);
        });
    }

    /// One NaN or infinity spoils all of a tile of 4, so such a tile is summed again, window by window.
    void redo_tile(const simd::TileBatch& from, const simd::TileBatch& to, int number) const {
        const Real* source = elements<Real>(pass_.source);
        const Real* weights = elements<Real>(pass_.weight);
        const Real* bias = elements<Real>(pass_.bias);
        const auto pixel_of = [number](const simd::TileBatch& batch, int row, int column) {
            return batch.tiles[number].offset + row * batch.row_step + column * batch.column_step;
        };
        const auto sum_of = [&](int row, int column, Index target) {
            double sum = 0;
            for (int tap = 0; tap < 9 && !is_nan(sum); ++tap) {
                for (Index c = 0;
                     from.tiles[number].has(row + tap / 3, column + tap % 3) && c < pass_.sources && !is_nan(sum);
                     ++c) {
                    const Index weight = pass_.transposed ? (c * pass_.targets + target) * 9 + 8 - tap
                                                          : (target * pass_.sources + c) * 9 + tap;
                    sum += double{source[pixel_of(from, row + tap / 3, column + tap % 3) + c]} * weights[weight];
                }
            }
            return after_epilogue(sum, bias, target, pass_.relu);
        };
        for (int pixel = 0; pixel < 16; ++pixel) {
            for (Index target = 0; to.tiles[number].has(pixel / 4, pixel % 4) && target < pass_.targets; ++target) {
                elements<Real>(pass_.target)[pixel_of(to, pixel / 4, pixel % 4) + target] =
                    sum_of(pixel / 4, pixel % 4, target);
            }
        }
    }

    Convolution pass_;
    Tiling tiling_ = tiling_of(pass_);
    Index planes_ = tiling_.planes();
    Index panel_ = std::min(simd::panel_width(), tiling_.target_step());
    Index panels_ = ceil_div(pass_.targets, panel_);
    Index plane_ = panels_ * pass_.sources * panel_ + simd::max_lanes;
    /// By plane, panel of target channels, source channel and target channel.
    Packed filters_{*this, pass_.weight, Form::transformed_filters, {pass_.transposed ? 1 : 0}, plane_, planes_};
    Scratch<Real> inputs_ = tiling_.room(*this, tiling_.source_step());
    Scratch<Real> outputs_ = tiling_.room(*this, tiling_.target_step());
    std::vector<Index> input_rows_ = multiples(tiling_.block(), tiling_.source_step());
    std::vector<Index> output_rows_ = multiples(tiling_.block(), tiling_.target_step());
    std::vector<Index> depths_ = multiples(pass_.sources, 1);
};

class WinogradFilter final : public Kernel {
public:
    explicit WinogradFilter(Convolution pass) : pass_(std::move(pass)) {}

private:
    void execute() override {
        sums_.begin();
        tiling_.for_each(parts_, [&](const TileBlock& block) {
            const auto& [worker, part, from, to, completes] = block;
            const LongSums::Target target = sums_.next(part);
            simd::winograd_input(from, inputs_.part(worker), elements<Real>(pass_.source));
            simd::winograd_gradient(to, gradients_.part(worker), elements<Real>(pass_.target));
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
                            .upcoming = {pixels_of(pass_.source, from, true), pixels_of(pass_.target, to, true)},
                            .repeats = {planes_, from.plane_step, to.plane_step, plane_}});
        });
        transform_back();
    }

    void transform_back() const {
        const Index kernel = pass_.window.taps();
        Real* result = elements<Real>(pass_.weight);
        parallel_for(pass_.sources, planes_ * step_ * parts_, [&](IndexRange range) {
            const Real* totals = nullptr;
            for (Index plane = 0; plane < planes_; ++plane) {
                totals = sums_.total(plane * plane_ + range.begin * step_, (range.end - range.begin) * step_);
            }
            for (Index channel = range.begin; channel < range.end; ++channel) {
                transform_weights<true>(pass_.window.rank, tiling_.outputs(), taps_.part(channel), step_,
                                        totals + channel * step_, plane_, step_);
                if (Real* taps = taps_.part(channel); tiling_.outputs() == 4) {
                    std::transform(taps, taps + kernel * step_, taps,
                                   [](Real x) { return x * (1 / simd::winograd_gain); });
                }
                simd::transpose(result + kernel * channel, kernel * pass_.sources, taps_.part(channel), step_, kernel,
                                pass_.targets);
            }
        });
    }

    Convolution pass_;
    Tiling tiling_ = tiling_of(pass_);
    Index planes_ = tiling_.planes();
    Index step_ = tiling_.target_step();
    Index plane_ = pass_.sources * step_;
    int parts_ = tiling_.parts(planes_ * plane_);
    Scratch<Real> inputs_ = tiling_.room(*this, tiling_.source_step());
    Scratch<Real> gradients_ = tiling_.room(*this, step_);
    Scratch<Real> taps_{*this, pass_.window.taps() * step_, pass_.sources};
    LongSums sums_{*this, (planes_ * plane_), parts_, tiling_.most_blocks_in_a_part(parts_)};
    std::vector<Index> rows_ = multiples(pass_.sources, 1);
    std::vector<Index> sum_rows_ = multiples(pass_.sources, step_);
    std::vector<Index> depths_ = multiples(tiling_.block(), tiling_.source_step());
};

}  // namespace

bool suits_winograd(const Convolution& pass) {
    const auto plain = [](const AxisGeometry& axis) { return axis.kernel == 3 && axis.stride == 1; };
    const auto& [rows, columns, unused] = pass.window.axes;
    if (pass.window.rank > 2 || pass.groups != 1 || !plain(rows) || (pass.window.rank == 2 && !plain(columns))) {
        return false;
    }
    const Index tiles = tiles_of(pass, 2);
    const bool saves_products =
        9 * planes_of(pass.window, 2) * tiles < 8 * pass.window.taps() * pass.window.output_pixels();
    const Index least_channels = pass.window.rank == 1 ? 40 : 12;
    const Index least_tiles = is_constant(pass.weight) ? 12 : 40;  // which repay the weights' loads, or their transform
    return std::min(pass.sources, pass.targets) >= least_channels && saves_products &&
           pass.samples * tiles >= least_tiles;
}

Prepared winograd_kernel(const Convolution& pass) { return kernel_of<WinogradImage, WinogradFilter>(pass); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
