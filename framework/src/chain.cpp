#include <fluxnn/internal/chain.hpp>

namespace fluxnn::detail {
namespace {

using Closing = Formula::Closing;

/// False for an op that no formula describes.
bool write_formula(Formula& f, const Op& any) {
    if (const auto* given = std::get_if<op::Evaluate>(&any)) {
        f = *given->formula;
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
    } else if (const auto* reduce = std::get_if<op::Reduce>(&any)) {
        constexpr std::array closings{Closing::sum, Closing::max, Closing::min};
        f.result(f.input(), closings.at(static_cast<std::size_t>(reduce->kind)));
    } else {
        return false;
    }
    return true;
}

/// The one floating type among the operands, or bool if all are masks. A copy may also read uint8.
std::optional<DType> working_type(const OpCall& call) {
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
    // A mask made from reals takes a comparison, and a reduction of masks is not worth a vector of reals.
    const bool narrows = copies && call.outputs[0].dtype() != dtype;
    return narrows || (call.as<op::Reduce>() != nullptr && dtype == DType::boolean) ? std::nullopt
                                                                                    : std::optional(dtype);
}

template <class Step>
Walk walk_over(const Shape& shape, const Ints& order, const Step& step_on) {
    Walk walk;
    for (const Index axis : order) {
        if (const std::optional<Index> step = step_on(axis)) {
            walk.add_axis(shape[axis], *step);
        }
    }
    return walk.rank > 0 ? walk : Walk::dense(1);
}

Walk broadcast_walk(const Tensor& x, const Shape& shape, const Ints& order) {
    const Index missing = shape.size() - x.rank();
    return walk_over(shape, order, [&](Index axis) -> std::optional<Index> {
        return axis < missing || x.shape()[axis - missing] == 1 ? 0 : x.strides()[axis - missing];
    });
}

/// `y` has the axes of `shape`, or only those that are kept.
Walk kept_walk(const Tensor& y, const Shape& shape, const Ints& order, AxisSet reduced) {
    return walk_over(shape, order, [&](Index axis) -> std::optional<Index> {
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
        (axes.contains(axis) ? run.length : run.length > 1 ? run.outer : run.inner) *= shape[axis];
    }
    return run.length > 1 ? run : Reduced{run.inner, 1, 1};
}

}  // namespace

void Walk::add_axis(Index length, Index step) {
    if (rank > 0 && step == steps[rank - 1] * lengths[rank - 1]) {
        lengths[rank - 1] *= length;
    } else {
        lengths[rank] = length;
        steps[rank++] = step;
    }
}

Index Walk::distinct_places() const {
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

std::optional<ElementChain> as_chain(const OpCall& call) {
    std::optional<ElementChain> chain(std::in_place);
    const std::optional<DType> dtype = write_formula(chain->formula, call.op) ? working_type(call) : std::nullopt;
    if (!dtype) {
        return std::nullopt;
    }
    const bool reduces = chain->formula.reduces();
    const Tensor& leader = reduces ? call.inputs[0] : call.outputs[0];
    const Shape& shape = leader.shape();
    const Ints order = memory_order(leader);
    const AxisSet axes = !reduces                           ? AxisSet()
                         : call.as<op::Reduce>() != nullptr ? call.as<op::Reduce>()->axes
                                                            : call.as<op::Evaluate>()->axes;
    const std::optional<Reduced> reduced = reduces ? reduced_run(shape, order, axes) : Reduced();
    if (!reduced) {
        return std::nullopt;
    }
    chain->dtype = *dtype;
    chain->count = leader.size();
    chain->strands.reserve(call.inputs.size() + call.outputs.size());
    for (const Tensor& x : call.inputs) {
        chain->strands.push_back({x, broadcast_walk(x, shape, order)});
    }
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
        const Tensor& y = call.outputs[i];
        chain->strands.push_back(chain->formula.results()[i].closing == Closing::each
                                     ? Strand{y, broadcast_walk(y, shape, order)}
                                     : Strand{y, kept_walk(y, shape, order, axes), *reduced});
    }
    // On the CPU, a copy that turns a matrix round has a kernel of its own, which goes by blocks.
    const Walk& source = chain->strands[0].walk;
    if (call.as<op::Copy>() != nullptr && source.rank > 1 && source.steps[0] > 1 && source.steps[1] == 1 &&
        leader.device() == Device::cpu()) {
        return std::nullopt;
    }
    return chain;
}

}  // namespace fluxnn::detail
