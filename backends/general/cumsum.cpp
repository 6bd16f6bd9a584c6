// Running sums and products (inclusive scans), a line to each work item: [1, 2, 3] sums to [1, 3, 6].
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class T>
void running_sums(const Tensor& out, const Tensor& x, Index axis) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, Index>;
    using Result = std::conditional_t<std::is_floating_point_v<T>, T, Index>;
    auto* to = elements<Result>(out);
    const T* from = elements<T>(x);
    const Index length = x.shape()[axis];
    const Offsets<2> steps{out.strides()[axis], x.strides()[axis]};
    const auto lines = line_loop(axis, out, x);
    launch(out.device(), lines.count, /*cost=*/length, [=] FLUXNN_KERNEL(Index line) {
        const Offsets<2> at = lines.offsets(line);
        Total total = 0;
        for (Index i = 0; i < length; ++i) {
            total = apply<BinaryOp::add, Total>(total, from[at[1] + i * steps[1]]);
            to[at[0] + i * steps[0]] = static_cast<Result>(total);
        }
    });
}

template <class T>
void running_products(const op::Cumprod& how, const Tensor& out, const Tensor& factors, const Tensor& terms) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, Index>;
    T* to = elements<T>(out);
    const T* by = elements<T>(factors);
    const T* added = elements<T>(terms);
    const Tensor& third = terms.is_none() ? factors : terms;
    const Index length = out.shape()[how.axis];
    const Offsets<3> steps{out.strides()[how.axis], factors.strides()[how.axis], third.strides()[how.axis]};
    const auto lines = line_loop(how.axis, out, factors, third);
    const bool reverse = how.reverse;
    launch(out.device(), lines.count, /*cost=*/length, [=] FLUXNN_KERNEL(Index line) {
        const Offsets<3> at = lines.offsets(line);
        Total total = added != nullptr ? 0 : 1;
        for (Index count = 0; count < length; ++count) {
            const Index i = reverse ? length - 1 - count : count;
            total = apply<BinaryOp::multiply, Total>(total, by[at[1] + i * steps[1]]);
            if (added != nullptr) {
                total = apply<BinaryOp::add, Total>(total, added[at[2] + i * steps[2]]);
            }
            to[at[0] + i * steps[0]] = static_cast<T>(total);
        }
    });
}

}  // namespace

void run_plain(const op::Cumprod& how, const OpCall& call) {
    with_type(call.result().dtype(), [&]<class T>(T) {
        if constexpr (sizeof(T) > 1) {
            running_products<T>(how, call.result(), call.inputs[0], call.inputs[1]);
        }
    });
}

void run_plain(const op::Cumsum& how, const OpCall& call) {
    with_type(call.inputs[0].dtype(), [&]<class T>(T) { running_sums<T>(call.outputs[0], call.inputs[0], how.axis); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
