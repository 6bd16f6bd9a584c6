#pragma once

#include <fluxnn/padding.hpp>
#include <fluxnn/tensor.hpp>

#include <functional>

namespace fluxnn {

/// One number, one (before, after) pair for all axes, or a pair for each axis in turn.
struct PadValues {
    template <Number T>
    PadValues(T value) : list{Scalar(value)} {}
    PadValues(std::initializer_list<Scalar> values) : list(values) {}
    template <Number T>
    PadValues(const std::vector<T>& values) : list(values.begin(), values.end()) {}

    std::vector<Scalar> list;
};

struct PadOptions {
    PadMode mode = PadMode::constant;
    PadValues value = 0;   ///< the constant, or where the ramp ends
    Ints stat_length = 0;  ///< how many positions a statistic reads (0: all), in the same forms as `value`
};

/// numpy.pad, on any rank. `widths` takes the same forms as `value`. A negative width crops, before any filling.
Tensor pad(const Tensor& x, const Ints& widths, const PadOptions& options = {});

/// Returns `x` with that many more positions before and after it on one axis.
using PadFunction = std::function<Tensor(const Tensor& x, std::int64_t axis, std::int64_t before, std::int64_t after)>;

namespace detail {

Tensor pad_with(const Tensor& x, const Ints& widths, const PadFunction& fill);

/// Pads the axes from `first_axis` on, to which the widths and options refer.
Tensor pad_from(const Tensor& x, std::int64_t first_axis, const Ints& widths, const PadOptions& options);
/// Throws what `pad_from` would for this many padded axes, whatever their lengths.
void check_pad(std::string_view caller, std::int64_t axes, const Ints& widths, const PadOptions& options);

}  // namespace detail

/// Crops, then calls `fill` for each axis that grows, in order.
/// A template, because Clang 16 fails when it tries designated options as a std::function.
template <std::convertible_to<PadFunction> Fill>
Tensor pad(const Tensor& x, const Ints& widths, const Fill& fill) {
    return detail::pad_with(x, widths, fill);
}
}  // namespace fluxnn
