// Fourier transforms, as matrix products.
#include <fluxnn/pad.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/scan.hpp>
#include <fluxnn/spectra.hpp>

#include <cmath>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// The imaginary part of a real signal is none.
struct Complex {
    Tensor real;
    Tensor imaginary;

    template <class Change>
    Complex changed(const Change& change) const {
        return {change(real), imaginary.is_none() ? imaginary : change(imaginary)};
    }

    /// By another one, with this kind of product.
    Complex times(const Complex& by, Tensor (*product)(In, In)) const {
        const Complex own{product(real, by.real), product(real, by.imaginary)};
        return imaginary.is_none()
                   ? own
                   : Complex{own.real - product(imaginary, by.imaginary), own.imaginary + product(imaginary, by.real)};
    }
};

Complex parts_of_numbers(const Tensor& x) {
    require<ShapeError>(x.rank() >= 2 && (x.shape()[-1] == 1 || x.shape()[-1] == 2),
                        "expected a last axis of 1 or 2, got shape ", x.shape());
    require(is_floating(x.dtype()), "expected floats, got ", x.dtype());
    const Tensors parts = unstack(x, -1);
    return {parts[0], parts.size() == 2 ? parts[1] : Tensor()};
}

Tensor flatten_all(In x) { return reshape(x, {x.size()}); }

Complex roots(Index rows, Index columns, Index n, int sign, In like) {
    const auto [real, imaginary] = roots_of_unity(rows, columns, n, sign, like);
    return {real, imaginary};
}

/// The first `bins` sums along the last axis. A long one is two sets of short ones, as Cooley and Tukey have it.
Complex transform(const Complex& x, Index bins, int sign) {
    constexpr Index longest_matrix = 512;
    constexpr Index longest_prime = 4096;
    const Index n = x.real.shape()[-1];
    Index rows = n <= longest_matrix ? 1 : static_cast<Index>(std::sqrt(n));
    while (n % rows != 0) {
        --rows;
    }
    if (rows == 1) {
        require(n <= longest_prime, "its length has the prime factor ", n, ", and none may be above ", longest_prime);
        return x.times(roots(n, bins, n, sign, x.real), matmul);
    }
    const Shape shape = x.real.shape();
    const Index columns = n / rows;
    const Complex grid = x.changed([&](In part) { return transpose(reshape(part, {part.size() / n, rows, columns})); });
    const Complex turned =
        transform(grid, rows, sign).times(roots(columns, rows, n, sign, x.real), [](In a, In b) { return a * b; });
    return transform(turned.changed([](In part) { return transpose(part); }), columns, sign).changed([&](In part) {
        return slice(reshape(transpose(part), shape), -1, 0, bins);
    });
}

Tensor with_length_of(In x, Index length) {
    Ints widths = Ints::filled(2 * x.rank(), 0);
    widths[-1] = length - x.shape()[-1];
    return widths[-1] > 0 ? pad(x, widths) : slice(x, -1, 0, length);
}

Tensor fourier(At at) {
    Complex x = parts_of_numbers(at[0]);
    const Index axis = checked_axis("", at.node.opset < 20 ? at.integer("axis") : at.integer(2, -2), at.rank(0));
    require(axis < x.real.rank(), "its axis is that of the real and imaginary parts");
    const bool inverse = at.flag("inverse");
    const bool from_half = inverse && at.flag("onesided");
    const Index given = x.real.shape()[axis];
    const Index n = at.integer(1, from_half ? 2 * (given - 1) : given);
    require(n > 0, "its length is ", n);
    const Index last = x.real.rank() - 1;
    x = x.changed([&](In part) { return with_length_of(with_axis_moved(part, axis, last), n); });
    if (from_half) {
        // Each bin between the ends stands for its mirror image too.
        const Tensor twice = 2 * arange(n, options_of(x.real));
        x = x.changed([&](In part) { return where(twice > n, 0, where((twice > 0) & (twice < n), 2 * part, part)); });
    }
    const Complex y =
        transform(x, at.flag("onesided") && !inverse ? n / 2 + 1 : n, inverse ? 1 : -1).changed([&](In part) {
            return with_axis_moved(inverse ? part / n : part, last, axis);
        });
    return from_half ? unsqueeze(y.real, -1) : stack({y.real, y.imaginary}, -1);
}

Tensor short_time_fourier(At at) {
    const Complex x = parts_of_numbers(at.rank(0) == 2 ? unsqueeze(at[0], 2) : at[0]);
    require<ShapeError>(x.real.rank() == 2 && (!at.has(2) || at.rank(2) == 1),
                        "expected a batch of signals, and a vector as the window");
    const Index length = x.real.shape()[1];
    const Index step = at.integer(1);
    const Index n = at.integer(3, at.has(2) ? at.shape(2)[0] : length);
    require(step > 0 && n > 0 && (!at.has(2) || at.shape(2)[0] == n), "its step, frame length and window do not fit");
    require<ShapeError>(n <= length, "a frame of ", n, " is longer than the signal of ", length);
    const Index count = (length - n) / step + 1;
    const TensorOptions integers = at.options(DType::int64);
    const Tensor places = flatten_all(unsqueeze(arange(count, integers) * step, 1) + arange(n, integers));
    const Complex frames = x.changed([&](In part) {
        const Tensor own = reshape(take(part, 1, places), {part.shape()[0], count, n});
        return at.has(2) ? own * at[2] : own;
    });
    const Complex y = transform(frames, at.flag("onesided") ? n / 2 + 1 : n, -1);
    return stack({y.real, y.imaginary}, -1);
}

}  // namespace

Operators spectrum_operators() {
    return {
        {"DFT", "data host? host?", "axis=1 inverse=0|1 onesided=0|1", fourier, Placement::device},
        {"STFT", "data host statistic? host?", "onesided=1|0", short_time_fourier, Placement::device},
    };
}

}  // namespace fluxnn::detail::onnx_import
