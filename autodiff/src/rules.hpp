// Differentiable steps that several ops' rules share.
#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/gather.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn::detail {

using In = const Tensor&;

/// Undoes a broadcast from `shape`, by summing.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// `x` itself if it is dense in `layout`, else a copy that is.
Tensor in_layout(const Tensor& x, Layout layout);

/// The layout in which the convolution and pooling kernels of its device want this image.
Layout preferred_layout(const Tensor& image);

/// `x` with this many elements of `value` before and after it on each axis.
Tensor surround(const Tensor& x, const Ints& widths, Scalar value);

/// `scatter_add` of any type, whose arguments are sound. `checked` says that every index is known to be in range.
Tensor added_up(const Tensor& values, Index axis, const Tensor& index, Index length, bool checked);

/// 1 - erf(x), which keeps its digits where that is small.
Tensor erfc(const Tensor& x);

/// `dy` times the derivative of the activation whose result is `y`. `kind` is relu's, tanh's or sigmoid's gradient.
Tensor activation_gradient(BinaryOp kind, const Tensor& dy, const Tensor& y);

/// Applies the activation, unless it is a relu, which the kernel that made `y` has applied.
Tensor finish_activation(const Activation& activation, Tensor y);

/// The rule of a kernel's epilogue, for the start of its op's rule.
class EpilogueRule {
public:
    /// The bias lies along `axis` of the result `y`, and is the op's input number `bias_input`.
    EpilogueRule(const Tensor& y, bool has_relu, Index axis, std::size_t bias_input)
        : y_(has_relu ? y : Tensor()), relu_(has_relu), layout_(y.layout()), axis_(axis), bias_input_(bias_input) {}

    /// Gives the bias its gradient, and returns the gradient before the epilogue, dense in the result's layout.
    Tensor operator()(Backward& back) const;

private:
    Saved y_;
    bool relu_;
    Layout layout_;
    Index axis_;
    std::size_t bias_input_;
};

/// `record` for an op with one differentiable input, whose gradient is `pull_back(dy)`.
template <class F>
Tensor record_unary(const char* op, Tensor y, const Tensor& x, F pull_back) {
    return record(op, std::move(y), {x}, [pull_back = std::move(pull_back)](Backward& back) {
        back.give(0, [&] { return pull_back(back.dy); });
    });
}

inline Tensor dense_or_none(const Tensor& x) { return x.is_none() ? x : dense(x); }

}  // namespace fluxnn::detail
