// A convolution's input gradient as a product and then col2im, the adjoint of im2col. With a kernel of 2, the product
// gives dy[i] * w[0] and dy[i] * w[1] for every i, and col2im adds those to dx[i] and dx[i + 1].
#include "cpu/tuned/convolution.hpp"
#include "cpu/tuned/packing.hpp"
#include "general/image.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

constexpr Index values_in_cache = 1 << 17;

class Col2Im final : public LeadingKernel {
public:
    explicit Col2Im(Convolution pass) : pass_(std::move(pass)) { list_terms(pass_.window); }

    int workers() const override { return workers_; }

private:
    static constexpr Index least_rows = 48;  ///< of a product, where one sample has fewer

    /// For each pixel, where the positions and taps that reach it lie in what is sent.
    void list_terms(const Geometry& window) {
        const auto& axes = window.axes;
        const auto add_term = [&](const Point& output, const Point& tap) {
            const Index position = (output[0] * axes[1].output + output[1]) * axes[2].output + output[2];
            const Index tap_number = (tap[0] * axes[1].kernel + tap[1]) * axes[2].kernel + tap[2];
            terms_.push_back(position * columns_ + tap_number * pass_.targets);
        };
        terms_.reserve(positions_ * window.taps());
        for (Index i = 0; i < axes[0].input; ++i) {
            for (Index j = 0; j < axes[1].input; ++j) {
                for (Index k = 0; k < axes[2].input; ++k) {
                    for_each_window_on(window, {i, j, k}, add_term);
                    ends_.push_back(std::ssize(terms_));
                }
            }
        }
    }

    void execute() override {
        const Index taps = pass_.window.taps();
        parallel_for(pass_.sources, columns_ / 2, [&](IndexRange rows) {
            for (Index k = rows.begin; k < rows.end; ++k) {
                Real* row = filters_.part() + k * columns_;
                simd::transpose(row, pass_.targets, elements<Real>(pass_.weight) + k * pass_.targets * taps, taps,
                                pass_.targets, taps);
                std::fill(row + pass_.targets * taps, row + columns_, Real{0});
            }
        });
        const int parts = parts_for(pass_.samples / together_, workers_);
        run_parts(workers_, parts, [&](int worker, int part) {
            const IndexRange share = share_of(pass_.samples, part, parts);
            for (Index first = share.begin; first < share.end; first += together_) {
                multiply_and_sum(worker, first, std::min(together_, share.end - first));
            }
        });
    }

    void multiply_and_sum(int worker, Index first_sample, Index samples) const {
        simd::multiply({.a = elements<Real>(pass_.source) + first_sample * positions_ * pass_.sources,
                        .a_rows = std::span(source_rows_).first(samples * positions_),
                        .a_depths = depths_,
                        .b = filters_.part(),
                        .b_step = columns_,
                        .b_panel_step = simd::panel_width(),
                        .c = sent_.part(worker),
                        .c_rows = sent_rows_.data(),
                        .columns = columns_});
        const Index sample_values = pass_.window.input_pixels() * pass_.targets;
        for (Index i = 0; i < samples; ++i) {
            const Index start = (first_sample + i) * sample_values;
            Real* result = elements<Real>(pass_.target) + start;
            simd::sum_terms(result, sent_.part(worker) + i * positions_ * columns_, terms_.data(), ends_, pass_.targets,
                            elements<Real>(pass_.bias));
            if (pass_.relu) {
                simd::apply_relu(result, sample_values);
            }
            report(worker, {start, start + sample_values});
        }
    }

    Convolution pass_;
    Index positions_ = pass_.window.output_pixels();
    Index columns_ = round_up(pass_.window.taps() * pass_.targets, simd::lanes());
    int workers_ = workers_for(pass_.samples, (positions_ * columns_ * pass_.sources) / 16);
    /// Samples in one product.
    Index together_ = std::clamp<Index>(std::min(least_rows, values_in_cache / columns_) / positions_, 1,
                                        ceil_div(pass_.samples, workers_));
    Scratch<Real> filters_{*this, (pass_.sources * columns_)};
    /// With room for a vector load past the last pixel.
    Scratch<Real> sent_{*this, (together_ * positions_ * columns_) + simd::max_lanes, workers_};
    std::vector<Index> source_rows_ = multiples(together_ * positions_, pass_.sources);
    std::vector<Index> sent_rows_ = multiples(together_ * positions_, columns_);
    std::vector<Index> depths_ = multiples(pass_.sources, 1);
    std::vector<Index> terms_;  ///< as `sum_terms` takes them
    std::vector<Index> ends_;
};

}  // namespace

bool suits_col2im(const Convolution& pass) {
    constexpr Index least_samples = 4;  // to repay the table of terms
    const Geometry& window = pass.window;
    const Index channels = pass.targets;
    const auto sent = static_cast<double>(window.output_pixels()) * static_cast<double>(window.taps());
    if (pass.groups > 1 || pass.samples < least_samples || sent * static_cast<double>(channels) > values_in_cache) {
        return false;
    }
    const auto strides = static_cast<double>(window.axes[0].stride * window.axes[1].stride * window.axes[2].stride);
    const auto lanes = static_cast<double>(round_up(channels, simd::lanes()));
    const auto depth = static_cast<double>(pass.sources);
    const double direct = static_cast<double>(window.input_pixels() * window.taps()) / strides * depth * lanes;
    const double margin = channels < simd::panel_width() ? 1.2 : 2.25;  // Winograd's method may save that much
    return margin * sent * (depth * static_cast<double>(channels) + 4 * lanes) < direct;
}

Prepared col2im_kernel(const Convolution& pass) { return std::make_unique<Col2Im>(pass); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
