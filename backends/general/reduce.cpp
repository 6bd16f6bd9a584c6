// Sum, max and min over any axes, as a tree: a sum of 1,024 values is the sum of two sums of 512.
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// The most values that one work item combines. Longer reductions go in stages, the same on every device.
constexpr Index values_per_item = 512;

/// A sum of bytes is int64.
template <ReduceOp op, class T>
using Result = std::conditional_t<op == ReduceOp::sum && sizeof(T) == 1, std::int64_t, T>;

template <ReduceOp op, class T>
FLUXNN_SHARED Result<op, T> reduce_range(const T* from, const StridedLoop<1>& loop, Index begin, Index end) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, Result<op, T>>;
    constexpr BinaryOp extreme = op == ReduceOp::max ? BinaryOp::maximum : BinaryOp::minimum;
    constexpr BinaryOp join = op == ReduceOp::sum ? BinaryOp::add : extreme;
    Total total = from[loop.offsets(begin)[0]];
    const Index step = loop.steps[0][0];
    for (Index element = begin + 1; element < end;) {
        const T* row = from + loop.offsets(element)[0];
        const Index run = std::min(end - element, loop.lengths[0] - element % loop.lengths[0]);
        for (Index i = 0; i < run; ++i) {
            total = apply<join, Total>(total, row[i * step]);
        }
        element += run;
    }
    return static_cast<Result<op, T>>(total);
}

template <ReduceOp op, class T>
void reduce_all(const Tensor& out, const Tensor& x) {
    Shape reduced_shape = x.shape();
    for (Index axis = 0; axis < x.rank(); ++axis) {
        reduced_shape[axis] /= out.shape()[axis];
    }
    const StridedLoop<1> reduced(reduced_shape, {x.strides()});
    const StridedLoop<2> kept(out.shape(), {x.strides(), out.strides()});
    const T* from = elements<T>(x);
    using R = Result<op, T>;
    R* to = elements<R>(out);
    const Index length = reduced.count;
    // Integers lose no digits, and on the CPU stages would only allocate.
    if (length <= values_per_item || (!std::is_floating_point_v<T> && out.device() == Device::cpu())) {
        launch(out.device(), kept.count, length, [=] FLUXNN_KERNEL(Index item) {
            const Offsets<2> at = kept.offsets(item);
            to[at[1]] = reduce_range<op>(from + at[0], reduced, 0, length);
        });
        return;
    }
    const Index parts = ceil_div(length, values_per_item);
    const Tensor partial = empty({parts, kept.count}, out.dtype(), x.device());
    R* partials = elements<R>(partial);
    launch(out.device(), partial.size(), values_per_item, [=] FLUXNN_KERNEL(Index item) {
        const Index begin = item / kept.count * values_per_item;
        partials[item] = reduce_range<op>(from + kept.offsets(item % kept.count)[0], reduced, begin,
                                          std::min(length, begin + values_per_item));
    });
    const Tensor total = empty({1, kept.count}, out.dtype(), x.device());
    reduce_all<op, R>(total, partial);
    const R* totals = elements<R>(total);
    launch(out.device(), kept.count, 4, [=] FLUXNN_KERNEL(Index item) { to[kept.offsets(item)[1]] = totals[item]; });
}

}  // namespace

void run_plain(const op::Reduce& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor out = with_kept_axes(call.outputs[0], x, how.axes);
    with_type(x.dtype(),
              [&]<class T>(T) { with_constant(how.kind, [&]<class Op>(Op) { reduce_all<Op::value, T>(out, x); }); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
