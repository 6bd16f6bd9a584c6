// Batch norm on channels-last memory: two passes forward and two back, with the activation in them.
#include <numeric>

#include "cpu/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

bool is_covered(const Tensor& x) {
    return x.dtype() == DType::float32 && is_dense(x, Layout::channels_last) && has_slack(x);
}

/// An array whose channels repeat with a period of whole vectors, and its per-channel numbers repeated likewise.
class ChannelPasses {
public:
    ChannelPasses(const Tensor& x, const Normalisation& norm)
        : norm_(norm),
          x_(elements<float>(x)),
          size_(x.size()),
          channels_(x.shape()[1]),
          period_(round_up(128, std::lcm(channels_, Index{16}))),
          workers_(workers_for(ceil_div(size_, period_), period_ / 2)),
          parts_(parts_for(size_ / (period_ * periods_per_run), workers_, 4 * period_)),
          tables_(period_, table_count),
          map_{table(0), table(1), table(2), period_, norm.activation == FusedActivation::relu} {}

    Index count() const { return size_ / channels_; }

    double inverse_deviation(Index c) const {
        return norm_.variance.is_none() ? 1 : 1 / std::sqrt(elements<float>(norm_.variance)[c] + norm_.eps);
    }

    void use_statistics() const {
        const auto entry = [](const Tensor& values, Index c, float usual) {
            return values.is_none() ? usual : elements<float>(values)[c];
        };
        fill(0, [&](Index c) { return entry(norm_.mean, c, 0); });
        fill(1, [&](Index c) { return entry(norm_.weight, c, 1) * inverse_deviation(c); });
        fill(2, [&](Index c) { return entry(norm_.bias, c, 0); });
    }

    /// One pass, around a centre guessed from a few rows, which keeps the squares from cancelling.
    void measure() const {
        const Index rows = std::min<Index>(count(), 31);
        fill(0, [&](Index c) {
            double total = 0;
            for (Index row = 0; row < rows; ++row) {
                total += x_[row * count() / rows * channels_ + c];
            }
            return total / static_cast<double>(rows);
        });
        const std::vector<double> moments = averages(nullptr);
        for (Index c = 0; c < channels_; ++c) {
            elements<float>(norm_.mean)[c] = static_cast<float>(map_.centre[c] + moments[c]);
            elements<float>(norm_.variance)[c] =
                static_cast<float>(std::max(moments[channels_ + c] - moments[c] * moments[c], 0.0));
        }
    }

    void write(float* y) const {
        for_each_run(true, [&](int /*part*/, Index first, Index length) {
            simd::map_channels(map_, y + first, x_ + first, length);
            if (!map_.relu && norm_.activation != FusedActivation::identity) {
                simd::activate(y + first, y + first, length, norm_.activation);
            }
        });
    }

    void write_gradients(const NormGradients& out, const float* dy) const {
        const std::vector<double> means = averages(dy);
        for (Index c = 0; c < channels_; ++c) {
            elements<float>(out.dbias)[c] = static_cast<float>(means[c] * static_cast<double>(count()));
            elements<float>(out.dweight)[c] =
                static_cast<float>(means[channels_ + c] * inverse_deviation(c) * static_cast<double>(count()));
        }
        fill(3, [&](Index c) { return means[c]; });
        fill(4, [&](Index c) { return means[channels_ + c] * inverse_deviation(c) * inverse_deviation(c); });
        auto* dx = elements<float>(out.dx);
        for_each_run(true, [&](int /*part*/, Index first, Index length) {
            simd::batch_norm_gradient(map_, table(3), dx + first, dy + first, x_ + first, length);
        });
    }

private:
    static constexpr Index table_count = 5;
    static constexpr Index periods_per_run = 128;  ///< so that no float32 sum gets long

    float* table(Index which) const { return tables_.part(which); }

    template <class Value>
    void fill(Index which, const Value& value) const {
        float* entries = table(which);
        for (Index c = 0; c < period_; ++c) {
            entries[c] = c < channels_ ? static_cast<float>(value(c)) : entries[c - channels_];
        }
    }

    /// A second pass goes `backwards`, to start with what the first left in cache.
    template <class Body>
    void for_each_run(bool backwards, const Body& body) const {
        const int each = parts_ / workers_;
        run_parts(workers_, parts_, [&](int /*worker*/, int turn) {
            const int part = backwards ? turn / each * each + each - 1 - turn % each : turn;
            const IndexRange share = share_of(ceil_div(size_, period_), part, parts_);
            const Index runs = ceil_div(share.end - share.begin, periods_per_run);
            for (Index run = 0; run < runs; ++run) {
                const Index first = share.begin + (backwards ? runs - 1 - run : run) * periods_per_run;
                body(part, first * period_,
                     std::min(std::min(first + periods_per_run, share.end) * period_, size_) - first * period_);
            }
        });
    }

    /// For each channel the mean of a value, then for each the mean of it times the centred x. See `sum_channels`.
    std::vector<double> averages(const float* dy) const {
        const Scratch<float> sums(2 * period_, parts_);
        const Scratch<double> totals(2 * period_, parts_);
        std::fill_n(totals.part(0), 2 * period_ * parts_, 0.0);
        for_each_run(false, [&](int part, Index first, Index length) {
            std::fill_n(sums.part(part), 2 * period_, 0.0F);
            simd::sum_channels(map_, sums.part(part), dy != nullptr ? dy + first : nullptr, x_ + first, length);
            std::transform(totals.part(part), totals.part(part + 1), sums.part(part), totals.part(part), std::plus<>());
        });
        std::vector<double> means(2 * channels_);
        for (Index first = 0; first < 2 * period_ * parts_; first += channels_) {
            double* to = &means[first / period_ % 2 * channels_];
            for (Index c = 0; c < channels_; ++c) {
                to[c] += totals.part(0)[first + c] / static_cast<double>(count());
            }
        }
        return means;
    }

    const Normalisation& norm_;
    const float* x_;
    Index size_;
    Index channels_;
    Index period_;
    int workers_;
    int parts_;
    Scratch<float> tables_;
    simd::ChannelMap map_;
};

}  // namespace

void TunedBackend::normalise(const Tensor& y, const Tensor& x, const Normalisation& norm) {
    if (!is_covered(x)) {
        HostBackend::normalise(y, x, norm);
        return;
    }
    const ChannelPasses passes(x, norm);
    passes.use_statistics();
    passes.write(elements<float>(y));
}

void TunedBackend::batch_norm(const Tensor& y, const Tensor& x, const Normalisation& norm) {
    if (!is_covered(x)) {
        HostBackend::batch_norm(y, x, norm);
        return;
    }
    ChannelPasses(x, norm).measure();
    normalise(y, x, norm);
}

void TunedBackend::batch_norm_backward(const NormGradients& out, const Tensor& dy, const Tensor& x, const Tensor& y,
                                       const Normalisation& norm) {
    if (!is_covered(x) || !has_slack(dy)) {
        HostBackend::batch_norm_backward(out, dy, x, y, norm);
        return;
    }
    const bool curved = norm.activation == FusedActivation::tanh || norm.activation == FusedActivation::sigmoid;
    if (curved) {
        epilogue_backward(out.dx, {}, dy, y, norm.activation, 1);
    }
    const ChannelPasses passes(x, norm);
    passes.use_statistics();
    passes.write_gradients(out, elements<float>(curved ? out.dx : dy));
}

}  // namespace fluxnn::detail::cpu
