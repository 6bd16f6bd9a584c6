#include <fluxnn/internal/fused_formula.hpp>

namespace fluxnn::detail {
namespace {

using ReductionKind = Formula::ReductionKind;

bool has_formula(const Op& any) {
    return is_any_of<op::Evaluate, op::Copy, op::Unary, op::Binary, op::Compare, op::Select, op::Reduce>(any);
}

void write_formula(Formula& f, const Op& any) {
    if (const auto* given = std::get_if<op::Evaluate>(&any)) {
        f = builtin_formula(given->formula, given->relu);
    } else if (std::holds_alternative<op::Copy>(any)) {
        f.result(f.input());
    } else if (const auto* unary = std::get_if<op::Unary>(&any)) {
        f.result(apply(unary->kind, f.input()));
    } else if (const auto* binary = std::get_if<op::Binary>(&any)) {
        const Formula::Value a = f.input();
        f.result(apply(binary->kind, a, f.input()));
    } else if (const auto* compare = std::get_if<op::Compare>(&any)) {
        const Formula::Value a = f.input();
        f.result(apply(compare->kind, a, f.input()));
    } else if (std::holds_alternative<op::Select>(any)) {
        const Formula::Value condition = f.input();
        const Formula::Value a = f.input();
        f.result(select(condition, a, f.input()));
    } else {
        constexpr std::array kinds{ReductionKind::sum, ReductionKind::max, ReductionKind::min};
        f.result(f.input(), kinds.at(static_cast<std::size_t>(std::get<op::Reduce>(any).kind)));
    }
}

/// On the CPU, an element-wise op on int64 is a formula too. A cast to or from it converts as it loads.
std::optional<DType> integer_working_type(const OpCall& call) {
    const DType result = call.outputs[0].dtype();
    if (call.result().device() != Device::cpu() || call.as<op::Reduce>() != nullptr) {
        return std::nullopt;
    }
    if (call.as<op::Copy>() != nullptr) {
        return result == DType::int64 || (is_floating(result) && call.inputs[0].dtype() == DType::int64)
                   ? std::optional(result)
                   : std::nullopt;
    }
    const auto is_integer = [](const Tensor& x) { return x.dtype() == DType::int64; };
    return std::ranges::any_of(call.inputs, is_integer) ? std::optional(DType::int64) : std::nullopt;
}

/// The one floating type among the operands, or bool if all are masks. A copy may also read uint8.
std::optional<DType> working_type(const OpCall& call) {
    if (const std::optional<DType> dtype = integer_working_type(call)) {
        return dtype;
    }
    DType dtype = DType::boolean;
    const bool copies = call.as<op::Copy>() != nullptr;
    for (const Operands& operands : {call.outputs, call.inputs}) {
        for (const Tensor& x : operands) {
            if (is_floating(x.dtype()) && (dtype == DType::boolean || dtype == x.dtype())) {
                dtype = x.dtype();
            } else if (x.dtype() != DType::boolean && (!copies || x.dtype() != DType::uint8 || !is_floating(dtype))) {
                return std::nullopt;
            }
        }
    }
    // A mask made from floats takes a comparison, and a reduction of masks is not worth a vector of floats.
    const bool narrows = copies && call.outputs[0].dtype() != dtype;
    return narrows || (call.as<op::Reduce>() != nullptr && dtype == DType::boolean) ? std::nullopt
                                                                                    : std::optional(dtype);
}

template <class Step>
Strides merged_strides(const Shape& shape, const Ints& order, const Step& step_on) {
    Strides strides;
    for (const Index axis : order) {
        if (const std::optional<Index> step = step_on(axis)) {
            strides.add_axis(shape[axis], *step);
        }
    }
    return strides.rank > 0 ? strides : Strides::dense(1);
}

Strides strides_over(const Tensor& x, const Shape& shape, const Ints& order) {
    const Index missing = shape.size() - x.rank();
    return merged_strides(shape, order, [&](Index axis) -> std::optional<Index> {
        return axis < missing || x.shape()[axis - missing] == 1 ? 0 : x.strides()[axis - missing];
    });
}

/// `y` has the axes of `shape`, or only those that are kept.
Strides kept_strides(const Tensor& y, const Shape& shape, const Ints& order, AxisSet reduced) {
    return merged_strides(shape, order, [&](Index axis) -> std::optional<Index> {
        if (reduced.contains(axis)) {
            return std::nullopt;
        }
        return y.strides()[y.rank() == shape.size() ? axis : axis - reduced.count_before(axis)];
    });
}

std::optional<Reduced> reduced_run(const Shape& shape, const Ints& order, AxisSet axes) {
    Reduced run{1, 1, 1};
    for (const Index axis : order) {
        if (axes.contains(axis) && run.outer > 1) {
            return std::nullopt;
        }
        Index& part = axes.contains(axis) ? run.length : run.length > 1 ? run.outer : run.inner;
        part *= shape[axis];
    }
    return run.length > 1 ? run : Reduced{run.inner, 1, 1};
}

/// False if one pass over them will not do.
bool add_operands(FusedFormula& fused, const OpCall& call) {
    const bool reduces = fused.formula.reduces();
    const Tensor& leader = reduces ? call.inputs[0] : call.outputs[0];
    const Shape& shape = leader.shape();
    const Ints order = memory_order(leader);
    const AxisSet axes = call.mixed_axes();
    const std::optional<Reduced> reduced = reduces ? reduced_run(shape, order, axes) : Reduced();
    if (!reduced) {
        return false;
    }
    fused.count = leader.size();
    fused.operands.reserve(call.inputs.size() + call.outputs.size());
    for (const Tensor& x : call.inputs) {
        fused.operands.push_back({x, strides_over(x, shape, order)});
    }
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
        const Tensor& y = call.outputs[i];
        fused.operands.push_back(fused.formula.results()[i].reduction_kind == ReductionKind::none
                                     ? StridedOperand{y, strides_over(y, shape, order)}
                                     : StridedOperand{y, kept_strides(y, shape, order, axes), *reduced});
    }
    // On the CPU, a copy that turns a matrix round has a kernel of its own, which goes by blocks.
    const Strides& source = fused.operands[0].strides;
    const bool transposes = call.as<op::Copy>() && source.rank > 1 && source.steps[0] > 1 && source.steps[1] == 1;
    return !transposes || leader.device() != Device::cpu();
}

}  // namespace

void Strides::add_axis(Index length, Index step) {
    if (rank > 0 && step == steps[rank - 1] * lengths[rank - 1]) {
        lengths[rank - 1] *= length;
    } else {
        lengths[rank] = length;
        steps[rank++] = step;
    }
}

Index Strides::distinct_places() const {
    Index places = 1;
    for (int axis = 0; axis < rank; ++axis) {
        places *= steps[axis] != 0 ? lengths[axis] : 1;
    }
    return places;
}

bool can_reduce_together(const Reduced& a, const Reduced& b) {
    // A short slab is reduced in one piece, so it only has to lie whole in the other's rows.
    const auto is_row_of = [](const Reduced& slab, const Reduced& other) {
        const Index size = slab.length * slab.inner;
        return size <= max_span && size == other.inner;
    };
    return a.length == 0 || b.length == 0 || a == b || is_row_of(a, b) || is_row_of(b, a);
}

Ints memory_order(const Tensor& x) {
    // A broadcast axis says nothing about memory, so it keeps its place.
    Ints order;
    for (Index axis = x.rank() - 1; axis >= 0; --axis) {
        if (x.shape()[axis] == 1) {
            continue;
        }
        order.push_back(axis);
        const Index step = std::abs(x.strides()[axis]);
        for (Index at = order.size() - 1; at > 0 && step != 0 && std::abs(x.strides()[order[at - 1]]) > step; --at) {
            std::swap(order[at - 1], order[at]);
        }
    }
    return order;
}

bool are_neighbours_in_memory(const Tensor& x, AxisSet axes) {
    return reduced_run(x.shape(), memory_order(x), axes).has_value();
}

std::optional<FusedFormula> as_fused_formula(const OpCall& call) {
    // Every op outside a step comes here, so the result is built where it will lie.
    std::optional<FusedFormula> fused;
    if (const std::optional<DType> dtype = has_formula(call.op) ? working_type(call) : std::nullopt) {
        write_formula(fused.emplace().formula, call.op);
        fused->dtype = *dtype;
        if (!add_operands(*fused, call)) {
            fused.reset();
        }
    }
    return fused;
}

}  // namespace fluxnn::detail
