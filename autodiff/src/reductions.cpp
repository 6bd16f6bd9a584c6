#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/moments.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr ReduceOptions keep{.keepdims = true};

Ints all_axes(const Tensor& x) { return axes_from(0, x.rank()); }

/// The shapes of a reduction.
struct Reduction {
    Reduction(const char* name, const Tensor& x, const Ints& given, bool keepdims)
        : op(name), axes(checked_axes(op, given, x.rank())), kept(x.shape()) {
        for (Index axis = 0; axis < x.rank(); ++axis) {
            const bool reduced = std::ranges::count(axes, axis) > 0;
            count *= reduced ? std::exchange(kept[axis], 1) : 1;
            if (keepdims || !reduced) {
                result.push_back(kept[axis]);
            }
        }
    }

    void require_values(const Tensor& x) const {
        if (count == 0) {
            throw ShapeError(op, text("shape ", x.shape(), " has no values to choose from on axes ", axes));
        }
    }

    Tensor apply(ReduceOp kind, const Tensor& x) const {
        const bool counts = kind == ReduceOp::sum && element_bytes(x.dtype()) == 1;
        return emitted(op, op::Reduce{kind, AxisSet::of(axes)},
                       empty(result, counts ? DType::int64 : x.dtype(), x.device()), x);
    }

    const char* op;
    Ints axes;
    Shape kept;  ///< with length 1 on the reduced axes
    Shape result;
    Index count = 1;  ///< values for each result
};

/// `y` was picked from each group of `x`, and the elements that equal it share its gradient.
Tensor record_choice(const Reduction& reduction, const Tensor& y, const Tensor& x) {
    return record_unary(reduction.op, y, x,
                        [axes = reduction.axes, kept = reduction.kept, x = Saved(x), y = Saved(y)](In dy) {
                            const Tensor chosen = (*x == reshaped(*y, kept)) | isnan(*x);
                            const Tensor ties = cast(sum(chosen, axes, keep), dy.dtype());
                            return where(chosen, reshape(dy, kept) / ties, 0);
                        });
}

Tensor extreme(const char* op, ReduceOp kind, const Tensor& x, const Ints& axes, ReduceOptions options) {
    const Reduction reduction(op, x, axes, options.keepdims);
    reduction.require_values(x);
    return record_choice(reduction, reduction.apply(kind, x), x);
}

Tensor position_of_extreme(const char* op, bool largest, const Tensor& x, Index axis, ReduceOptions options) {
    const Reduction reduction(op, x, {axis}, options.keepdims);
    reduction.require_values(x);
    return emitted(op, op::ArgExtreme{reduction.axes[0], largest}, empty(reduction.result, DType::int64, x.device()),
                   x);
}

/// Multiplies an axis's halves until one element is left. Nothing divides, so all derivatives are exact at zeros.
Tensor product_along(Tensor x, Index axis) {
    Tensor leftover;
    for (Index length = x.shape()[axis]; length > 1; length /= 2) {
        if (length % 2 == 1) {
            leftover = leftover.is_none() ? slice(x, axis, -1) : leftover * slice(x, axis, -1);
        }
        x = slice(x, axis, 0, length / 2) * slice(x, axis, length / 2, length / 2 * 2);
    }
    return leftover.is_none() ? x : x * leftover;
}

/// Each element's neighbour on the side that a scan comes from, with `first` for the one that has none.
Tensor previous(const Tensor& x, Index axis, bool reverse, Scalar first) {
    const Tensor rest = reverse ? slice(x, axis, 1) : slice(x, axis, 0, -1);
    return surround(rest, with_length(Ints::filled(2 * x.rank(), 0), 2 * axis + (reverse ? 1 : 0), 1), first);
}

/// The recurrence of `op::Cumprod`, whose gradient is another in the other direction. Nothing divides.
Tensor running_product(const op::Cumprod& how, const Tensor& factors, const Tensor& terms) {
    const Tensor y = emitted("cumprod", how, empty_like(factors), {factors, terms});
    return record("cumprod", y, {factors, terms},
                  [how, factors = Saved(factors), y = Saved(y), start = terms.is_none() ? 1 : 0](Backward& back) {
                      const Tensor later = previous(*factors, how.axis, !how.reverse, 0);
                      Tensor total = running_product({how.axis, !how.reverse}, later, back.dy);
                      back.give(0, [&] { return total * previous(*y, how.axis, how.reverse, start); });
                      back.give(1, [&] { return std::move(total); });
                  });
}

Tensor truth_of(const char* op, ReduceOp kind, const Tensor& x, const Ints& axes, ReduceOptions options) {
    const Reduction reduction(op, x, axes, options.keepdims);
    return reduction.count == 0 ? full(reduction.result, kind == ReduceOp::min, {DType::boolean, x.device()})
                                : reduction.apply(kind, x.dtype() == DType::boolean ? x : x != 0);
}

}  // namespace

Tensor detail::sum_to(const Tensor& x, const Shape& shape) {
    if (x.shape() == shape) {
        return x;
    }
    Ints axes;
    const Index added = x.rank() - shape.size();
    for (Index axis = 0; axis < x.rank(); ++axis) {
        if (axis < added || shape[axis - added] != x.shape()[axis]) {
            axes.push_back(axis);
        }
    }
    return reshape(sum(x, axes), shape);
}

Tensor sum(const Tensor& x, const Ints& axes, ReduceOptions options) {
    const Reduction reduction("sum", x, axes, options.keepdims);
    const Tensor y = reduction.apply(ReduceOp::sum, x);
    return record_unary("sum", y, x, [kept = reduction.kept, shape = x.shape()](In dy) {
        return broadcast_to(reshape(dy, kept), shape);
    });
}

Tensor prod(const Tensor& x, const Ints& axes, ReduceOptions options) {
    const Reduction reduction("prod", x, axes, options.keepdims);
    Tensor y = is_floating(x.dtype()) ? x : cast<std::int64_t>(x);
    if (reduction.count == 0) {
        return ones(reduction.result, options_of(y));
    }
    for (const Index axis : reduction.axes) {
        y = product_along(y, axis);
    }
    return reshape(reduction.count == 1 ? deepcopy(y) : y, reduction.result);
}

Tensor mean(const Tensor& x, const Ints& axes, ReduceOptions options) {
    check_floating("mean", x);
    const Index count = Reduction("mean", x, axes, true).count;
    return sum(x, axes, options) / count;
}

Tensor var(const Tensor& x, const Ints& axes, VarianceOptions options) {
    check_floating("var", x);
    const Index divisor = std::max<Index>(Reduction("var", x, axes, true).count - (options.corrected ? 1 : 0), 0);
    return sum(square(x - mean(x, axes, keep)), axes, {options.keepdims}) / divisor;
}

Moments detail::moments(const Tensor& x, const Ints& axes) {
    const AxisSet reduced = AxisSet::of(axes);
    if (x.size() == 0) {
        const Tensor centre = mean(x, axes, keep);
        return {centre, mean(square(x - centre), axes, keep)};
    }
    const Tensor centre = empty(kept_shape(x, reduced), x.dtype(), x.device());
    const Tensor variance = empty_like(centre);
    emit("mean and variance", op::Evaluate{BuiltinFormula::moments, reduced}, {centre, variance}, x);
    const auto count = static_cast<double>(x.size()) / static_cast<double>(centre.size());
    record_unary("mean", centre, x, [count, shape = x.shape()](In dy) { return broadcast_to(dy / count, shape); });
    record_unary("variance", variance, x, [count, x = Saved(x), centre = Saved(centre)](In dy) {
        const Tensor factor = dy * (2 / count);
        return (*x - *centre) * factor;
    });
    return {centre, variance};
}

Tensor normalise(const Tensor& x, const Ints& axes, NormaliseOptions options) {
    check_floating("normalise", x);
    check_not_negative("normalise", "eps", options.eps);
    return fused("normalise", {x},
                 [axes = checked_axes("normalise", axes, x.rank()), options](std::span<const Tensor> in) {
                     const auto [centre, variance] = moments(in[0], axes);
                     return (in[0] - centre) / sqrt(variance + options.eps);
                 });
}

Tensor detail::norm_from_squares(const Tensor& sum) {
    if (!is_tracked({&sum, 1}) && !is_on_shapes(sum)) {  // an exported file may be imported and trained
        return sqrt(sum);
    }
    const Tensor is_zero = sum == 0;
    return where(is_zero, 0, sqrt(where(is_zero, 1, sum)));
}

Tensor norm(const Tensor& x, const Ints& axes, ReduceOptions options) {
    check_floating("norm", x);
    return fused("norm", {x}, [axes = checked_axes("norm", axes, x.rank()), options](std::span<const Tensor> in) {
        return norm_from_squares(sum(square(in[0]), axes, options));
    });
}

Tensor any(const Tensor& x, const Ints& axes, ReduceOptions options) {
    return truth_of("any", ReduceOp::max, x, axes, options);
}
Tensor all(const Tensor& x, const Ints& axes, ReduceOptions options) {
    return truth_of("all", ReduceOp::min, x, axes, options);
}

Tensor logsumexp(const Tensor& x, const Ints& axes, ReduceOptions options) {
    check_floating("logsumexp", x);
    const Reduction reduction("logsumexp", x, axes, options.keepdims);
    if (reduction.count == 0) {
        return log(sum(x, axes, options));
    }
    return fused("logsumexp", {x}, [axes, shape = reduction.result](std::span<const Tensor> in) {
        const Tensor largest = max(ignore_derivatives(in[0]), axes, keep);
        // A group of nothing but minus infinity gives that, with no gradient.
        const Tensor masked = largest == -std::numeric_limits<double>::infinity();
        const Tensor shifted = in[0] - where(isfinite(largest), largest, 0);
        // The largest terms are 1, and are counted apart so that a small rest keeps its digits.
        const Tensor units = cast(shifted == 0, shifted.dtype());
        const Tensor rest = sum(exp(shifted) - units, axes, keep);
        const Tensor excess = rest + (sum(units, axes, keep) - 1);
        return reshape(log1p(where(masked, 0, excess)) + largest, shape);
    });
}

Tensor max(const Tensor& x, const Ints& axes, ReduceOptions options) {
    return extreme("max", ReduceOp::max, x, axes, options);
}
Tensor min(const Tensor& x, const Ints& axes, ReduceOptions options) {
    return extreme("min", ReduceOp::min, x, axes, options);
}

Tensor cumsum(const Tensor& x, std::int64_t axis) {
    axis = checked_axis("cumsum", axis, x.rank());
    Tensor y = empty(x.shape(), is_floating(x.dtype()) ? x.dtype() : DType::int64, x.device(), x.layout());
    emit("cumsum", op::Cumsum{axis}, y, x);
    return record_unary("cumsum", std::move(y), x,
                        [axis](In dy) { return reverse(cumsum(reverse(dy, axis), axis), axis); });
}

Tensor cumprod(const Tensor& x, std::int64_t axis) {
    axis = checked_axis("cumprod", axis, x.rank());
    const Tensor factors = is_floating(x.dtype()) ? x : cast<Index>(x);
    return x.size() == 0 ? deepcopy(factors) : running_product({axis, false}, factors, {});
}

Tensor median(const Tensor& x, std::int64_t axis, ReduceOptions options) {
    check_floating("median", x);
    const Reduction reduction("median", x, {axis}, options.keepdims);
    reduction.require_values(x);
    const Tensor sorted = sort(ignore_derivatives(x), axis);
    const Tensor last = slice(sorted, axis, -1);  // NaN, if there is one
    const auto ranked = [&](Index rank) {
        const Tensor value = where(isnan(last), last, slice(sorted, axis, rank, rank + 1));
        return record_choice(reduction, reshape(value, reduction.result), x);
    };
    const Index middle = reduction.count / 2;
    return reduction.count % 2 == 1 ? ranked(middle) : (ranked(middle - 1) + ranked(middle)) / 2;
}

Tensor argmax(const Tensor& x, std::int64_t axis, ReduceOptions options) {
    return position_of_extreme("argmax", true, x, axis, options);
}
Tensor argmin(const Tensor& x, std::int64_t axis, ReduceOptions options) {
    return position_of_extreme("argmin", false, x, axis, options);
}

Tensor sum(const Tensor& x) { return sum(x, all_axes(x)); }
Tensor prod(const Tensor& x) { return prod(x, all_axes(x)); }
Tensor mean(const Tensor& x) { return mean(x, all_axes(x)); }
Tensor var(const Tensor& x) { return var(x, all_axes(x)); }
Tensor normalise(const Tensor& x) { return normalise(x, 0); }
Tensor norm(const Tensor& x) { return norm(x, all_axes(x)); }
Tensor any(const Tensor& x) { return any(x, all_axes(x)); }
Tensor all(const Tensor& x) { return all(x, all_axes(x)); }
Tensor logsumexp(const Tensor& x) { return logsumexp(x, all_axes(x)); }
Tensor max(const Tensor& x) { return max(x, all_axes(x)); }
Tensor min(const Tensor& x) { return min(x, all_axes(x)); }
Tensor argmax(const Tensor& x) { return argmax(reshape(x, {x.size()}), 0); }
Tensor argmin(const Tensor& x) { return argmin(reshape(x, {x.size()}), 0); }

Tensor argsort(const Tensor& x, std::int64_t axis, SortOptions options) {
    axis = checked_axis("sort", axis, x.rank());
    return emitted("argsort", op::Argsort{axis, options.descending},
                   empty(x.shape(), DType::int64, x.device(), x.layout()), x);
}

Tensor sort(const Tensor& x, std::int64_t axis, SortOptions options) {
    return gather(x, axis, argsort(x, axis, options), IndexCheck::never);
}

std::pair<Tensor, Tensor> topk(const Tensor& x, std::int64_t k, std::int64_t axis, TopkOptions options) {
    axis = checked_axis("topk", axis, x.rank());
    check_at_least("topk", "k", k, 0);
    if (k > x.shape()[axis]) {
        throw ShapeError("topk", text("cannot take ", k, " values from axis ", axis, " of shape ", x.shape()));
    }
    // A view would keep the whole order alive.
    const Tensor places = deepcopy(slice(argsort(x, axis, {.descending = options.largest}), axis, 0, k));
    return {gather(x, axis, places, IndexCheck::never), places};
}

}  // namespace fluxnn
