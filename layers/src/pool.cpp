#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/pool.hpp>

#include <cmath>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Call pool_call(std::string_view type, const Window& window) {
    return Call(type)
        .list(window.kernel())
        .option("stride", window.stride(), window.kernel())
        .pad(window)
        .option("dilation", window.dilation(), Ints(1))
        .option("ceil_mode", window.ceil_mode(), false);
}

/// The sum of each window. Where ceil mode cuts the last one short, a mean divides by less, so zeros fill it up.
Tensor window_sums(const Tensor& x, const Window& window) {
    const Index taps = element_count(window.kernel());
    if (!window.ceil_mode() || x.rank() != window.rank() + 2) {
        return detail::meanpool(x, window, true) * taps;
    }
    const Geometry geometry = window_geometry("LPPool", window, x.shape());
    Ints widths;
    for (const AxisGeometry& axis : std::span(geometry.axes).first(geometry.rank)) {
        widths.push_back(axis.before);
        widths.push_back((axis.output - 1) * axis.stride + axis.span() - axis.before - axis.input);
    }
    return meanpool(pad_from(x, 2, widths, {}), window.kernel(),
                    {.stride = window.stride(), .dilation = window.dilation()}) *
           taps;
}

Ints unit_lengths(const Tensor& x) { return Ints::filled(spatial_rank_of("pool", x), 1); }

}  // namespace

MaxPool::MaxPool(const Extents& window, const MaxPoolOptions& options)
    : Windowed(pool_window("MaxPool", window, options)) {}
Tensor MaxPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return detail::maxpool(x, window_); });
}
std::string MaxPool::describe() const { return pool_call("MaxPool", window_); }

MeanPool::MeanPool(const Extents& window, const MeanPoolOptions& options)
    : Windowed(pool_window("MeanPool", window, options)), count_include_pad_(options.count_include_pad) {}
Tensor MeanPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return detail::meanpool(x, window_, count_include_pad_); });
}
std::string MeanPool::describe() const {
    return pool_call("MeanPool", window_).option("count_include_pad", count_include_pad_, true);
}
std::string MeanPool::geometry() const { return window_text() + (count_include_pad_ ? ", count_include_pad" : ""); }

LPPool::LPPool(const Extents& window, double p, const LPPoolOptions& options)
    : Windowed(pool_window("LPPool", window, options)), p_(p) {
    if (!std::isfinite(p) || p <= 0) {
        throw ArgumentError("LPPool", text("p must be positive and finite, got ", p, ". For infinity use MaxPool."));
    }
}

Tensor LPPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        Tensor total = window_sums(pow(x, p_), window_);
        if (p_ == 1) {
            return total;
        }
        const Tensor is_zero = total == 0;
        return where(is_zero, 0, pow(where(is_zero, 1, total), 1 / p_));
    });
}

std::string LPPool::describe() const { return pool_call("LPPool", window_).argument(p_); }
std::string LPPool::geometry() const { return text(window_text(), ", p ", p_); }

AdaptiveMaxPool::AdaptiveMaxPool(const Extents& output) : output_(adaptive_output("AdaptiveMaxPool", output.lengths)) {}
Tensor AdaptiveMaxPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return adaptive_maxpool(x, output_); });
}
std::string AdaptiveMaxPool::describe() const { return Call("AdaptiveMaxPool").list(output_); }

AdaptiveMeanPool::AdaptiveMeanPool(const Extents& output)
    : output_(adaptive_output("AdaptiveMeanPool", output.lengths)) {}
Tensor AdaptiveMeanPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return adaptive_meanpool(x, output_); });
}
std::string AdaptiveMeanPool::describe() const { return Call("AdaptiveMeanPool").list(output_); }

Tensor GlobalMaxPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return adaptive_maxpool(x, unit_lengths(x)); });
}
Tensor GlobalMeanPool::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return adaptive_meanpool(x, unit_lengths(x)); });
}

}  // namespace fluxnn
