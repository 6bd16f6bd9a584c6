// Picking, replacing and repeating elements.
#include <fluxnn/indexing.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Tensor triangle(const char* op, const Tensor& x, Index diagonal, bool upper) {
    if (x.rank() < 2) {
        throw ShapeError(op, text("expected at least 2 axes, got shape ", x.shape()));
    }
    const Index rows = x.shape()[-2];
    const Index columns = x.shape()[-1];
    const Tensor column = arange(columns, {.device = x.device()});
    constexpr Index far = Index{1} << 52;  // beyond any matrix, and short of an overflow
    const Tensor edge = unsqueeze(arange(rows, {.device = x.device()}) + std::clamp(diagonal, -far, far), 1);
    return where(upper ? column >= edge : column <= edge, x, 0);
}

/// Broadcasts along a new axis beside each of the old ones. The ops are the same for any counts, so they may follow a
/// length in an exported model.
Tensor repeat_at_once(const Tensor& x, const Shape& shape, const Ints& counts, bool inner) {
    Shape once;
    Shape repeated;
    for (Index axis = 0; axis < shape.size(); ++axis) {
        for (const bool is_new : {!inner, inner}) {
            once.push_back(is_new ? 1 : shape[axis]);
            repeated.push_back(is_new ? counts[axis] : shape[axis]);
        }
    }
    return deepcopy(broadcast_to(reshape(x, once), repeated));
}

/// Gives every run of `run_length` elements, in row-major order, `count` times.
Tensor repeat_runs(const Tensor& x, Index run_length, Index count) {
    const Index runs = x.size() / run_length;
    return deepcopy(broadcast_to(reshape(x, {runs, 1, run_length}), {runs, count, run_length}));
}

}  // namespace

Tensor detail::index_select(const Tensor& x, std::int64_t axis, const Tensor& indices, IndexCheck check) {
    axis = checked_axis("index_select", axis, x.rank());
    Tensor picked = gather(x, axis, along_axis(indices, axis, x), check);
    if (indices.rank() == 1) {
        return picked;
    }
    Shape shape = without_axis(x.shape(), axis);
    for (Index i = 0; i < indices.rank(); ++i) {
        shape.insert(axis + i, indices.shape()[i]);
    }
    return reshape(picked, shape);
}

Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& indices) {
    return in_name_of("index_select", [&] { return index_select(x, axis, indices, IndexCheck::now); });
}

Tensor slice_scatter(const Tensor& x, const Operand& values, std::int64_t axis, std::int64_t begin, std::int64_t end,
                     std::int64_t step) {
    return in_name_of("slice_scatter", [&] {
        const Shape shape = slice(x, axis, begin, end, step).shape();
        const Tensor patch =
            broadcast_to(values.number ? full({}, *values.number, options_of(x)) : values.tensor, shape);
        const Index first = begin < 0 ? begin + x.shape()[axis] : begin;
        const Index count = shape[axis];
        if (step == 1 || count <= 1) {
            return cat({slice(x, axis, 0, first), patch, slice(x, axis, first + count)}, axis);
        }
        return scatter_into(ScatterOp::replace, x, patch, axis, first + step * arange(count, {.device = x.device()}));
    });
}

Tensor repeat(const Tensor& x, const Ints& counts, RepeatOptions options) {
    if (counts.size() < x.rank()) {
        throw ArgumentError("repeat", text("expected a count for each axis of shape ", x.shape(), ", got ", counts));
    }
    return in_name_of("repeat", [&] {
        Shape shape = x.shape();
        while (shape.size() < counts.size()) {
            shape.insert(0, 1);
        }
        Shape result = shape;
        for (Index axis = 0; axis < shape.size(); ++axis) {
            check_at_least("repeat", "a count", counts[axis], 0);
            result[axis] = element_count({shape[axis], counts[axis]});
        }
        if (element_count(result) == 0) {
            return zeros(result, options_of(x));
        }
        if (2 * shape.size() <= max_rank) {
            return reshape(repeat_at_once(x, shape, counts, options.inner), result);
        }
        Tensor y = result == shape ? deepcopy(x) : x;
        for (Index axis = shape.size() - 1; axis >= 0; --axis) {
            if (counts[axis] > 1) {
                const Index run_length = element_count(result.from(axis + 1)) * (options.inner ? 1 : shape[axis]);
                y = repeat_runs(y, run_length, counts[axis]);
            }
        }
        return reshape(y, result);
    });
}

Tensor triu(const Tensor& x, std::int64_t diagonal) { return triangle("triu", x, diagonal, true); }
Tensor tril(const Tensor& x, std::int64_t diagonal) { return triangle("tril", x, diagonal, false); }

}  // namespace fluxnn
