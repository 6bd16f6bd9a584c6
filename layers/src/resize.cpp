#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/resize.hpp>

#include <cmath>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// One number as it is, and several in braces.
std::string numbers_text(const std::vector<double>& numbers) {
    return numbers.size() > 1 ? '{' + comma_list(numbers) + '}' : comma_list(numbers);
}

/// The positions come from ops on the device, so that a captured step needs nothing from the host.
Tensor resampled(const Tensor& x, Index axis, Index length, UpsampleMode mode, bool align_corners) {
    const Index n = x.shape()[axis];
    const Tensor outputs = along_axis(arange(length, {.dtype = DType::float64, .device = x.device()}), axis, x);
    if (mode == UpsampleMode::nearest) {
        return gather(x, axis, cast<std::int64_t>(outputs * n / length), IndexCheck::never);
    }
    const Tensor position = align_corners ? outputs * (n - 1) / std::max<Index>(length - 1, 1)
                                          : clamp((outputs + 0.5) * n / length - 0.5, 0, n - 1);
    const Tensor below = floor(position);
    const Tensor fraction = cast(position - below, x.dtype());
    const auto at = [&](const Tensor& pixels) {
        return gather(x, axis, cast<std::int64_t>(pixels), IndexCheck::never);
    };
    return fused("upsample", {at(below), at(ceil(position)), fraction},
                 [](std::span<const Tensor> in) { return in[0] * (1 - in[2]) + in[1] * in[2]; });
}

}  // namespace

Pad::Pad(const Ints& widths, PadOptions options) : widths_(widths), options_(std::move(options)) {
    const auto longest = std::max<Index>({widths.size(), std::ssize(options_.value.list), options_.stat_length.size()});
    check_pad("Pad", std::max<Index>(longest / 2, 1), widths, options_);
}

Tensor Pad::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        spatial_rank_of("pad", x);
        return pad_from(x, 2, widths_, options_);
    });
}

std::string Pad::describe() const {
    Call call("Pad");
    return (widths_.size() == 1 ? call.argument(widths_[0]) : call.list(widths_))
        .option("mode", options_.mode, PadMode::constant)
        .option<std::string>("value", numbers_text(transformed(options_.value.list, &Scalar::as<double>)), "0")
        .option("stat_length", options_.stat_length, Ints(0));
}

Upsample::Upsample(UpsampleMode mode, UpsampleOptions options) : mode_(mode), options_(std::move(options)) {
    const std::vector<double>& factors = options_.scale.factors;
    if (factors.empty() == options_.size.empty()) {
        throw ArgumentError("Upsample", "expected exactly one of scale and size");
    }
    if (std::max<Index>(std::ssize(factors), options_.size.size()) > max_spatial_rank) {
        throw ArgumentError("Upsample", "scale and size take one number, or one for each of at most 3 spatial axes");
    }
    per_axis("Upsample", "size", options_.size, options_.size.size(), 1);
    if (!std::ranges::all_of(factors, [](double factor) { return factor > 0 && factor <= max_window_value; })) {
        throw ArgumentError(
            "Upsample", text("scale must be positive and at most ", max_window_value, ", got ", numbers_text(factors)));
    }
}

Ints Upsample::output_lengths(const Shape& input) const {
    const std::vector<double>& factors = options_.scale.factors;
    const auto given = std::max<Index>(std::ssize(factors), options_.size.size());
    Ints lengths = input.from(2);
    if (given > 1) {
        check_spatial_rank("upsample", input, given);
    }
    for (Index axis = 0; axis < lengths.size(); ++axis) {
        const double length = factors.empty() ? static_cast<double>(options_.size[axis % given])
                                              : std::floor(static_cast<double>(lengths[axis]) * factors[axis % given]);
        if (lengths[axis] == 0 || length < 1 || length > max_window_value) {
            throw ShapeError("upsample",
                             text("cannot resample axis ", axis + 2, " of shape ", input, " to ", length, " elements"));
        }
        lengths[axis] = static_cast<Index>(length);
    }
    return lengths;
}

Tensor Upsample::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        const Index rank = spatial_rank_of("upsample", x);
        if (mode_ != UpsampleMode::nearest) {
            check_floating("upsample", x);
        }
        const Ints lengths = output_lengths(x.shape());
        element_count({x.shape()[0], x.shape()[1], element_count(lengths)});
        Tensor y = x;
        for (Index axis = rank - 1; axis >= 0; --axis) {
            y = resampled(y, axis + 2, lengths[axis], mode_, options_.align_corners);
        }
        return y;
    });
}

std::string Upsample::describe() const {
    return Call("Upsample", mode_ == UpsampleMode::nearest ? "UpsampleMode::nearest" : "UpsampleMode::linear")
        .option<std::string>("scale", numbers_text(options_.scale.factors), "")
        .option("size", options_.size, Ints())
        .option("align_corners", options_.align_corners, true);
}

PixelShuffle::PixelShuffle(Integer factor) : factor_(per_axis("PixelShuffle", "the factor", factor.value, 1, 1)[0]) {}

Tensor PixelShuffle::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        const Index rank = spatial_rank_of("pixel shuffle", x);
        const Index block = element_count(Ints::filled(rank, factor_));
        if (x.shape()[1] % block != 0) {
            throw ShapeError("pixel shuffle",
                             text("expected a multiple of ", block, " channels on axis 1, got shape ", x.shape()));
        }
        Shape split = x.shape();
        split[1] /= block;
        Shape result = split;
        Ints order{0, 1};
        for (Index axis = 2; axis < x.rank(); ++axis) {
            split.insert(2, factor_);
            result[axis] = element_count({result[axis], factor_});
            order.push_back(axis + rank);
            order.push_back(axis);
        }
        return reshape(permutedims(reshape(x, split), order), result);
    });
}

std::string PixelShuffle::describe() const { return Call("PixelShuffle", factor_); }

}  // namespace fluxnn
