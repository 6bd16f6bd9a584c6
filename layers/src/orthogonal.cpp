#include <fluxnn/arithmetic.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "option_checks.hpp"
#include "orthonormal/orthonormal.hpp"

namespace fluxnn {

using namespace detail;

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
    if (count > std::numeric_limits<int>::max()) {
        throw ShapeError("orthogonal", text("expected fewer than 2^31 elements, got shape ", shape));
    }
    const Index rows = shape[0];
    const Index columns = count / rows;
    const Tensor tall = randn({std::max(rows, columns), std::min(rows, columns)}, {.rng = options.rng});
    const Tensor basis = gain * orthonormal_columns(tall);
    return reshaped(copy_of(rows < columns ? transposed_view(basis) : basis, DType::float32, Layout::channels_first),
                    shape);
}

}  // namespace fluxnn
