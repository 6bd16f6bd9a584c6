// Each function's checks and gradient.
#include <fluxnn/grids.hpp>
#include <fluxnn/indexing.hpp>
#include <fluxnn/linalg.hpp>
#include <fluxnn/products.hpp>

#include "linalg/lapack.hpp"
#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_matrices(const char* op, const Tensor& a, bool are_square) {
    check_floating(op, a);
    if (a.rank() < 2 || (are_square && a.shape()[-2] != a.shape()[-1])) {
        throw ShapeError(
            op, text("expected ", are_square ? "square " : "", "matrices in the last two axes, got shape ", a.shape()));
    }
    // LAPACK counts in 32 bits, also the room that it needs.
    check_can_make(op, a.shape()[-2] * a.shape()[-1], "elements of a matrix", Index{1} << 28);
}

/// The kernel's results, with these shapes after the first input's leading axes. They have no rule yet.
std::vector<Tensor> by_lapack(const char* op, void (*kernel)(const OpCall&), std::vector<Tensor> inputs,
                              const std::vector<Shape>& shapes) {
    const Device device = inputs.size() > 1 ? check_alike(op, inputs[0], inputs[1]) : inputs[0].device();
    const Device host = device == Device::shape_only() ? device : Device::cpu();
    const PauseRecording pause;
    const Scoped reading(context.forbids_reads, false);  // a step on a GPU is split here
    lapack::require(op);
    std::vector<Tensor> results = transformed(shapes, [&](const Shape& shape) {
        const Shape whole = followed_by(leading(inputs[0], 2), shape);
        return inputs[0].size() == 0 ? zeros(whole, {inputs[0].dtype(), host}) : empty(whole, inputs[0].dtype(), host);
    });
    if (inputs[0].size() > 0) {
        emit(op, op::HostCall{kernel}, results, transformed(inputs, [&](In x) { return to(x, host); }));
    }
    return transformed(results, [&](In y) { return to(y, device); });
}

/// For results that all depend on `a` alone. `pull_back(results, dys)` is its gradient, and some of `dys` may be none.
template <class PullBack>
void record_factors(const char* op, const std::vector<Tensor>& results, const Tensor& a, PullBack pull_back) {
    if (is_tracked({&a, 1})) {
        add_rule(op, results, {&a, 1},
                 [pull_back, saved = std::vector<Saved>(results.begin(), results.end())](Backward& back) {
                     back.give(0, [&] { return pull_back(transformed(saved, &Saved::operator*), back.dys); });
                 });
    }
}

/// Either may be none.
Tensor plus(In a, In b) { return a.is_none() ? b : b.is_none() ? a : a + b; }
Tensor or_zeros(In dy, In y) { return dy.is_none() ? zeros_like(y) : dy; }
Tensor identity_like(In a) { return eye(a.shape()[-1], options_of(a)); }
Tensor as_row(In vector) { return unsqueeze(vector, -2); }

/// The skew part of `m`, with element (i, j) divided by values[j] - values[i].
Tensor over_gaps(In m, In values) {
    const Tensor is_diagonal = eye(values.shape()[-1], {DType::boolean, values.device()});
    return (m - transpose(m)) / where(is_diagonal, 1, as_row(values) - unsqueeze(values, -1));
}

/// For operands with the same leading axes.
Tensor solved(const char* op, const Tensor& a, const Tensor& b) {
    const Tensor x = by_lapack(op, lapack::solve, {a, b}, {b.shape().from(b.rank() - 2)})[0];
    return record(op, x, {a, b}, [op, a = Saved(a), x = Saved(x)](Backward& back) {
        Tensor db = solved(op, transpose(*a), back.dy);
        back.give(0, [&] { return -matmul(db, transpose(*x)); });
        back.give(1, [&] { return std::move(db); });
    });
}

Tensor inverse(const char* op, const Tensor& a) {
    const Tensor y = ignore_derivatives([&] { return solved(op, a, broadcast_to(identity_like(a), a.shape())); });
    return record_unary(op, y, a, [y = Saved(y)](In dy) { return -matmul(matmul(transpose(*y), dy), transpose(*y)); });
}

/// For a square `r`.
Tensor qr_gradient(In q, In r, In dq, In dr) {
    const Tensor m = matmul(r, transpose(dr)) - matmul(transpose(dq), q);
    const Tensor scaled = dq + matmul(q, tril(m) + transpose(tril(m, -1)));
    return transpose(solved("the gradient of qr", r, transpose(scaled)));
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
    check_matrices("solve", a, true);
    const Index n = a.shape()[-1];
    if (b.rank() == 0 || b.shape()[b.rank() == 1 ? 0 : -2] != n) {
        throw ShapeError("solve", text("expected a right side (..., ", n, ", columns) or (", n, "), got shape ",
                                       b.shape(), ". For a batch of vectors, use unsqueeze(b, -1)."));
    }
    if (b.rank() == 1) {
        return squeeze(solve(a, unsqueeze(b, 1)), -1);
    }
    if (a.rank() == 2 && b.rank() > 2) {  // one factorisation serves them all
        const Tensor rows = transpose(b);
        const Tensor x = solve(a, transpose(reshape(rows, {element_count(leading(rows, 1)), n})));
        return transpose(reshape(transpose(x), rows.shape()));
    }
    check_matrices("solve", b, false);
    const Shape batch = broadcast_shape("solve", leading(a, 2), leading(b, 2));
    const auto batched = [&](In x) { return broadcast_to(x, followed_by(batch, x.shape().from(x.rank() - 2))); };
    return solved("solve", batched(a), batched(b));
}

Tensor inv(const Tensor& a) {
    check_matrices("inv", a, true);
    return inverse("inv", a);
}

Tensor cholesky(const Tensor& a) {
    check_matrices("cholesky", a, true);
    const Tensor l = by_lapack("cholesky", lapack::cholesky, {a}, {a.shape().from(a.rank() - 2)})[0];
    return record_unary("cholesky", l, a, [l = Saved(l)](In dl) {
        constexpr const char* op = "the gradient of cholesky";
        const Tensor upper = transpose(*l);
        const Tensor m = matmul(upper, dl);
        return solved(op, upper, transpose(solved(op, upper, (tril(m) + transpose(tril(m, -1))) / 2)));
    });
}

std::pair<Tensor, Tensor> logabsdet(const Tensor& a) {
    check_matrices("logabsdet", a, true);
    const std::vector<Tensor> y = by_lapack("logabsdet", lapack::logabsdet, {a}, {Shape(), Shape()});
    const auto pull_back = [a = Saved(a)](In dy) {
        return unsqueeze(unsqueeze(dy, -1), -1) * transpose(inverse("the gradient of logabsdet", *a));
    };
    return {record_unary("logabsdet", y[0], a, pull_back), a.size() == 0 ? ones_like(y[1]) : y[1]};
}

std::pair<Tensor, Tensor> qr(const Tensor& a) {
    check_matrices("qr", a, false);
    const Index k = std::min(a.shape()[-2], a.shape()[-1]);
    const std::vector<Tensor> y = by_lapack("qr", lapack::qr, {a}, {{a.shape()[-2], k}, {k, a.shape()[-1]}});
    record_factors("qr", y, a, [k](const std::vector<Tensor>& factors, const std::vector<Tensor>& dys) {
        const Tensor& q = factors[0];
        const Tensor& r = factors[1];
        const Tensor dq = or_zeros(dys[0], q);
        const Tensor dr = or_zeros(dys[1], r);
        if (r.shape()[-1] == k) {
            return qr_gradient(q, r, dq, dr);
        }
        // A wide matrix is a square one, and further columns that are q times those of r.
        const Tensor d_rest = slice(dr, -1, k);
        const Tensor through_rest = matmul(matmul(q, slice(r, -1, k)), transpose(d_rest));
        return cat({qr_gradient(q, slice(r, -1, 0, k), dq + through_rest, slice(dr, -1, 0, k)), matmul(q, d_rest)}, -1);
    });
    return {y[0], y[1]};
}

std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a) {
    check_matrices("svd", a, false);
    const Index k = std::min(a.shape()[-2], a.shape()[-1]);
    const std::vector<Tensor> y = by_lapack("svd", lapack::svd, {a}, {{a.shape()[-2], k}, {k}, {k, a.shape()[-1]}});
    record_factors("svd", y, a, [k](const std::vector<Tensor>& factors, const std::vector<Tensor>& dys) {
        const Tensor& u = factors[0];
        const Tensor& s = factors[1];
        const Tensor& vt = factors[2];
        // What the gradient of one side's vectors adds to the product of a's gradient with the other side's.
        const auto through = [&, k](In vectors, In gradient) {
            const Tensor within = matmul(transpose(vectors), gradient);
            const Tensor turned = matmul(vectors, over_gaps(within, square(s)) * as_row(s));
            return vectors.shape()[-2] == k ? turned : turned + (gradient - matmul(vectors, within)) / as_row(s);
        };
        const Tensor left =
            plus(dys[0].is_none() ? Tensor() : through(u, dys[0]), dys[1].is_none() ? Tensor() : u * as_row(dys[1]));
        return plus(left.is_none() ? left : matmul(left, vt),
                    dys[2].is_none() ? Tensor() : matmul(u, transpose(through(transpose(vt), transpose(dys[2])))));
    });
    return {y[0], y[1], y[2]};
}

std::pair<Tensor, Tensor> eigh(const Tensor& a) {
    check_matrices("eigh", a, true);
    const Index n = a.shape()[-1];
    const std::vector<Tensor> y = by_lapack("eigh", lapack::eigh, {a}, {{n}, {n, n}});
    record_factors("eigh", y, a, [](const std::vector<Tensor>& factors, const std::vector<Tensor>& dys) {
        const Tensor& vectors = factors[1];
        const Tensor turned = dys[1].is_none()
                                  ? Tensor()
                                  : matmul(vectors, over_gaps(matmul(transpose(vectors), dys[1]), factors[0]) / 2);
        return matmul(plus(turned, dys[0].is_none() ? Tensor() : vectors * as_row(dys[0])), transpose(vectors));
    });
    return {y[0], y[1]};
}

}  // namespace fluxnn
