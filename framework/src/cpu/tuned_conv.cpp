// Direct convolution on channels-last images: register tiles read the (padded) image through offset tables.
#include "cpu/correlation.hpp"
#include "cpu/narrow_target.hpp"
#include "cpu/pack.hpp"
#include "cpu/tuned_backend.hpp"
#include "cpu/winograd.hpp"

namespace fluxnn::detail::cpu {
namespace {

using Nothing = decltype(simd::Product::upcoming);

/// How a pass splits its channels into products. A depthwise convolution is one product with a channel in each lane.
struct Grouping {
    bool depthwise;
    Index groups;
    Index sources;  ///< channels that each column sums over
    Index columns;

    Grouping(Index group_count, Index source_channels, Index target_channels)
        : depthwise(group_count > 1 && group_count == source_channels && group_count == target_channels),
          groups(depthwise ? 1 : group_count),
          sources(source_channels / group_count),
          columns(target_channels / groups) {}

    Index cost_per_position(Index taps) const { return groups * (taps * sources + 2) * ceil_div(columns, 32); }
};

/// Weights in the order that register tiles read them: by group, panel of columns, depth and column.
class PackedWeights {
public:
    PackedWeights(const Grouping& grouping, Index depth)
        : grouping_(grouping),
          depth_(depth),
          step_(std::min(simd::panel_width(), round_up(grouping.columns, simd::lanes()))),
          panels_(ceil_div(grouping.columns, step_)),
          values_(depth * step_, grouping.groups * panels_) {}

    /// Calls `fill(destination, step, group, first column, columns)` for each panel.
    template <class Fill>
    void fill(const Fill& fill) const {
        parallel_for(grouping_.groups * panels_, depth_ * step_, [&](IndexRange range) {
            for (Index item = range.begin; item < range.end; ++item) {
                const Index column = item % panels_ * step_;
                fill(values_.part(item), step_, item / panels_, column, std::min(step_, grouping_.columns - column));
            }
        });
    }

    void correlate(const Bands& bands, std::span<const Index> depths, const Tensor& target, const Tensor& source,
                   const Epilogue& epilogue) const {
        const Tensor padded_bias = with_slack(epilogue.bias);
        const float* bias = elements<float>(padded_bias);
        auto* results = elements<float>(target);
        bands.for_each(elements<float>(source), bands.parts(), [&](int /*part*/, const Band& band) {
            for (Index group = 0; group < grouping_.groups; ++group) {
                simd::multiply({.a = band.source + group * grouping_.sources,
                                .a_rows = band.source_rows,
                                .a_depths = depths,
                                .b = values_.part(group * panels_),
                                .b_step = step_,
                                .b_panel_step = values_.part(1) - values_.part(0),
                                .c = results + band.target + group * grouping_.columns,
                                .c_rows = band.target_rows,
                                .columns = grouping_.columns,
                                .bias = bias != nullptr ? bias + group * grouping_.columns : nullptr,
                                .activation = epilogue.activation,
                                .lanewise = grouping_.depthwise,
                                .upcoming = group == 0 ? band.upcoming(elements<float>(source), results) : Nothing()});
            }
        });
    }

private:
    Grouping grouping_;
    Index depth_;
    Index step_;
    Index panels_;
    Scratch<float> values_;
};

/// Source offsets in the order of one output channel's weights: by input channel, then by tap.
std::vector<Index> offsets_in_weight_order(const std::vector<Tap>& taps, Index channels) {
    std::vector<Index> offsets(taps.size() * channels);
    auto next = offsets.begin();
    for (Index channel = 0; channel < channels; ++channel) {
        for (const Tap& tap : taps) {
            *next++ = tap.offset + channel;
        }
    }
    return offsets;
}

bool is_covered(const Tensor& x, const Tensor& y, const ConvGeometry& conv) {
    return x.dtype() == DType::float32 && can_be_banded(conv.window, x.shape()[1], y.shape()[1]);
}

}  // namespace

void TunedBackend::conv_forward(const Tensor& y, const Tensor& x, const Tensor& weight, const ConvGeometry& geometry,
                                const Epilogue& epilogue) {
    if (!is_covered(x, y, geometry)) {
        HostBackend::conv_forward(y, x, weight, geometry, epilogue);
        return;
    }
    if (suits_winograd(x, y, geometry)) {
        winograd_image(y, x, weight, geometry.window, epilogue, false);
        return;
    }
    const Grouping grouping(geometry.groups, x.shape()[1], y.shape()[1]);
    const Correlation correlation = forward_correlation(geometry.window);
    const Bands bands(correlation, x.shape()[0], x.shape()[1], y.shape()[1],
                      grouping.cost_per_position(geometry.window.taps()));
    const std::vector<Index> depths = offsets_in_weight_order(bands.taps(geometry.window), grouping.sources);
    const Index depth = std::ssize(depths);
    const float* weights = elements<float>(weight);
    const PackedWeights packed(grouping, depth);
    packed.fill([&](float* to, Index step, Index group, Index column, Index columns) {
        pack(to, step, {weights + (group * grouping.columns + column) * depth, depth, columns, 1, depth});
    });
    packed.correlate(bands, depths, y, grouping.depthwise ? with_slack(x) : x, epilogue);
}

void TunedBackend::conv_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight,
                                      const ConvGeometry& geometry, const Epilogue& epilogue) {
    if (!is_covered(dx, dy, geometry)) {
        HostBackend::conv_backward_data(dx, dy, weight, geometry, epilogue);
        return;
    }
    if (suits_narrow_target(dx, dy, geometry)) {
        narrow_backward_data(dx, dy, weight, geometry.window, epilogue);
        return;
    }
    if (suits_winograd(dx, dy, geometry)) {
        winograd_image(dx, dy, weight, geometry.window, epilogue, true);
        return;
    }
    const Grouping grouping(geometry.groups, dy.shape()[1], dx.shape()[1]);
    const Tensor source = grouping.depthwise ? with_slack(dy) : dy;
    const Index kernel = geometry.window.taps();
    const Index output_step = weight.shape()[1] * kernel;
    const float* weights = elements<float>(weight);
    for (const Correlation& correlation : backward_correlations(geometry.window)) {
        const Bands bands(correlation, dx.shape()[0], dy.shape()[1], dx.shape()[1], grouping.cost_per_position(kernel));
        const std::vector<Tap> taps = bands.taps(geometry.window);
        const std::vector<Index> depths = offsets_in_weight_order(taps, grouping.sources);
        const PackedWeights packed(grouping, std::ssize(depths));
        packed.fill([&](float* to, Index step, Index group, Index column, Index columns) {
            for (Index output = group * grouping.sources; output < (group + 1) * grouping.sources; ++output) {
                for (const Tap& tap : taps) {
                    pack(to, step,
                         {weights + output * output_step + column * kernel + tap.index, 1, columns, 0, kernel});
                    to += step;
                }
            }
        });
        packed.correlate(bands, depths, dx, source, epilogue);
    }
}

/// The forward product with rows and depth exchanged: each weight is a row, and sums over positions.
void TunedBackend::conv_backward_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy,
                                        const ConvGeometry& geometry) {
    if (!is_covered(x, dy, geometry)) {
        HostBackend::conv_backward_filter(dweight, x, dy, geometry);
        return;
    }
    if (suits_winograd(x, dy, geometry)) {
        winograd_filter(dweight, x, dy, geometry.window);
        return;
    }
    const Index outputs = dy.shape()[1];
    const Grouping grouping(geometry.groups, x.shape()[1], outputs);
    const Correlation correlation = forward_correlation(geometry.window);
    const Bands bands(correlation, x.shape()[0], x.shape()[1], outputs,
                      grouping.cost_per_position(geometry.window.taps()));
    const std::vector<Index> rows = offsets_in_weight_order(bands.taps(geometry.window), grouping.sources);
    const Index row_count = std::ssize(rows);
    const Index step = round_up(outputs, simd::lanes());
    const std::vector<Index> sum_rows = multiples(row_count, step);

    const int parts = bands.parts(row_count * step);
    const Scratch<float> sums(row_count * step, parts);
    std::vector<char> started(parts);
    const Tensor source = grouping.depthwise ? with_slack(x) : x;
    const Tensor gradient = with_slack(dy);
    bands.for_each(elements<float>(source), parts, [&](int part, const Band& band) {
        if (std::exchange(started[part], 1) == 0) {
            std::fill_n(sums.part(part), row_count * step, 0.0F);
        }
        for (Index group = 0; group < grouping.groups; ++group) {
            simd::multiply({.a = band.source + group * grouping.sources,
                            .a_rows = rows,
                            .a_depths = band.source_rows,
                            .b = elements<float>(gradient) + band.target + group * grouping.columns,
                            .b_step = outputs,
                            .b_panel_step = simd::panel_width(),
                            .c = sums.part(part) + group * grouping.columns,
                            .c_rows = sum_rows.data(),
                            .columns = grouping.columns,
                            .accumulate = true,
                            .lanewise = grouping.depthwise,
                            .upcoming = group == 0 ? band.upcoming(elements<float>(source), elements<float>(gradient))
                                                   : Nothing()});
        }
    });

    auto* result = elements<float>(dweight);
    parallel_for(row_count, step * parts, [&](IndexRange range) {
        float* total = sums.part(0) + range.begin * step;
        const Index count = range.end - range.begin;
        for (int part = 1; part < parts; ++part) {
            std::transform(total, total + count * step, sums.part(part) + range.begin * step, total, std::plus<>());
        }
        simd::transpose(result + range.begin, row_count, total, step, count, outputs);
    });
}

}  // namespace fluxnn::detail::cpu
