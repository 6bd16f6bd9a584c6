// Takes the place of lapack.cpp in a build without OpenBLAS.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include "orthonormal/orthonormal.hpp"

namespace fluxnn::detail {
namespace {

/// By halves, so that nearly all the work is in large products.
Tensor orthonormal_rows(const Tensor& rows) {
    const std::int64_t count = rows.shape()[0];
    if (count == 1) {
        return rows / sqrt(sum(square(rows)));
    }
    const Tensor upper = orthonormal_rows(slice(rows, 0, 0, count / 2));
    // Twice, since rounding leaves a little of what the first pass takes away.
    Tensor lower = slice(rows, 0, count / 2, count);
    for (int pass = 0; pass < 2; ++pass) {
        lower = lower - matmul(matmul(lower, transpose(upper)), upper);
    }
    return cat({upper, orthonormal_rows(lower)}, 0);
}

}  // namespace

Tensor orthonormal_columns(const Tensor& tall) {
    return transpose(orthonormal_rows(transpose(cast(tall, DType::float64))));
}

}  // namespace fluxnn::detail
