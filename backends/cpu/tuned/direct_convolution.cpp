// Direct convolution (implicit GEMM) on channels-last images. Register tiles read the padded image through offset
// tables, in place of an im2col copy: with 3 taps on one channel, row p of the left factor is x[p], x[p + 1], x[p + 2].
#include "cpu/tuned/address.hpp"
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/correlation.hpp"
#include "cpu/tuned/long_sums.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using Nothing = decltype(simd::Product::upcoming);

Bands bands_of(Kernel& kernel, const Convolution& pass, Correlation correlation) {
    const Index cost = (pass.window.taps() * pass.sources + 2 * pass.groups) * ceil_div(pass.targets / pass.groups, 32);
    return {kernel, std::move(correlation), pass.samples, pass.sources, pass.targets, cost};
}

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

/// One correlation of an image pass, with its weights as register tiles read them: by group, panel of columns, depth
/// and column.
struct Phase {
    Phase(Kernel& kernel, const Convolution& pass, Correlation correlation, Index panel_values, Index panels)
        : bands(bands_of(kernel, pass, std::move(correlation))),
          taps(bands.taps(pass.window)),
          depths(offsets_in_weight_order(taps, pass.sources / pass.groups)),
          weights(kernel, pass.weight, Form::filters, details(pass), std::ssize(depths) * panel_values, panels) {}

    std::vector<Index> details(const Convolution& pass) const {
        std::vector<Index> all{pass.transposed ? 1 : 0, pass.groups};
        std::ranges::transform(taps, std::back_inserter(all), &Tap::index);
        return all;
    }

    Bands bands;
    std::vector<Tap> taps;
    std::vector<Index> depths;
    Packed weights;
};

class DirectImage final : public LeadingKernel {
public:
    explicit DirectImage(Convolution pass) : pass_(std::move(pass)) {
        for (Correlation& correlation : correlations_of(pass_.window, pass_.transposed)) {
            phases_.emplace_back(*this, pass_, std::move(correlation), panel_, pass_.groups * panels_);
            if (phases_.back().weights.wants_filling_now()) {
                pack_weights(phases_.back());
            }
        }
    }

    int workers() const override { return phases_.front().bands.workers(); }

private:
    void execute() override {
        for (const Phase& phase : phases_) {
            if (phase.weights.wants_filling_in_runs()) {
                pack_weights(phase);
            }
            correlate(phase);
        }
    }

    void pack_weights(const Phase& phase) const {
        const Real* weights = elements<Real>(pass_.weight);
        const Index depth = std::ssize(phase.depths);
        const Index kernel = pass_.window.taps();
        const Index filter = pass_.weight.shape()[1] * kernel;
        parallel_for(pass_.groups * panels_, depth * panel_, [&](IndexRange range) {
            for (Index item = range.begin; item < range.end; ++item) {
                const Index group = item / panels_;
                const Index column = item % panels_ * panel_;
                const Index columns = std::min(panel_, columns_ - column);
                Real* to = phase.weights.part(item);
                if (!pass_.transposed) {
                    pack(to, panel_, {weights + (group * columns_ + column) * depth, depth, columns, 1, depth});
                    continue;
                }
                for (Index output = group * group_sources_; output < (group + 1) * group_sources_; ++output) {
                    for (const Tap& tap : phase.taps) {
                        pack(to, panel_,
                             {weights + output * filter + column * kernel + tap.index, 1, columns, 0, kernel});
                        to += panel_;
                    }
                }
            }
        });
    }

    void correlate(const Phase& phase) const {
        const Real* bias = bias_.floats();
        const Real* source = source_.floats();
        Real* results = target_.floats();
        phase.bands.for_each(source, [&](int worker, const Band& band) {
            // Several phases interleave their pixels, so none finishes a run of them.
            const Index values = phases_.size() == 1 ? std::ssize(band.source_rows) * pass_.targets : 0;
            for (Index group = 0; group < pass_.groups; ++group) {
                simd::multiply({.a = band.source + group * group_sources_,
                                .a_rows = band.source_rows,
                                .a_depths = phase.depths,
                                .b = phase.weights.part(group * panels_),
                                .b_step = panel_,
                                .b_panel_step = phase.weights.step(),
                                .c = results + band.target + group * columns_,
                                .c_rows = band.target_rows,
                                .columns = columns_,
                                .bias = bias != nullptr ? bias + group * columns_ : nullptr,
                                .relu = pass_.relu,
                                .upcoming = group == 0 ? band.upcoming(source, results) : Nothing()});
            }
            report(worker, {band.target, band.target + values});
        });
    }

    Convolution pass_;
    Address source_{pass_.source};
    Address target_{pass_.target};
    Address bias_{pass_.bias};
    Index group_sources_ = pass_.sources / pass_.groups;
    Index columns_ = pass_.targets / pass_.groups;
    Index panel_ = std::min(simd::panel_width(), round_up(columns_, simd::lanes()));
    Index panels_ = ceil_div(columns_, panel_);
    std::vector<Phase> phases_;
};

/// The forward product with rows and depth exchanged: each weight is a row, and sums over positions.
class DirectFilter final : public Kernel {
public:
    explicit DirectFilter(Convolution pass) : pass_(std::move(pass)) {}

private:
    void execute() override {
        const Real* source = elements<Real>(pass_.source);
        const Real* gradient = elements<Real>(pass_.target);
        sums_.begin();
        bands_.for_each(source, parts_, [&](int /*worker*/, int part, const Band& band) {
            const LongSums::Target target = sums_.next(part);
            if (!target.accumulates && step_ > pass_.targets) {  // so that the spare columns hold no slow denormals
                std::fill_n(target.sums, std::ssize(rows_) * step_, Real{0});
            }
            for (Index group = 0; group < pass_.groups; ++group) {
                simd::multiply({.a = band.source + group * group_sources_,
                                .a_rows = rows_,
                                .a_depths = band.source_rows,
                                .b = gradient + band.target + group * columns_,
                                .b_step = pass_.targets,
                                .b_panel_step = simd::panel_width(),
                                .c = target.sums + group * columns_,
                                .c_rows = sum_rows_.data(),
                                .columns = columns_,
                                .accumulate = target.accumulates,
                                .upcoming = group == 0 ? band.upcoming(source, gradient) : Nothing()});
            }
        });
        Real* result = elements<Real>(pass_.weight);
        parallel_for(std::ssize(rows_), step_ * parts_, [&](IndexRange range) {
            const Index count = range.end - range.begin;
            const Real* totals = sums_.total(range.begin * step_, count * step_);
            simd::transpose(result + range.begin, std::ssize(rows_), totals + range.begin * step_, step_, count,
                            pass_.targets);
        });
    }

    Convolution pass_;
    Index step_ = round_up(pass_.targets, simd::lanes());
    Index group_sources_ = pass_.sources / pass_.groups;
    Index columns_ = pass_.targets / pass_.groups;
    Bands bands_ = bands_of(*this, pass_, forward_correlation(pass_.window));
    std::vector<Index> rows_ = offsets_in_weight_order(bands_.taps(pass_.window), group_sources_);
    std::vector<Index> sum_rows_ = multiples(std::ssize(rows_), step_);
    int parts_ = bands_.parts(std::ssize(rows_) * step_);
    LongSums sums_{*this, std::ssize(rows_) * step_, parts_, bands_.most_in_a_part(parts_)};
};

}  // namespace

Prepared direct_kernel(const Convolution& pass) { return kernel_of<DirectImage, DirectFilter>(pass); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
