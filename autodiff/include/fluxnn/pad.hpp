#pragma once

#include <fluxnn/padding.hpp>
#include <fluxnn/tensor.hpp>

#include <functional>

namespace fluxnn {

/// The numbers that `pad` fills with: one, one (before, after) pair for all axes, or a pair for each axis in turn.
struct PadValues {
    /// One number for both ends of every axis.
    template <Number T>
    PadValues(T value) : list{Scalar(value)} {}
    /// A braced list: one (before, after) pair for all axes, or a pair for each axis in turn.
    PadValues(std::initializer_list<Scalar> values) : list(values) {}
    /// A vector: one number, one (before, after) pair for all axes, or a pair for each axis in turn.
    template <Number T>
    PadValues(const std::vector<T>& values) : list(values.begin(), values.end()) {}

    std::vector<Scalar> list;  ///< the numbers, as given
};

/// What `pad` fills the new positions with.
struct PadOptions {
    PadMode mode = PadMode::constant;  ///< the rule for filling, as in numpy.pad
    PadValues value = 0;               ///< the number of `PadMode::constant`, or where `PadMode::linear_ramp` ends
    /// How many positions a statistic reads, or 0 for all: one count, one (before, after), or a pair for each axis.
    Ints stat_length = 0;
};

/// numpy.pad, on any rank. `widths` is one integer, one (before, after) pair for all axes, or a pair for each axis in
/// turn. A negative width crops, before any filling.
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

/// Pads with a PadFunction of your own: it crops by any negative widths, then calls `fill` for each axis that grows, in
/// order. It is a template because Clang 16 fails when it tries designated options as a `std::function`.
template <std::convertible_to<PadFunction> Fill>
Tensor pad(const Tensor& x, const Ints& widths, const Fill& fill) {
    return detail::pad_with(x, widths, fill);
}
}  // namespace fluxnn
