#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/products.hpp>

#include "rules.hpp"

namespace fluxnn::detail {
namespace {

/// A rule has one result, so the outputs and the last state lie one after another in a flat tensor.
struct Packing {
    Shape outputs;
    Shape state;
    Index states;  ///< 0, 1, or for an LSTM 2

    Shape shape() const {
        return states == 0 ? outputs : Shape{element_count(outputs) + states * element_count(state)};
    }

    /// `view(flat, first, shape)` takes out one part.
    template <class View>
    Recurred parts_of(const Tensor& packed, const View& view) const {
        if (states == 0) {
            return {packed};
        }
        const Index end = element_count(outputs);
        return {view(packed, 0, outputs), view(packed, end, state),
                states > 1 ? view(packed, end + element_count(state), state) : Tensor()};
    }
};

Tensor plain_part(const Tensor& flat, Index first, const Shape& shape) {
    return strided_view(flat, shape, dense_strides(shape), first);
}

Tensor recorded_part(const Tensor& flat, Index first, const Shape& shape) {
    return reshape(slice(flat, 0, first, first + element_count(shape)), shape);
}

Tensor rows_of(const Tensor& x) { return reshaped(x, {x.shape()[0] * x.shape()[1], x.shape()[2]}); }

constinit thread_local int listeners_that_know_the_op = 0;

/// Each result is a tensor of its own, which a listener can follow.
Recurred recur_on_shapes(const char* name, const op::Recur& how, const RecurrentOperands& given,
                         const Packing& packing) {
    const auto outline = [&](const Shape& shape, bool wanted) {
        return wanted ? empty(shape, given.inputs.dtype(), Device::shape_only()) : Tensor();
    };
    Recurred out{outline(packing.outputs, true), outline(packing.state, packing.states > 0),
                 outline(packing.state, packing.states > 1)};
    emit(name, how, {out.outputs, out.hidden, out.memory},
         {given.inputs, given.weight, given.bias, given.hidden, given.memory, given.lengths});
    return out;
}

}  // namespace

RecurrenceAsOneOp::RecurrenceAsOneOp() { ++listeners_that_know_the_op; }
RecurrenceAsOneOp::~RecurrenceAsOneOp() { --listeners_that_know_the_op; }

bool can_recur(const Tensor& inputs) {
    if (inputs.device() == Device::shape_only()) {
        return listeners_that_know_the_op > 0 && inputs.size() > 0 && !is_recording();
    }
    return has_data(inputs) && backend_of(inputs).fuses() && tape_depth() <= 1;
}

Recurred recur(const RecurrentOperands& given, bool wants_state) {
    const op::Recur how{given.cell, given.reverse};
    const char* name = how.cell == CellKind::lstm ? "lstm" : how.cell == CellKind::gru ? "gru" : "rnn";
    const std::array<Tensor, 5> sources{given.inputs, given.weight, given.bias, given.hidden, given.memory};
    const Index width = given.weight.shape()[1];
    const Shape& steps = given.inputs.shape();
    const Packing packing{with_length(steps, 2, width),
                          {steps[0], width},
                          !wants_state             ? 0
                          : given.memory.is_none() ? 1
                                                   : 2};
    if (given.inputs.device() == Device::shape_only()) {
        return recur_on_shapes(name, how, given, packing);
    }
    const auto array = [like = options_of(given.inputs)](const Shape& shape) {
        return empty(shape, *like.dtype, like.device);
    };
    const bool tracked = is_tracked(sources);
    const Tensor gates = tracked ? array(with_length(steps, 2, saved_gates(how.cell) * width)) : Tensor();
    const Tensor previous = tracked ? array(packing.outputs) : Tensor();
    const Tensor lengths = dense_or_none(given.lengths);
    const Tensor weight = dense(given.weight);
    const Tensor packed = array(packing.shape());
    const Recurred out = packing.parts_of(packed, plain_part);
    emit(name, how, {out.outputs, out.hidden, out.memory, gates, previous},
         {dense(given.inputs), weight, dense_or_none(given.bias), dense(given.hidden), dense_or_none(given.memory),
          lengths});
    record(name, packed, sources, [=, weight = Saved(weight), lengths = Saved(lengths)](Backward& back) {
        const Recurred d = packing.parts_of(dense(back.dy), plain_part);
        Tensor d_inputs = array(steps);
        // A GRU's reset gate stands between the two shares of its candidate.
        Tensor d_recurrent = how.cell == CellKind::gru ? array(steps) : Tensor();
        Tensor d_hidden = array(packing.state);
        Tensor d_memory = how.cell == CellKind::lstm ? array(packing.state) : Tensor();
        emit(name, op::RecurGradient{how}, {d_inputs, d_recurrent, d_hidden, d_memory},
             {d.outputs, *weight, d.hidden, d.memory, gates, previous, *lengths});
        d_recurrent = rows_of(d_recurrent.is_none() ? d_inputs : d_recurrent);
        back.give(1, [&] { return matmul(transpose(d_recurrent), rows_of(previous)); });
        back.give(2, [&] { return sum(d_recurrent, {0}); });
        d_recurrent = {};
        back.give(0, [&] { return std::move(d_inputs); });
        back.give(3, [&] { return std::move(d_hidden); });
        back.give(4, [&] { return std::move(d_memory); });
    });
    return packing.parts_of(packed, recorded_part);
}

}  // namespace fluxnn::detail
