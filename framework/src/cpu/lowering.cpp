// The ops that the CPU's tuned back end does as other ones.
#include "lowering.hpp"

#include <ranges>

#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// A register tile's sums get only so long before they lose digits. A deeper product is a sum of shallower ones.
bool split_deep_product(const OpCall& call, const op::Matmul& how) {
    constexpr Index piece = 4096;
    const Tensor& y = call.outputs[0];
    const Index depth = call.inputs[0].shape()[-1];
    if (depth <= 4 * piece) {
        return false;
    }
    const Tensor b = how.b_is_weight ? transposed_view(call.inputs[1]) : call.inputs[1];
    const Index rows = y.shape()[-2];
    const Index columns = y.shape()[-1];
    // The pieces' results take no more memory than the larger operand.
    const Index length = std::max(piece, 4 * std::min(rows, columns));
    const Index whole = depth / length;
    for (Index batch = 0; batch < (y.rank() == 3 ? y.shape()[0] : 1); ++batch) {
        const Tensor parts = empty({ceil_div(depth, length), rows, columns}, y.dtype(), y.device());
        const auto multiply = [&](Index first, Index count, Index part_depth) {
            const auto pieces_of = [&](const Tensor& x, Shape shape, Index axis) {
                shape[axis] = part_depth;
                const Index step = length * x.strides()[axis];
                return strided_view(x, shape, {step, x.strides()[-2], x.strides()[-1]},
                                    first * step + (x.rank() == 3 ? batch * x.strides()[0] : 0));
            };
            emit(call.name, op::Matmul{}, sliced_view(parts, 0, first, count),
                 {pieces_of(call.inputs[0], {count, rows, 0}, -1), pieces_of(b, {count, 0, columns}, -2)});
        };
        multiply(0, whole, length);
        multiply(whole, parts.shape()[0] - whole, depth - whole * length);
        emit(call.name, op::Reduce{ReduceOp::sum, AxisSet::of({0})}, y.rank() == 3 ? sliced_view(y, 0, batch, 1) : y,
             parts);
    }
    if (!call.inputs[2].is_none()) {
        emit(call.name, op::Binary{BinaryOp::add}, y, {y, call.inputs[2]});
    }
    if (how.activation != FusedActivation::identity) {
        emit(call.name, op::Unary{unary_op(how.activation)}, y, y);
    }
    return true;
}

/// These kernels load whole vectors, which may run past the end of the inputs from `first` on. Borrowed memory has no
/// slack for that, and is copied.
bool copy_borrowed(const OpCall& call, std::size_t first) {
    const auto is_borrowed = [](const Tensor& x) { return !x.is_none() && x.data().storage->is_borrowed(); };
    if (std::ranges::none_of(call.inputs | std::views::drop(first), is_borrowed)) {
        return false;
    }
    std::vector<Tensor> inputs(call.inputs.begin(), call.inputs.end());
    for (std::size_t i = first; i < inputs.size(); ++i) {
        if (is_borrowed(inputs[i])) {
            const bool repeats_first = i > 0 && first == 0 && inputs[i].id() == call.inputs[0].id();
            inputs[i] = repeats_first ? inputs[0] : copy_of(inputs[i], inputs[i].dtype(), inputs[i].layout());
        }
    }
    emit(call.name, call.op, call.outputs, inputs);
    return true;
}

}  // namespace

bool TunedBackend::lower(const OpCall& call) {
    if (const auto* product = call.as<op::Matmul>()) {
        return split_deep_product(call, *product) || copy_borrowed(call, 2);
    }
    if (call.as<op::Convolve>() || call.as<op::Pool>() || call.as<op::PoolGradient>()) {
        return copy_borrowed(call, 0);
    }
    return lower_to_chains(call);
}

}  // namespace fluxnn::detail::cpu
