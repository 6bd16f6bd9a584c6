#include "cpu/tuned/correlation.hpp"

#include <numeric>

#include <fluxnn/internal/parallel.hpp>

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

AxisCorrelation forward_axis(const AxisGeometry& axis) {
    AxisCorrelation result{axis.input, axis.output, axis.output, -axis.before, axis.stride, 0, 1, {}};
    result.taps.reserve(axis.kernel);
    for (Index tap = 0; tap < axis.kernel; ++tap) {
        result.taps.push_back({tap * axis.dilation, tap});
    }
    return result;
}

AxisCorrelation backward_axis(const AxisGeometry& axis, Index remainder) {
    AxisCorrelation result{axis.output, axis.input, ceil_div(axis.input - remainder, axis.stride), 0, 1, remainder,
                           axis.stride, {}};
    for (Index tap = axis.kernel - 1; tap >= 0; --tap) {
        const Index window_start = remainder + axis.before - tap * axis.dilation;
        if (window_start % axis.stride == 0) {
            result.origin = result.taps.empty() ? window_start / axis.stride : result.origin;
            result.taps.push_back({window_start / axis.stride - result.origin, tap});
        }
    }
    return result;
}

}  // namespace

Index AxisCorrelation::extent(Index count) const {
    return (count - 1) * step + (taps.empty() ? 0 : taps.back().offset) + 1;
}

Correlation forward_correlation(const Geometry& geometry) {
    return {forward_axis(geometry.axes[0]), forward_axis(geometry.axes[1]), forward_axis(geometry.axes[2])};
}

std::vector<Correlation> correlations_of(const Geometry& geometry, bool transposed) {
    if (!transposed) {
        return {forward_correlation(geometry)};
    }
    const auto& [first, second, third] = geometry.axes;
    std::vector<Correlation> result;
    for (Index i = 0; i < std::min(first.stride, first.input); ++i) {
        for (Index j = 0; j < std::min(second.stride, second.input); ++j) {
            for (Index k = 0; k < std::min(third.stride, third.input); ++k) {
                result.push_back({backward_axis(first, i), backward_axis(second, j), backward_axis(third, k)});
            }
        }
    }
    return result;
}

bool can_be_banded(const Geometry& geometry, Index input_channels, Index output_channels) {
    auto values = static_cast<double>(std::max(input_channels, output_channels));
    for (int i = 0; i < max_spatial_rank; ++i) {
        const AxisGeometry& axis = geometry.axes[i];
        values *= static_cast<double>(axis.span() + (i == 0 ? axis.stride : axis.input + axis.before + axis.after));
    }
    return values < 0x1p29;
}

Bands::Bands(Kernel& kernel, Correlation correlation, Index samples, Index source_channels, Index target_channels,
             Index cost)
    : axes_(std::move(correlation)),
      samples_(samples),
      source_channels_(source_channels),
      target_channels_(target_channels) {
    choose_size(cost);
    for (const AxisCorrelation& axis : axes_) {
        padded_ = padded_ || axis.origin < 0 || axis.origin + axis.extent(axis.positions) > axis.source;
    }
    for (int i = 0; i < max_spatial_rank; ++i) {
        extents_[i] = padded_ ? axes_[i].extent(i == 0 ? rows_per_band_ : axes_[i].positions) : axes_[i].source;
    }
    list_rows();
    if (!padded_ && samples_ == samples_per_band_ && bands_in_a_sample() == 1) {
        whole_ = start_of(0, 0);
    }
    buffers_ = Scratch<Real>(kernel, samples_per_band_ * staged_values(), workers_);
    cleared_ = Scratch<bool>(kernel, workers_);
}

void Bands::choose_size(Index cost) {
    constexpr Index values_in_cache = 65536 / sizeof(Real);
    const Index rows = axes_[0].positions;
    const Index row_positions = axes_[1].positions * axes_[2].positions;
    workers_ = workers_for(samples_ * rows, row_positions * cost);
    const Index values_per_position = source_channels_ * axes_[0].step + target_channels_;
    const Index wanted_rows =
        ceil_div(std::clamp<Index>(values_in_cache / values_per_position, 96, 1024), row_positions);
    Index bands = std::max<Index>(1, rows / wanted_rows);
    if (samples_ * bands < Index{4} * workers_) {
        bands = std::min(rows, round_up(bands, workers_ / std::gcd<Index>(samples_, workers_)));
    }
    rows_per_band_ = ceil_div(rows, bands);
    workers_ = static_cast<int>(std::min<Index>(workers_, samples_ * ceil_div(rows, rows_per_band_)));
    samples_per_band_ = bands > 1 ? 1 : std::clamp<Index>(wanted_rows / rows, 1, ceil_div(samples_, workers_));
}

void Bands::list_rows() {
    const auto& [first, second, third] = axes_;
    const auto count =
        static_cast<std::size_t>(samples_per_band_ * rows_per_band_ * second.positions * third.positions);
    source_rows_.resize(count);
    target_rows_.resize(count);
    std::size_t next = 0;
    for (Index sample = 0; sample < samples_per_band_; ++sample) {
        for (Index i = 0; i < rows_per_band_; ++i) {
            const Index source_row = (sample * extents_[0] + i * first.step) * extents_[1];
            const Index target_row = (sample * first.target + i * first.target_step) * second.target;
            for (Index j = 0; j < second.positions; ++j) {
                for (Index k = 0; k < third.positions; ++k, ++next) {
                    source_rows_[next] =
                        ((source_row + j * second.step) * extents_[2] + k * third.step) * source_channels_;
                    target_rows_[next] =
                        ((target_row + j * second.target_step) * third.target + k * third.target_step) *
                        target_channels_;
                }
            }
        }
    }
}

std::vector<Tap> Bands::taps(const Geometry& geometry) const {
    std::vector<Tap> result;
    result.reserve(axes_[0].taps.size() * axes_[1].taps.size() * axes_[2].taps.size());
    for (const Tap& i : axes_[0].taps) {
        for (const Tap& j : axes_[1].taps) {
            for (const Tap& k : axes_[2].taps) {
                result.push_back({((i.offset * extents_[1] + j.offset) * extents_[2] + k.offset) * source_channels_,
                                  (i.index * geometry.axes[1].kernel + j.index) * geometry.axes[2].kernel + k.index});
            }
        }
    }
    return result;
}

/// The padding of the inner axes is the same for every band, and stays zero from when the buffer was cleared.
void Bands::stage(Real* buffer, const Real* sample, Index first_row, Index rows) const {
    const auto real_pixels = [&](int i, Index origin, Index extent) {
        const Index begin = std::clamp<Index>(-origin, 0, extent);
        return IndexRange{begin, std::clamp(axes_[i].source - origin, begin, extent)};
    };
    const Index origin = axes_[0].origin + first_row * axes_[0].step;
    const Index extent = axes_[0].extent(rows);
    const IndexRange first = real_pixels(0, origin, extent);
    const IndexRange second = real_pixels(1, axes_[1].origin, extents_[1]);
    const IndexRange third = real_pixels(2, axes_[2].origin, extents_[2]);
    const Index row_values = extents_[1] * extents_[2] * source_channels_;
    if (rows_per_band_ < axes_[0].positions) {
        std::fill(buffer, buffer + first.begin * row_values, Real{0});
        std::fill(buffer + first.end * row_values, buffer + extent * row_values, Real{0});
    }
    // An axis that is copied whole joins the run of the one outside it.
    const auto whole = [&](int i) { return axes_[i].origin == 0 && extents_[i] == axes_[i].source; };
    const Index j_run = whole(2) ? second.end - second.begin : 1;
    const Index i_run = whole(2) && whole(1) ? first.end - first.begin : 1;
    const Index values = i_run * j_run * (third.end - third.begin) * source_channels_;
    for (Index i = first.begin; values > 0 && i < first.end; i += i_run) {
        for (Index j = second.begin; j < second.end; j += j_run) {
            const Index pixel = ((origin + i) * axes_[1].source + axes_[1].origin + j) * axes_[2].source +
                                axes_[2].origin + third.begin;
            std::copy_n(sample + pixel * source_channels_, values,
                        buffer + i * row_values + (j * extents_[2] + third.begin) * source_channels_);
        }
    }
}

int Bands::parts(Index own_values) const {
    return parts_for(samples_ * bands_in_a_sample() / samples_per_band_, workers_, own_values);
}

Bands::Start Bands::start_of(Index sample, Index row) const {
    const auto& [first, second, third] = axes_;
    const Index source_row = sample * first.source + first.origin + row * first.step;
    const Index source_pixel = (source_row * second.source + second.origin) * third.source + third.origin;
    const Index target_row = sample * first.target + first.first_target + row * first.target_step;
    const Index target_pixel = (target_row * second.target + second.first_target) * third.target + third.first_target;
    return {source_pixel * source_channels_, target_pixel * target_channels_};
}

/// The band that starts with this one of the batch's, staged in `buffer` if it needs padding.
Band Bands::band_at(Index item, Index samples, bool has_next, const Real* source, Real* buffer) const {
    const auto& [first, second, third] = axes_;
    const Index source_values = first.source * second.source * third.source * source_channels_;
    const Index target_values = first.target * second.target * third.target * target_channels_;
    const Index sample = item / bands_in_a_sample();
    const Index row = item % bands_in_a_sample() * rows_per_band_;
    const Index rows = std::min(rows_per_band_, first.positions - row);
    for (Index i = 0; padded_ && i < samples; ++i) {
        stage(buffer + i * staged_values(), source + (sample + i) * source_values, row, rows);
    }
    const Start start = start_of(sample, row);
    const auto following = [&](Index image_rows, Index step, Index sample_values) {
        const Index row_values = sample_values / image_rows;
        const Index begin =
            (sample + samples - 1) * sample_values + std::min((row + rows) * step, image_rows) * row_values;
        return IndexRange{begin,
                          begin + (has_next ? samples * std::min(rows_per_band_ * step, image_rows) * row_values : 0)};
    };
    return {.source = padded_ ? buffer : source + start.source,
            .source_rows = std::span(source_rows_).first(samples * rows * second.positions * third.positions),
            .target = start.target,
            .target_rows = target_rows_.data(),
            .next_source = following(first.source, first.step, source_values),
            .next_target = following(first.target, first.target_step, target_values)};
}

void Bands::for_each(const Real* source, int parts, FunctionRef<void(int, int, const Band&)> body) const {
    const Index items = samples_ * bands_in_a_sample();
    std::fill_n(cleared_.part(), workers_, false);
    run_parts(workers_, parts, [&](int worker, int part) {
        Real* buffer = buffers_.part(worker);
        if (!std::exchange(cleared_.part()[worker], true)) {
            std::fill_n(buffer, samples_per_band_ * staged_values(), Real{0});
        }
        const IndexRange share = share_of(items, part, parts);
        const Index owners_end = share_of(items, part / (parts / workers_), workers_).end;
        for (Index item = share.begin; item < share.end; item += samples_per_band_) {
            const Index samples = std::min(samples_per_band_, share.end - item);
            body(worker, part, band_at(item, samples, item + samples < owners_end, source, buffer));
        }
    });
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
