#include "cpu/winograd.hpp"

#include "cpu/pack.hpp"
#include "cpu/tiling.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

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

/// Between taps and planes, on every axis, for `count` weights that lie side by side in each.
template <bool Adjoint>
void transform_weights(int rank, float* to, Index to_step, const float* from, Index from_step, Index count) {
    if (rank == 1) {
        transform_line<Adjoint>(to, to_step, from, from_step, count);
        return;
    }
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
    if (conv.window.rank > 2 || conv.groups != 1 || !plain(rows) || (conv.window.rank == 2 && !plain(columns))) {
        return false;
    }
    const Index tiles = tiles_along(rows.output, rows.dilation) * tiles_along(columns.output, columns.dilation);
    const bool saves_products =
        9 * planes_of(conv.window) * tiles < 8 * conv.window.taps() * conv.window.output_cells();
    const Index least_channels = conv.window.rank == 1 ? 40 : 12;
    return std::min(x.shape()[1], y.shape()[1]) >= least_channels && saves_products && y.shape()[0] * tiles >= 40;
}

void winograd_image(const Tensor& target, const Tensor& source, const Tensor& weight, const Geometry& geometry,
                    const Epilogue& epilogue, bool transposed) {
    const Index planes = planes_of(geometry);
    const Index kernel = geometry.taps();
    const auto padding = [&](int i) {
        const AxisGeometry& axis = geometry.axes[i];
        return transposed ? axis.span() - 1 - axis.before : axis.before;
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
                 {weights + kernel * (transposed ? from * targets + first : first * sources + from), kernel,
                  std::min(panel, targets - first), 1, transposed ? kernel : kernel * sources});
            // The data pass reads the kernel backwards.
            transform_weights<false>(geometry.rank, filters.part(0) + item * panel, filters.part(1) - filters.part(0),
                                     &taps[transposed ? (kernel - 1) * panel : 0], transposed ? -panel : panel, panel);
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
    const Index planes = planes_of(geometry);
    const Index kernel = geometry.taps();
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

    const Scratch<float> taps(kernel * step, sources);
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
            transform_weights<true>(geometry.rank, taps.part(channel), step, sums.part(0) + channel * step, plane,
                                    step);
            simd::transpose(result + kernel * channel, kernel * sources, taps.part(channel), step, kernel, targets);
        }
    });
}

}  // namespace fluxnn::detail::cpu
