/// \file
/// Ops that pick, replace and repeat elements. Negative axes count from the end. `gather` is in shapes.hpp.
#pragma once

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn {

/// NumPy's take: the slices of an axis at these int64 positions. The axes of `indices` take the place of that axis, so
/// a list keeps the rank. A position outside [0, length) is an ArgumentError.
///
///     index_select(table, 0, tensor<std::int64_t>({2}, {2, 0}))  // rows 2 and 0
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& indices);

/// A copy of `x` in which the elements of `slice(x, axis, begin, end, step)` hold `values`, which broadcast to them.
/// Unlike `copyto`, it has gradients.
///
///     cache = slice_scatter(cache, key, 1, t, t + 1);
Tensor slice_scatter(const Tensor& x, const Operand& values, std::int64_t axis, std::int64_t begin,
                     std::int64_t end = to_end, std::int64_t step = 1);

/// How the values that meet in one element are combined. A mean of integers rounds down. `max` and `min` propagate NaN,
/// and tied values share the gradient. With `replace`, the last value wins.
enum class ScatterOp : std::uint8_t {
    add,       ///< their sum
    mean,      ///< their mean, which for integers rounds down
    multiply,  ///< their product
    max,       ///< the largest. It propagates NaN, and tied values share the gradient
    min,       ///< the smallest. It propagates NaN, and tied values share the gradient
    replace,   ///< the last of them
};

/// Sends each value to the position on `axis` that its index gives, in a result with `length` positions on that axis.
/// `index` is int64: a list with one position for each slice, or a tensor of the values' rank that broadcasts to them.
/// An element that gets no value holds 1 for `multiply`, the type's lowest value for `max`, its highest for `min`, and
/// else 0.
///
///     scatter(ScatterOp::mean, messages, 0, receivers, nodes)  // (edges, features) to (nodes, features)
Tensor scatter(ScatterOp op, const Tensor& values, std::int64_t axis, const Tensor& index, std::int64_t length);

/// Whether `scatter_into` combines the values with what was there.
struct ScatterOptions {
    bool include_self = true;  ///< an element's old value counts as its first
};

/// PyTorch's scatter_reduce: a copy of `x` into which `scatter` has combined the values. They have the shape of `x` on
/// every axis but `axis`. An element that gets no value stays as it is.
Tensor scatter_into(ScatterOp op, const Tensor& x, const Tensor& values, std::int64_t axis, const Tensor& index,
                    ScatterOptions options = {});

/// Whether `repeat` repeats whole axes or single elements.
struct RepeatOptions {
    bool inner = false;  ///< repeats each element, so that a b becomes a a b b and not a b a b
};

/// Repeats each axis by its count, as NumPy's tile does. Counts beyond the rank add axes at the front.
///
///     repeat(x, {2, 1})  // (3, 4) to (6, 4)
Tensor repeat(const Tensor& x, const Ints& counts, RepeatOptions options = {});

/// The matrices in the last two axes, with zeros below a diagonal. The main diagonal is 0, and those above it are
/// positive.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);
/// The matrices in the last two axes, with zeros above a diagonal. The main diagonal is 0, and those above it are
/// positive.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);

}  // namespace fluxnn
