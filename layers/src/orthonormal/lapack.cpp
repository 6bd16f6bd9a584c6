#include <fluxnn/xtensor.hpp>

#include <xtensor-blas/xlinalg.hpp>

#include "orthonormal/orthonormal.hpp"

namespace fluxnn::detail {

Tensor orthonormal_columns(const Tensor& tall) {
    const ThreadLimit alone(1);  // LAPACK's own threads hang if OpenMP gives them a smaller team than they asked
    auto [q, r] = allocating("orthogonal", [&] { return xt::linalg::qr(to_xtensor<double>(tall)); });
    for (std::size_t column = 0; column < q.shape(1); ++column) {
        const double sign = r(column, column) < 0 ? -1 : 1;
        for (std::size_t row = 0; row < q.shape(0); ++row) {
            q(row, column) *= sign;
        }
    }
    return from_xtensor(q);
}

}  // namespace fluxnn::detail
