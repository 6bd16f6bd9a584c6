// The general path's matrix product. The tuned kernels take every product, so this is what they are tested against.
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#include "cpu/host_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// A matrix, or a batch of them, which the workers read without touching a Tensor.
template <class T>
struct Matrices {
    T* first;
    Index batch_step;
    Index row_step;
    Index column_step;

    explicit Matrices(const Tensor& x)
        : first(elements<T>(x)), batch_step(x.strides()[0]), row_step(x.strides()[-2]), column_step(x.strides()[-1]) {}

    T& at(Index batch, Index row, Index column) const {
        return first[batch * batch_step + row * row_step + column * column_step];
    }
};

template <class T>
void multiply(const Tensor& out, const Tensor& left, const Tensor& right) {
    const Matrices<T> a(left);
    const Matrices<T> b(right);
    const Matrices<T> c(out);
    const Index rows = out.shape()[-2];
    const Index columns = out.shape()[-1];
    const Index depth = left.shape()[-1];
    parallel_for(out.size(), depth, [&](IndexRange own) {
        for (Index element = own.begin; element < own.end; ++element) {
            const Index batch = element / columns / rows;
            const Index row = element / columns % rows;
            const Index column = element % columns;
            double total = 0;
            for (Index k = 0; k < depth; ++k) {
                total += static_cast<double>(a.at(batch, row, k)) * b.at(batch, k, column);
            }
            c.at(batch, row, column) = static_cast<T>(total);
        }
    });
}

}  // namespace

void GeneralBackend::run(const op::Matmul& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    with_floating_type(out.dtype(),
                       [&]<class T>(T) { multiply<T>(out, call.inputs[op::Matmul::a], right_factor(how, call)); });
    apply_epilogue(out, {call.inputs[op::Matmul::bias], how.relu}, out.rank() - 1);
}

}  // namespace fluxnn::detail::cpu
