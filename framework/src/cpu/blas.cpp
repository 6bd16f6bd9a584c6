#include "cpu/blas.hpp"

#include <fluxnn/internal/text.hpp>

#include <xtensor-blas/xblas.hpp>

#include "cpu/parallel.hpp"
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

/// One operand's memory, which the workers read without touching a Tensor.
template <class T>
struct Matrices {
    T* first;
    Index batch_step;
    int leading;
    bool transposed;

    Matrices(const Tensor& x, bool turned)
        : first(elements<T>(x)),
          batch_step(x.strides()[0]),
          leading(static_cast<int>(x.shape()[-1])),
          transposed(turned) {}

    T* at(Index batch, Index row, Index column) const {
        return first + batch * batch_step + (transposed ? column * leading + row : row * leading + column);
    }
    cxxblas::Transpose form() const { return transposed ? cxxblas::Trans : cxxblas::NoTrans; }
};

/// Our workers share the batches, or else the longer side of each result. BLAS's own threads would wait for ever for
/// a team that OpenMP has made smaller than they asked.
template <class T>
void multiply(const Tensor& out, const BlasOperand& left, const BlasOperand& right, Index depth) {
    const Matrices<T> a(left.stored, left.transposed);
    const Matrices<T> b(right.stored, right.transposed);
    const Matrices<T> c(out, false);
    const Index rows = out.shape()[-2];
    const Index columns = out.shape()[-1];
    const Index batches = out.rank() == 3 ? out.shape()[0] : 1;
    const Index side = std::max(rows, columns);
    constexpr Index products_per_operation = 8;
    parallel_for(
        batches * side, ceil_div(std::min(rows, columns) * depth, products_per_operation), [&](IndexRange own) {
            const ThreadLimit alone(1);
            for (Index line = own.begin; line < own.end;) {
                const Index batch = line / side;
                const Index count = std::min(own.end, (batch + 1) * side) - line;
                const bool by_rows = rows >= columns;
                const Index row = by_rows ? line % side : 0;
                const Index column = by_rows ? 0 : line % side;
                cxxblas::gemm<int>(cxxblas::RowMajor, a.form(), b.form(), static_cast<int>(by_rows ? count : rows),
                                   static_cast<int>(by_rows ? columns : count), static_cast<int>(depth), T(1),
                                   a.at(batch, row, 0), a.leading, b.at(batch, 0, column), b.leading, T(0),
                                   c.at(batch, row, column), c.leading);
                line += count;
            }
        });
}

}  // namespace

bool has_blas() { return true; }

void blas_matmul(const Tensor& out, const Tensor& a, const Tensor& b) {
    if (std::max({a.shape()[-2], a.shape()[-1], b.shape()[-1]}) > std::numeric_limits<int>::max()) {
        throw ShapeError("matmul", text("BLAS takes axes shorter than 2^31, got ", a.shape(), " and ", b.shape()));
    }
    with_floating_type(out.dtype(),
                       [&]<class T>(T) { multiply<T>(out, BlasOperand(a), BlasOperand(b), a.shape()[-1]); });
}

}  // namespace fluxnn::detail::cpu
