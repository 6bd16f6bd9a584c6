// Depthwise convolution on channels-last images. It reads them where they lie, and skips the taps that meet padding.
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/correlation.hpp"
#include "cpu/tuned/long_sums.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// The taps that lie inside the source, from this position.
IndexRange taps_inside(const AxisCorrelation& axis, Index position) {
    const Index origin = axis.origin + position * axis.step;
    const auto first_from = [&](Index pixel) {
        return std::ranges::lower_bound(axis.taps, pixel - origin, {}, &Tap::offset) - axis.taps.begin();
    };
    return {first_from(0), first_from(axis.source)};
}

/// A correlation over a batch, cut into lines along its innermost axis.
class Lines {
public:
    Lines(Kernel& kernel, Correlation correlation, const Geometry& window, const Shape& shape, Index weight_step)
        : axes_(std::move(correlation)), channels_(shape[1]) {
        // The axes that the image lacks have one pixel, and move to the front.
        std::rotate(axes_.begin(), axes_.begin() + window.rank, axes_.end());
        Index source_step = channels_;
        for (int i = max_spatial_rank - 1; i >= 0; --i) {
            for (const Tap& tap : axes_[i].taps) {
                taps_[i].push_back({(axes_[i].origin + tap.offset) * source_step, tap.index * weight_step});
            }
            source_steps_[i] = axes_[i].step * source_step;
            source_step *= axes_[i].source;
            weight_step *= window.axes[(i + window.rank) % max_spatial_rank].kernel;
        }
        sample_values_ = source_step;
        for (int i = 0; i < 2; ++i) {
            for (Index position = 0; position < axes_[i].positions; ++position) {
                inside_[i].push_back(taps_inside(axes_[i], position));
            }
        }
        pieces_ = ceil_div(inner().positions, longest_line);
        count_ = shape[0] * axes_[0].positions * axes_[1].positions * pieces_;
        const Index outer_taps = std::ssize(taps_[0]) * std::ssize(taps_[1]);
        workers_ = workers_for(count_, ceil_div(inner().positions, pieces_) * ceil_div(channels_, 16) *
                                           (outer_taps * std::ssize(taps_[2]) + 2));
        outer_taps_ = Scratch<Tap>(kernel, outer_taps, workers_);
    }

    const AxisCorrelation& inner() const { return axes_[2]; }
    int workers() const { return workers_; }
    int parts(Index own_values = 0) const { return parts_for(ceil_div(count_, 16), workers_, own_values); }
    Index most_in_a_part(int parts) const { return ceil_div(count_, parts); }

    /// Calls `body(worker, part, line, target)` for every line, where `target` is the offset of its position 0.
    template <class Body>
    void for_each(const Real* source, int parts, const Body& body) const {
        run_parts(workers_, parts, [&](int worker, int part) {
            const IndexRange share = share_of(count_, part, parts);
            for (Index item = share.begin; item < share.end; ++item) {
                const Index row = item / pieces_;
                const Index j = row % axes_[1].positions;
                const Index i = row / axes_[1].positions % axes_[0].positions;
                const Index sample = row / axes_[1].positions / axes_[0].positions;
                const simd::DepthwiseLine line{.source = source + sample * sample_values_,
                                               .source_step = source_steps_[2],
                                               .target_step = inner().target_step * channels_,
                                               .channels = channels_,
                                               .positions = piece(item % pieces_),
                                               .outer_taps = list_outer_taps(outer_taps_.part(worker), i, j),
                                               .taps = taps_[2]};
                body(worker, part, line,
                     target_pixel(2, target_pixel(1, target_pixel(0, sample, i), j), 0) * channels_);
            }
        });
    }

private:
    static constexpr Index longest_line = 128;

    IndexRange piece(Index index) const {
        return {index * longest_line, std::min((index + 1) * longest_line, inner().positions)};
    }

    Index target_pixel(int axis, Index outer_pixel, Index position) const {
        return outer_pixel * axes_[axis].target + axes_[axis].first_target + position * axes_[axis].target_step;
    }

    std::span<const Tap> list_outer_taps(Tap* list, Index i, Index j) const {
        const Index origin = i * source_steps_[0] + j * source_steps_[1];
        Tap* end = list;
        for (Index a = inside_[0][i].begin; a < inside_[0][i].end; ++a) {
            for (Index b = inside_[1][j].begin; b < inside_[1][j].end; ++b) {
                *end++ = {origin + taps_[0][a].offset + taps_[1][b].offset, taps_[0][a].index + taps_[1][b].index};
            }
        }
        return {list, end};
    }

    Correlation axes_;
    Index channels_;
    Index sample_values_;
    Index pieces_;
    Index count_;
    int workers_;
    std::array<Index, max_spatial_rank> source_steps_{};
    std::array<std::vector<Tap>, max_spatial_rank> taps_;
    std::array<std::vector<IndexRange>, 2> inside_;  ///< for each position of the outer axes
    Scratch<Tap> outer_taps_;
};

/// The positions from which each tap lies inside the source.
std::vector<IndexRange> reaches_of(const AxisCorrelation& axis) {
    std::vector<IndexRange> reaches;
    for (const Tap& tap : axis.taps) {
        const auto first_at = [&](Index pixel) {
            return std::min(ceil_div(std::max<Index>(pixel - axis.origin - tap.offset, 0), axis.step), axis.positions);
        };
        reaches.push_back({first_at(0), first_at(axis.source)});
    }
    return reaches;
}

std::vector<simd::Stretch> stretches_of(const AxisCorrelation& axis) {
    std::vector<Index> edges{0, axis.positions};
    for (const IndexRange reach : reaches_of(axis)) {
        edges.insert(edges.end(), {reach.begin, reach.end});
    }
    std::ranges::sort(edges);
    std::vector<simd::Stretch> stretches;
    for (std::size_t i = 1; i < edges.size(); ++i) {
        if (edges[i - 1] < edges[i]) {
            stretches.push_back({{edges[i - 1], edges[i]}, taps_inside(axis, edges[i - 1])});
        }
    }
    return stretches;
}

class DepthwiseImage final : public LeadingKernel {
public:
    explicit DepthwiseImage(Convolution pass) : pass_(std::move(pass)) {
        const Geometry& window = pass_.window;
        for (Correlation& correlation : correlations_of(window, pass_.transposed)) {
            phases_.emplace_back(*this, std::move(correlation), window, pass_.source.shape(), step_);
            stretches_.push_back(stretches_of(phases_.back().inner()));
        }
        if (weights_.wants_filling_now()) {
            pack_weights();
        }
    }

    int workers() const override { return phases_.front().workers(); }

private:
    void pack_weights() const {
        const Index taps = pass_.window.taps();
        pack(weights_.part(), step_, {elements<Real>(pass_.weight), taps, pass_.groups, 1, taps});
    }

    void execute() override {
        if (weights_.wants_filling_in_runs()) {
            pack_weights();
        }
        for (std::size_t i = 0; i < phases_.size(); ++i) {
            correlate(phases_[i], stretches_[i]);
        }
    }

    void correlate(const Lines& lines, std::span<const simd::Stretch> stretches) const {
        Real* results = elements<Real>(pass_.target);
        const Real* bias = elements<Real>(pass_.bias);
        lines.for_each(elements<Real>(pass_.source), lines.parts(),
                       [&](int worker, int /*part*/, const simd::DepthwiseLine& line, Index target) {
                           simd::correlate_line(line, stretches, results + target, weights_.part(), bias, pass_.relu);
                           const auto pixel = [&](Index position) { return target + position * line.target_step; };
                           if (phases_.size() == 1 && line.target_step == pass_.groups) {
                               report(worker, {pixel(line.positions.begin), pixel(line.positions.end)});
                           }
                       });
    }

    Convolution pass_;
    Index step_ = round_up(pass_.groups, simd::lanes());
    Packed weights_{*this, pass_.weight, Form::channels, {}, pass_.window.taps() * step_};  ///< by tap and channel
    std::vector<Lines> phases_;
    std::vector<std::vector<simd::Stretch>> stretches_;
};

class DepthwiseFilter final : public Kernel {
public:
    explicit DepthwiseFilter(Convolution pass) : pass_(std::move(pass)) {}

private:
    void execute() override {
        const Real* gradient = elements<Real>(pass_.target);
        sums_.begin();
        lines_.for_each(elements<Real>(pass_.source), parts_,
                        [&](int /*worker*/, int part, const simd::DepthwiseLine& line, Index target) {
                            const LongSums::Target sums = sums_.next(part);
                            if (!sums.accumulates) {
                                std::fill_n(sums.sums, taps_ * step_, Real{0});
                            }
                            simd::add_line_to_filter(line, reaches_, gradient + target, sums.sums);
                        });
        simd::transpose(elements<Real>(pass_.weight), taps_, sums_.total(0, taps_ * step_), step_, taps_, pass_.groups);
    }

    Convolution pass_;
    Index taps_ = pass_.window.taps();
    Index step_ = round_up(pass_.groups, simd::lanes());
    Lines lines_{*this, forward_correlation(pass_.window), pass_.window, pass_.source.shape(), step_};
    std::vector<IndexRange> reaches_ = reaches_of(lines_.inner());
    int parts_ = lines_.parts(taps_ * step_);
    LongSums sums_{*this, (taps_ * step_), parts_, lines_.most_in_a_part(parts_)};
};

}  // namespace

Prepared depthwise_kernel(const Convolution& pass) { return kernel_of<DepthwiseImage, DepthwiseFilter>(pass); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
