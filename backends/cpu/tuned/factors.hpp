#pragma once

#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// A product's operands. Their memory is looked up for each run.
struct Factors {
    Factors(const op::Matmul& how, const OpCall& call)
        : result(call.outputs[0]),
          left(call.inputs[op::Matmul::a]),
          right(call.inputs[op::Matmul::b]),
          bias(call.inputs[op::Matmul::bias]),
          relu(how.relu),
          b(how.b_is_weight ? matrix_of(right).transposed() : matrix_of(right)) {}

    static MatrixView matrix_of(const Tensor& x) {
        return {nullptr, x.shape()[-2], x.shape()[-1], x.strides()[-2], x.strides()[-1]};
    }

    /// A result of one column would fill one lane. It lies in memory just as its transpose does, which fills them all.
    void turn_if_one_column() {
        if (b.columns == 1 && a.rows > 1 && a.row_step == 1 && bias.is_none()) {
            std::swap(left, right);
            std::swap(a_batch_step, b_batch_step);
            a = std::exchange(b, a.transposed()).transposed();
        }
    }

    void find_memory() {
        a.data = elements<Real>(left);
        b.data = elements<Real>(right);
        c = elements<Real>(result);
    }

    Tensor result;
    Tensor left;
    Tensor right;
    Tensor bias;
    bool relu;
    MatrixView a = matrix_of(left);
    MatrixView b;
    Real* c = nullptr;
    Index batches = result.rank() == 3 ? result.shape()[0] : 1;
    Index a_batch_step = left.strides()[0];
    Index b_batch_step = right.strides()[0];
};

/// The product in bfloat16, or null unless that is allowed, and is deep and wide enough to repay the rounding.
Prepared paired_product(const Factors& factors);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
