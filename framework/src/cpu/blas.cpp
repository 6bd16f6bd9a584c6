#include "cpu/blas.hpp"

#include <fluxnn/internal/text.hpp>
#include <fluxnn/xtensor.hpp>

#include <xtensor-blas/xblas.hpp>

#include "kernels/dispatch.hpp"
#include "kernels/strided_loop.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// A matrix, or a batch of them, in which each one is row-major as it is or when transposed.
struct BlasOperand {
    Tensor stored;
    bool transposed;

    explicit BlasOperand(const Tensor& x) : transposed(!rows_are_packed(x) && rows_are_packed(transposed_view(x))) {
        stored = transposed ? transposed_view(x) : rows_are_packed(x) ? x : dense(x);
    }

    static bool rows_are_packed(const Tensor& x) { return is_dense(x.rank() == 3 ? sliced_view(x, 0, 0, 1) : x); }
};

template <class T>
auto matrix_at(const Tensor& x, Index batch) {
    const std::array<std::size_t, 2> shape{static_cast<std::size_t>(x.shape()[-2]),
                                           static_cast<std::size_t>(x.shape()[-1])};
    return xt::adapt(elements<T>(x) + batch * x.strides()[0], shape[0] * shape[1], xt::no_ownership(), shape);
}

}  // namespace

void blas_matmul(const Tensor& out, const Tensor& a, const Tensor& b) {
    if (std::max({a.shape()[-2], a.shape()[-1], b.shape()[-1]}) > std::numeric_limits<int>::max()) {
        throw ShapeError("matmul", text("BLAS takes axes shorter than 2^31, got ", a.shape(), " and ", b.shape()));
    }
    const BlasOperand left(a);
    const BlasOperand right(b);
    with_floating_type(out.dtype(), [&]<class T>(T) {
        for (Index batch = 0; batch < (out.rank() == 3 ? out.shape()[0] : 1); ++batch) {
            auto result = matrix_at<T>(out, batch);
            xt::blas::gemm(matrix_at<T>(left.stored, batch), matrix_at<T>(right.stored, batch), result, left.transposed,
                           right.transposed, T(1), T(0));
        }
    });
}

}  // namespace fluxnn::detail::cpu
