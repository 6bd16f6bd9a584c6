#include <fluxnn/internal/any_product.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/products.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

Tensor times(const Tensor& x, double factor) { return factor == 1 ? x : x * factor; }

Tensor general_product(At at) {
    require<ShapeError>(at.rank(0) == 2 && at.rank(1) == 2, "expected matrices, got shapes ", at.shape(0), " and ",
                        at.shape(1));
    const Tensor a = at.flag("transA") ? transpose(at[0]) : at[0];
    const Tensor weight = at.flag("transB") ? at[1] : transpose(at[1]);
    const Tensor bias = at.has(2) && at.number("beta") != 0 ? times(at[2], at.number("beta")) : Tensor();
    if (is_floating(a.dtype()) && at.number("alpha") == 1 && weight.size() > 0 &&
        (bias.is_none() || bias.shape() == Shape{weight.shape()[0]})) {
        return linear(a, weight, bias);
    }
    const Tensor y = times(any_product(a, transpose(weight)), at.number("alpha"));
    return bias.is_none() ? y : y + broadcast_to(bias, y.shape());
}

/// A MatMulInteger's factor less its zero point, which may be one for each row of a or each column of b.
Tensor centred(At at, std::size_t factor, DType dtype) {
    Tensor x = cast(at[factor], dtype);
    if (!at.has(2 + factor)) {
        return x;
    }
    const Tensor zero = cast(at[2 + factor], dtype);
    return x - (zero.size() == 1 ? reshape(zero, {}) : factor == 0 && zero.rank() == 1 ? unsqueeze(zero, 1) : zero);
}

/// Each sum is exact in float64.
Tensor integer_product(At at) {
    return cast<Index>(matmul(centred(at, 0, DType::float64), centred(at, 1, DType::float64)));
}

/// A MatMulInteger and the Cast of its result. A Predictor keeps b in 8 bits, and multiplies in them.
Tensor product_of_bytes(At at) {
    const DType dtype = *at.options(DType::float32).dtype;
    const Tensor a = centred(at, 0, dtype);
    if (at.rank(0) < 2 || at.rank(1) != 2 || a.size() == 0 || a.shape()[-1] != at.shape(1)[0] ||
        (at.has(3) && at.rank(3) > 1)) {
        return cast(integer_product(at), dtype);
    }
    const Index middle = at.value(1).tensor.dtype() == DType::uint8 ? 128 : 0;
    const Tensor rows = reshape(a, {-1, a.shape()[-1]});
    const bool has_offset = middle != 0;  // then b less its zero point might not fit int8
    const Tensor b = has_offset ? cast(at[1], dtype) - middle : centred(at, 1, dtype);
    Tensor y = emitted("matmul", op::Matmul{.of_bytes = true},
                       empty({rows.shape()[0], b.shape()[1]}, dtype, a.device()), {rows, b});
    if (has_offset) {
        y = y + sum(rows, {1}, keep) * (middle - (at.has(3) ? cast(at[3], dtype) : zeros({}, options_of(a))));
    }
    return reshape(y, with_length(a.shape(), -1, b.shape()[1]));
}

}  // namespace

Operators product_operators() {
    return {
        {"MatMul", "weight weight", "", [](At at) { return any_product(at[0], at[1]); }},
        {"Gemm", "weight weight weight?", "alpha=1.0 beta=1.0 transA=0|1 transB=0|1", general_product},
        {"MatMulInteger", "data data data? data?", "", integer_product},
        {" ProductOfBytes", "data data data? data?", "", product_of_bytes},
        {"Einsum", "weight...", "equation:word!", [](At at) { return einsum(at.word("equation"), at.all()); }},
    };
}

}  // namespace fluxnn::detail::onnx_import
