#include <fluxnn/internal/any_product.hpp>
#include <fluxnn/products.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Of matrices, or of batches of them with one first axis.
Tensor product(const Tensor& a, const Tensor& b) {
    Tensor y = empty(with_length(a.shape(), -1, b.shape()[-1]), a.dtype(), check_alike("matmul", a, b));
    emit("matmul", op::Matmul{}, y, {a, b});
    return record("matmul", std::move(y), {a, b}, [a = Saved(a), b = Saved(b)](Backward& back) {
        back.give(0, [&] { return product(back.dy, transpose(*b)); });
        back.give(1, [&] { return product(transpose(*a), back.dy); });
    });
}

/// Applies `f` to `x` as one matrix, whose rows are all but the last axis.
template <class F>
Tensor on_rows(const Tensor& x, const F& f) {
    if (x.rank() == 2) {
        return f(x);
    }
    const Shape rows = leading(x, 1);
    const Tensor y = f(reshape(x, {element_count(rows), x.shape()[-1]}));
    return reshape(y, followed_by(rows, {y.shape()[1]}));
}

Tensor fused_linear(const Tensor& x, const Tensor& weight, const Tensor& bias, bool has_relu) {
    const Device device = check_alike("linear", x, weight, bias);
    Tensor y = empty({x.shape()[0], weight.shape()[0]}, x.dtype(), device);
    emit("linear", op::Matmul{true, has_relu}, y, {x, weight, dense_or_none(bias)});
    const EpilogueRule epilogue(y, has_relu, 1, 2);
    return record("linear", std::move(y), {x, weight, bias},
                  [x = Saved(x), weight = Saved(weight), epilogue](Backward& back) {
                      const Tensor dz = epilogue(back);
                      back.give(0, [&] { return product(dz, *weight); });
                      back.give(1, [&] { return product(transpose(dz), *x); });
                  });
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
    check_floating("matmul", a);
    if (a.rank() == 0 || b.rank() == 0 || a.shape()[-1] != b.shape()[b.rank() == 1 ? 0 : -2]) {
        throw ShapeError("matmul", text("cannot multiply shapes ", a.shape(), " and ", b.shape(),
                                        ": the columns of one must match the rows of the other"));
    }
    if (b.rank() == 1) {
        return squeeze(matmul(a, unsqueeze(b, 1)), -1);
    }
    if (b.rank() == 2) {
        return on_rows(a, [&](const Tensor& rows) { return product(rows, b); });
    }
    if (a.rank() == 1) {
        return squeeze(matmul(unsqueeze(a, 0), b), -2);
    }
    const Shape batch = broadcast_shape("matmul", leading(a, 2), leading(b, 2));
    const auto batched = [&](const Tensor& x) {
        const Shape matrix = x.shape().from(x.rank() - 2);
        return reshape(broadcast_to(x, followed_by(batch, matrix)), followed_by({element_count(batch)}, matrix));
    };
    return reshape(product(batched(a), batched(b)), followed_by(batch, {a.shape()[-2], b.shape()[-1]}));
}

/// Integers have no kernel, so theirs is a sum of products, a stretch of the inner axis at a time.
Tensor detail::any_product(const Tensor& a, const Tensor& b) {
    if (is_floating(a.dtype()) || a.rank() == 0 || b.rank() == 0) {
        return matmul(a, b);
    }
    if (a.rank() == 1 || b.rank() == 1) {
        return b.rank() == 1 ? squeeze(any_product(a, unsqueeze(b, 1)), -1)
                             : squeeze(any_product(unsqueeze(a, 0), b), -2);
    }
    const Index depth = a.shape()[-1];
    if (depth != b.shape()[-2]) {
        throw ShapeError("matmul", text("shapes ", a.shape(), " and ", b.shape(), " do not fit"));
    }
    const auto part = [&](Index first, Index last) {
        return sum(unsqueeze(slice(a, -1, first, last), -1) * unsqueeze(slice(b, -2, first, last), -3), -2);
    };
    Tensor total = part(0, 0);
    const Index stretch = std::max<Index>((1 << 22) / std::max<Index>(total.size(), 1), 1);
    for (Index first = 0; first < depth; first += stretch) {
        total = total + part(first, std::min(first + stretch, depth));
    }
    return total;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, const Activation& activation) {
    if (weight.rank() != 2 || weight.shape()[1] == 0) {
        throw ShapeError("linear",
                         text("expected a weight (out, in) with at least one input, got shape ", weight.shape()));
    }
    if (x.rank() == 0 || x.shape()[-1] != weight.shape()[1]) {
        const bool flattens = x.rank() > 2 && element_count(x.shape().from(1)) == weight.shape()[1];
        throw ShapeError("linear", text("expected ", weight.shape()[1], " features on the last axis, got shape ",
                                        x.shape(), flattens ? ". Put flatten before it." : ""));
    }
    check_floating("linear", x);
    check_shape("linear", "the bias", bias, {weight.shape()[0]});
    return finish_activation(activation, on_rows(x, [&](const Tensor& rows) {
                                 return fused_linear(rows, weight, bias, activation.is(relu));
                             }));
}

}  // namespace fluxnn
