#include "cpu/narrow_target.hpp"

#include "cpu/pack.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {

bool suits_narrow_target(const Tensor& dx, const Tensor& dy, const ConvGeometry& conv) {
    constexpr double floats_in_cache = 1 << 17;
    constexpr Index least_samples = 8;  // to repay the table of terms
    const Geometry& window = conv.window;
    const Index channels = dx.shape()[1];
    const auto sent = static_cast<double>(window.output_cells()) * static_cast<double>(window.taps());
    if (conv.groups > 1 || channels >= simd::panel_width() || dx.shape()[0] < least_samples ||
        sent * static_cast<double>(channels) > floats_in_cache) {
        return false;
    }
    const auto strides = static_cast<double>(window.axes[0].stride * window.axes[1].stride * window.axes[2].stride);
    const auto lanes = static_cast<double>(round_up(channels, simd::lanes()));
    const auto depth = static_cast<double>(dy.shape()[1]);
    const double direct = static_cast<double>(window.input_cells() * window.taps()) / strides * depth * lanes;
    return 1.2 * sent * (depth * static_cast<double>(channels) + 4 * lanes) < direct;
}

void narrow_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight, const Geometry& geometry,
                          const Epilogue& epilogue) {
    const Index channels = dx.shape()[1];
    const Index depth = dy.shape()[1];
    const Index taps = geometry.taps();
    const Index columns = round_up(taps * channels, simd::lanes());
    const Scratch<float> filters(depth * columns);
    std::fill_n(filters.part(), depth * columns, 0.0F);
    for (Index k = 0; k < depth; ++k) {
        simd::transpose(filters.part() + k * columns, channels, elements<float>(weight) + k * channels * taps, taps,
                        channels, taps);
    }

    // For each axis and input cell, the (position, tap) pairs that reach it, as parts of an offset into what is sent.
    std::array<std::vector<std::vector<Index>>, max_spatial_rank> reaching;
    Index position_step = columns;
    Index tap_step = channels;
    for (int i = max_spatial_rank - 1; i >= 0; --i) {
        const AxisGeometry& axis = geometry.axes[i];
        reaching[i].resize(axis.input);
        for (Index output = 0; output < axis.output; ++output) {
            const Cells cells = axis.cells(output);
            for (Index j = 0; j < cells.count; ++j) {
                reaching[i][cells.first + j * cells.step].push_back(output * position_step +
                                                                    (cells.first_tap + j) * tap_step);
            }
        }
        position_step *= axis.output;
        tap_step *= axis.kernel;
    }
    std::vector<Index> terms;
    std::vector<Index> ends;
    const auto list_terms = [&](const auto& first, const auto& second, const auto& third) {
        for (const Index i : first) {
            for (const Index j : second) {
                std::ranges::transform(third, std::back_inserter(terms), [&](Index k) { return i + j + k; });
            }
        }
        ends.push_back(std::ssize(terms));
    };
    for (const auto& first : reaching[0]) {
        for (const auto& second : reaching[1]) {
            for (const auto& third : reaching[2]) {
                list_terms(first, second, third);
            }
        }
    }

    const Index positions = geometry.output_cells();
    const std::vector<Index> source_rows = multiples(positions, depth);
    const std::vector<Index> sent_rows = multiples(positions, columns);
    const std::vector<Index> depths = multiples(depth, 1);
    const int workers = workers_for(dx.shape()[0], positions * columns * depth / 16);
    const Scratch<float> sent(positions * columns, workers);
    const Tensor bias = with_slack(epilogue.bias);
    const Index cell_floats = geometry.input_cells() * channels;
    const int parts = parts_for(dx.shape()[0], workers);
    run_parts(workers, parts, [&](int worker, int part) {
        const IndexRange share = share_of(dx.shape()[0], part, parts);
        for (Index sample = share.begin; sample < share.end; ++sample) {
            simd::multiply({.a = elements<float>(dy) + sample * positions * depth,
                            .a_rows = source_rows,
                            .a_depths = depths,
                            .b = filters.part(),
                            .b_step = columns,
                            .b_panel_step = simd::panel_width(),
                            .c = sent.part(worker),
                            .c_rows = sent_rows.data(),
                            .columns = columns});
            float* result = elements<float>(dx) + sample * cell_floats;
            simd::sum_terms(result, sent.part(worker), terms.data(), ends, channels, elements<float>(bias));
            if (epilogue.activation != FusedActivation::identity) {
                simd::activate(result, result, cell_floats, epilogue.activation);
            }
        }
    });
}

}  // namespace fluxnn::detail::cpu
