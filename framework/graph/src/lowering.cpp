// Lowering: an op that its device has no kernel for becomes ops that it has kernels for.
#include <fluxnn/internal/backend.hpp>

namespace fluxnn::detail {
namespace {

/// A fused formula reduces one run of axes that are neighbours in memory, so several runs go one after another.
bool reduce_by_runs(const OpCall& call, const op::Reduce& how) {
    const Tensor& x = call.inputs[0];
    AxisSet first_run;
    bool run_ended = false;
    for (const Index axis : memory_order(x)) {
        if (!how.axes.contains(axis)) {
            run_ended = !first_run.empty();
        } else if (!run_ended) {
            first_run = first_run.with(axis);
        } else {
            const Shape shape = kept_shape(x, first_run);
            // In the order of x, so that the runs that are left stay as they are.
            Ints strides = shape;
            Index step = 1;
            for (const Index inner : memory_order(x)) {
                strides[inner] = std::exchange(step, step * shape[inner]);
            }
            const Tensor part = strided_view(empty(shape, x.dtype(), x.device()), shape, strides);
            emit(call.name, op::Reduce{how.kind, first_run}, part, x);
            emit(call.name, how, call.outputs, part);
            return true;
        }
    }
    return false;
}

}  // namespace

bool lower(const OpCall& call) {
    if (call.inputs[0].is_none() || has_data(call.inputs[0])) {
        return backend_of(call.result()).lower(call);
    }
    // No kernel takes an empty input.
    if (!expand(call) && !call.adds_to_outputs()) {
        emit(call.name, op::Fill{0}, call.result());  // a sum of nothing
    }
    return true;
}

bool lower_to_formulas(const OpCall& call) {
    if (const auto* reduce = call.as<op::Reduce>()) {
        return is_floating(call.result().dtype()) && reduce_by_runs(call, *reduce);
    }
    const auto* evaluate = call.as<op::Evaluate>();
    const bool is_one_pass =
        evaluate != nullptr && (evaluate->axes.empty() || are_neighbours_in_memory(call.inputs[0], evaluate->axes));
    return !is_one_pass && expand(call);
}

}  // namespace fluxnn::detail
