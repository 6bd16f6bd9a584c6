// Convolution with few channels, at stride 1. A band is taken apart into a plane for each channel, and vectors run
// along positions: each weight multiplies a plane, shifted by its tap. Positions between two lines are computed too,
// and dropped.
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/correlation.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// The most positions at a time, so that the planes stay in L1.
constexpr Index planar_stretch = 1024;

class PlanarImage final : public LeadingKernel {
public:
    explicit PlanarImage(Convolution pass) : pass_(std::move(pass)) {
        for (Index channel = 0; channel < pass_.sources; ++channel) {
            for (const Tap& tap : taps_) {
                offsets_.push_back(channel * source_step_ + tap.offset / pass_.sources);
            }
        }
    }

    int workers() const override { return bands_.workers(); }

private:
    static Index room_for(Index count) { return round_up(count, simd::max_panel_width) + 5 * simd::max_lanes; }

    void execute() override {
        const simd::Shifts shifts{
            offsets_,    elements<Real>(pass_.weight), elements<Real>(pass_.bias), pass_.relu, pass_.targets,
            target_step_};
        Real* results = elements<Real>(pass_.target);
        bands_.for_each(elements<Real>(pass_.source), [&](int worker, const Band& band) {
            const Index count = std::ssize(band.source_rows);
            const Index line = pass_.window.rank == 1 ? std::min(count, pass_.window.axes[0].output)
                                                      : pass_.window.axes[pass_.window.rank - 1].output;
            for (Index first = 0, end = 0; first < count; first = end) {
                const auto fits = [&] {
                    return band.source_rows[end + line - 1] - band.source_rows[first] < planar_stretch * pass_.sources;
                };
                for (end = first + line; end < count && fits();) {
                    end += line;
                }
                run_lines(shifts, band, {first, end}, line, results, worker);
            }
            report(worker, {band.target, band.target + count * pass_.targets});
        });
    }

    void run_lines(const simd::Shifts& shifts, const Band& band, IndexRange positions, Index line, Real* results,
                   int worker) const {
        const Index channels = pass_.sources;
        const Index origin = band.source_rows[positions.begin];
        const Index stretch = (band.source_rows[positions.end - 1] - origin) / channels + 1;
        Real* sources = sources_.part(worker);
        Real* targets = targets_.part(worker);
        if (channels == 1) {
            std::copy_n(band.source + origin, stretch + reach_, sources);
        } else {
            simd::transpose(sources, source_step_, band.source + origin, channels, stretch + reach_, channels);
        }
        simd::sum_shifts(shifts, targets, sources, round_up(stretch, simd::max_panel_width));
        for (Index at = positions.begin; at < positions.end; at += line) {
            simd::transpose(results + band.target + band.target_rows[at], pass_.targets,
                            targets + (band.source_rows[at] - origin) / channels, target_step_, pass_.targets, line);
        }
    }

    Convolution pass_;
    Bands bands_{*this,         forward_correlation(pass_.window),          pass_.samples, pass_.sources,
                 pass_.targets, pass_.window.taps() * pass_.sources / 2 + 2};
    std::vector<Tap> taps_ = bands_.taps(pass_.window);
    Index reach_ = taps_.back().offset / pass_.sources;
    Index stretch_ = std::max(planar_stretch, pass_.window.rank == 1 ? bands_.most_positions()
                                                                     : pass_.window.axes[pass_.window.rank - 1].output);
    Index source_step_ = room_for(stretch_ + reach_);
    Index target_step_ = room_for(stretch_);
    Scratch<Real> sources_{*this, (pass_.sources * source_step_), bands_.workers()};
    Scratch<Real> targets_{*this, (pass_.targets * target_step_), bands_.workers()};
    std::vector<Index> offsets_;
};

}  // namespace

bool suits_planar(const Convolution& pass) {
    const Geometry& window = pass.window;
    Index reach = 0;  // from a window's first pixel to its last
    for (const AxisGeometry& axis : window.axes) {
        reach = std::min(reach, planar_stretch) * (axis.output + axis.span() - 1) + axis.span() - 1;
    }
    const AxisGeometry& last = window.axes[window.rank - 1];
    return !pass.transposed && !pass.of_filter && pass.groups == 1 && 4 * pass.targets <= 3 * simd::lanes() &&
           pass.sources <= 32 && window.taps() >= 3 && window.taps() * pass.sources >= 9 &&
           window.output_pixels() >= 256 && last.output >= 3 * last.span() && reach < planar_stretch / 2 &&
           std::ranges::all_of(window.axes, [](const AxisGeometry& axis) { return axis.stride == 1; });
}

Prepared planar_kernel(const Convolution& pass) { return std::make_unique<PlanarImage>(pass); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
