#pragma once

#include <fluxnn/activation.hpp>

namespace fluxnn {

/// NumPy's matmul: the last two axes are matrices and the others broadcast; a vector is a row or a column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// activation(x weightᵀ + bias) on the last axis of `x`, in one kernel. `weight` is (out, in), and `bias` may be none.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Activation& activation = identity);

/// Einstein's summation, as in NumPy. Each letter names an axis, and those that the result lacks are summed over. `...`
/// stands for axes that broadcast. The operands are multiplied from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// Einstein's summation of operands that are listed one by one.
///
///     einsum("bij,bkj->bik", queries, keys)
template <std::derived_from<Tensor>... More>
Tensor einsum(std::string_view equation, const Tensor& first, const More&... more) {
    return einsum(equation, std::vector<Tensor>{first, more...});
}

}  // namespace fluxnn
