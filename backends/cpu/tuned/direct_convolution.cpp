// Direct convolution (implicit GEMM) on channels-last images. Register tiles read the padded image through offset
// tables, in place of an im2col copy: with 3 taps on one channel, row p of the left factor is x[p], x[p + 1], x[p + 2].
#include "cpu/tuned/address.hpp"
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/correlation.hpp"
#include "cpu/tuned/long_sums.hpp"
#include "cpu/tuned/pack.hpp"
#include "cpu/tuned/packed.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using Nothing = decltype(simd::Product::upcoming);

/// How a pass splits its channels into products.
struct Grouping {
    Index groups;
    Index sources;  ///< channels that each column sums over
    Index columns;

    Grouping(Index group_count, Index source_channels, Index target_channels)
        : groups(group_count), sources(source_channels / groups), columns(target_channels / groups) {}

    Index cost_per_position(Index taps) const { return groups * (taps * sources + 2) * ceil_div(columns, 32); }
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

/// One correlation of an image pass, with its weights as register tiles read them: by group, panel of columns, depth
/// and column.
struct Phase {
    Phase(Kernel& kernel, const ImageCall& pass, const Grouping& grouping, Correlation correlation, Index panel_values,
          Index panels)
        : bands(kernel, std::move(correlation), pass.source.shape()[0], pass.source.shape()[1], pass.target.shape()[1],
                grouping.cost_per_position(pass.geometry.window.taps())),
          taps(bands.taps(pass.geometry.window)),
          depths(offsets_in_weight_order(taps, grouping.sources)),
          weights(kernel, pass.weight, Form::filters, details(pass), std::ssize(depths) * panel_values, panels) {}

    std::vector<Index> details(const ImageCall& pass) const {
        std::vector<Index> all{pass.transposed ? 1 : 0, pass.geometry.groups};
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
    explicit DirectImage(ImageCall pass)
        : pass_(std::move(pass)),
          source_(pass_.source),
          target_(pass_.target),
          bias_(pass_.bias),
          grouping_(pass_.geometry.groups, pass_.source.shape()[1], pass_.target.shape()[1]),
          panel_(std::min(simd::panel_width(), round_up(grouping_.columns, simd::lanes()))),
          panels_(ceil_div(grouping_.columns, panel_)) {
        for (Correlation& correlation : correlations_of(pass_.geometry.window, pass_.transposed)) {
            phases_.emplace_back(*this, pass_, grouping_, std::move(correlation), panel_, grouping_.groups * panels_);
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
        const Index kernel = pass_.geometry.window.taps();
        const Index filter = pass_.weight.shape()[1] * kernel;
        parallel_for(grouping_.groups * panels_, depth * panel_, [&](IndexRange range) {
            for (Index item = range.begin; item < range.end; ++item) {
                const Index group = item / panels_;
                const Index column = item % panels_ * panel_;
                const Index columns = std::min(panel_, grouping_.columns - column);
                Real* to = phase.weights.part(item);
                if (!pass_.transposed) {
                    pack(to, panel_,
                         {weights + (group * grouping_.columns + column) * depth, depth, columns, 1, depth});
                    continue;
                }
                for (Index output = group * grouping_.sources; output < (group + 1) * grouping_.sources; ++output) {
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
        const Index channels = grouping_.groups * grouping_.columns;
        phase.bands.for_each(source, [&](int worker, const Band& band) {
            // Several phases interleave their pixels, so none finishes a run of them.
            const Index values = phases_.size() == 1 ? std::ssize(band.source_rows) * channels : 0;
            for (Index group = 0; group < grouping_.groups; ++group) {
                simd::multiply({.a = band.source + group * grouping_.sources,
                                .a_rows = band.source_rows,
                                .a_depths = phase.depths,
                                .b = phase.weights.part(group * panels_),
                                .b_step = panel_,
                                .b_panel_step = phase.weights.step(),
                                .c = results + band.target + group * grouping_.columns,
                                .c_rows = band.target_rows,
                                .columns = grouping_.columns,
                                .bias = bias != nullptr ? bias + group * grouping_.columns : nullptr,
                                .relu = pass_.relu,
                                .upcoming = group == 0 ? band.upcoming(source, results) : Nothing()});
            }
            report(worker, {band.target, band.target + values});
        });
    }

    ImageCall pass_;
    Address source_;
    Address target_;
    Address bias_;
    Grouping grouping_;
    Index panel_;
    Index panels_;
    std::vector<Phase> phases_;
};

/// The forward product with rows and depth exchanged: each weight is a row, and sums over positions.
class DirectFilter final : public Kernel {
public:
    explicit DirectFilter(FilterCall pass)
        : pass_(std::move(pass)),
          outputs_(pass_.dy.shape()[1]),
          step_(round_up(outputs_, simd::lanes())),
          grouping_(pass_.geometry.groups, pass_.x.shape()[1], outputs_),
          bands_(*this, forward_correlation(pass_.geometry.window), pass_.x.shape()[0], pass_.x.shape()[1], outputs_,
                 grouping_.cost_per_position(pass_.geometry.window.taps())),
          rows_(offsets_in_weight_order(bands_.taps(pass_.geometry.window), grouping_.sources)),
          sum_rows_(multiples(std::ssize(rows_), step_)),
          parts_(bands_.parts(std::ssize(rows_) * step_)),
          sums_(*this, std::ssize(rows_) * step_, parts_, bands_.most_in_a_part(parts_)) {}

private:
    void execute() override {
        const Real* source = elements<Real>(pass_.x);
        const Real* gradient = elements<Real>(pass_.dy);
        sums_.begin();
        bands_.for_each(source, parts_, [&](int /*worker*/, int part, const Band& band) {
            const LongSums::Target target = sums_.next(part);
            if (!target.accumulates && step_ > outputs_) {  // so that the spare columns hold no slow denormals
                std::fill_n(target.sums, std::ssize(rows_) * step_, Real{0});
            }
            for (Index group = 0; group < grouping_.groups; ++group) {
                simd::multiply({.a = band.source + group * grouping_.sources,
                                .a_rows = rows_,
                                .a_depths = band.source_rows,
                                .b = gradient + band.target + group * grouping_.columns,
                                .b_step = outputs_,
                                .b_panel_step = simd::panel_width(),
                                .c = target.sums + group * grouping_.columns,
                                .c_rows = sum_rows_.data(),
                                .columns = grouping_.columns,
                                .accumulate = target.accumulates,
                                .upcoming = group == 0 ? band.upcoming(source, gradient) : Nothing()});
            }
        });
        Real* result = elements<Real>(pass_.dweight);
        parallel_for(std::ssize(rows_), step_ * parts_, [&](IndexRange range) {
            const Index count = range.end - range.begin;
            const Real* totals = sums_.total(range.begin * step_, count * step_);
            simd::transpose(result + range.begin, std::ssize(rows_), totals + range.begin * step_, step_, count,
                            outputs_);
        });
    }

    FilterCall pass_;
    Index outputs_;
    Index step_;
    Grouping grouping_;
    Bands bands_;
    std::vector<Index> rows_;
    std::vector<Index> sum_rows_;
    int parts_;
    LongSums sums_;
};

}  // namespace

Prepared direct_kernel(ImageCall pass) { return std::make_unique<DirectImage>(std::move(pass)); }
Prepared direct_kernel(FilterCall pass) { return std::make_unique<DirectFilter>(std::move(pass)); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
