#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include "option_checks.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Gram-Schmidt, by halves so that nearly all the work is in large products. It gives the Q of a QR decomposition whose
/// R has a positive diagonal, which for normal rows is uniform over the orthogonal matrices.
Tensor orthonormal_rows(const Tensor& rows) {
    const Index count = rows.shape()[0];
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

Tensor orthogonal(const Shape& shape, const GainOptions& options) {
    const double gain = options.gain.value_or(1);
    check_finite("orthogonal", "gain", gain);
    if (shape.size() < 2) {
        throw ShapeError("orthogonal", text("expected two or more axes, got shape ", shape));
    }
    const Index count = element_count(shape);
    if (count == 0) {
        return zeros(shape);
    }
    const Index rows = shape[0];
    const Index columns = count / rows;
    const Tensor tall = randn({std::max(rows, columns), std::min(rows, columns)}, {.rng = options.rng});
    const Tensor basis = gain * orthonormal_rows(transpose(cast(tall, DType::float64)));
    return reshaped(copy_of(rows < columns ? basis : transposed_view(basis), DType::float32, Layout::channels_first),
                    shape);
}

}  // namespace fluxnn
