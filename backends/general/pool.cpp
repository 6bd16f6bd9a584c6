// Max and mean pooling from their definitions: windows of 2 take [1, 4, 2, 3] to [4, 3], or to [2.5, 2.5].
#include "general/arithmetic.hpp"
#include "general/image.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class T>
FLUXNN_SHARED Point first_maximum(const Image<T>& in, const ImagePosition& at, const WindowPixels& window) {
    Point argmax{window.axes[0].first, window.axes[1].first, window.axes[2].first};
    T best = in(at.sample, at.channel, argmax);
    window.for_each([&](const Point& pixel, const Point& /*tap*/) {
        const T value = in(at.sample, at.channel, pixel);
        if (beats(value, best)) {
            best = value;
            argmax = pixel;
        }
    });
    return argmax;
}

FLUXNN_SHARED double divisor(const WindowPixels& window, PoolKind kind) {
    double pixels = 1;
    for (const AxisPixels& axis : window.axes) {
        pixels *= static_cast<double>(counted_pixels(axis, kind));
    }
    return pixels;
}

Index cost_per_window(const Geometry& geometry) {
    return 32 + std::max(std::min(geometry.taps(), geometry.input_pixels()),
                         geometry.input_pixels() / geometry.output_pixels());
}

template <class T>
void forward(const Tensor& y, const Tensor& values, const Tensor& x, const PoolGeometry& pool) {
    const Image<T> out(y);
    const Image<T> source(values);
    const Image<T> in(pool.kind == PoolKind::max ? x : values);
    launch(y.device(), y.size(), cost_per_window(pool.window), [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = out.position(element);
        const WindowPixels window(pool.window, at.point);
        if (pool.kind == PoolKind::max) {
            out[element] = source(at.sample, at.channel, first_maximum(in, at, window));
            return;
        }
        double total = 0;
        window.for_each(
            [&](const Point& pixel, const Point& /*tap*/) { total += source(at.sample, at.channel, pixel); });
        out[element] = static_cast<T>(total / divisor(window, pool.kind));
    });
}

/// First finds each output's argmax, as a row-major position in its channel.
template <class T>
void max_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const Geometry& geometry) {
    const Tensor positions = empty(dy.shape(), DType::int64, dy.device(), dy.layout());
    const Image<Index> argmax(positions);
    const Image<T> values(x);
    launch(dy.device(), dy.size(), cost_per_window(geometry), [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = argmax.position(element);
        argmax[element] = input_position(geometry, first_maximum(values, at, WindowPixels(geometry, at.point)));
    });
    const Image<T> in(dx);
    const Image<T> out(dy);
    launch(dx.device(), dx.size(), 64, [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = in.position(element);
        const Index position = input_position(geometry, at.point);
        double total = 0;
        for_each_window_on(geometry, at.point, [&](const Point& output, const Point& /*tap*/) {
            if (argmax(at.sample, at.channel, output) == position) {
                total += out(at.sample, at.channel, output);
            }
        });
        in[element] = static_cast<T>(total);
    });
}

template <class T>
void mean_backward(const Tensor& dx, const Tensor& dy, const PoolGeometry& pool) {
    const Image<T> in(dx);
    const Image<T> out(dy);
    launch(dx.device(), dx.size(), 64, [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = in.position(element);
        double total = 0;
        for_each_window_on(pool.window, at.point, [&](const Point& output, const Point& /*tap*/) {
            total += out(at.sample, at.channel, output) / divisor(WindowPixels(pool.window, output), pool.kind);
        });
        in[element] = static_cast<T>(total);
    });
}

}  // namespace

void run_plain(const op::Pool& how, const OpCall& call) {
    const Tensor& y = call.outputs[op::Pool::y];
    with_floating_type(y.dtype(), [&]<class T>(T) {
        forward<T>(y, call.inputs[op::Pool::values], call.inputs[op::Pool::x], how.geometry);
    });
}

void run_plain(const op::PoolGradient& how, const OpCall& call) {
    const Tensor& dx = call.outputs[0];
    const Tensor& dy = call.inputs[op::PoolGradient::dy];
    with_floating_type(dx.dtype(), [&]<class T>(T) {
        if (how.geometry.kind == PoolKind::max) {
            max_backward<T>(dx, dy, call.inputs[op::PoolGradient::x_or_argmax], how.geometry.window);
        } else {
            mean_backward<T>(dx, dy, how.geometry);
        }
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
