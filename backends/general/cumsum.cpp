// Running sums (an inclusive scan), a line to each work item: [1, 2, 3] gives [1, 3, 6].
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

}  // namespace

void run_plain(const op::Cumsum& how, const OpCall& call) {
    with_type(call.inputs[0].dtype(), [&]<class T>(T) { running_sums<T>(call.outputs[0], call.inputs[0], how.axis); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
