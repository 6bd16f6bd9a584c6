#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/products.hpp>

#include "rules.hpp"

namespace fluxnn::detail {
namespace {

constexpr std::string_view recurrence_name = "Recurrence";

Tensor mul_add(const Tensor& a, const Tensor& b, const Tensor& c) { return a * b + c; }

/// The tape saves for itself what the derivatives need.
struct Unsaved {
    void put(const auto&... /*values*/) const {}
};

#include <fluxnn/internal/cell_gates-inl.hpp>

Index gate_count(CellKind cell) { return cell == CellKind::lstm ? 4 : cell == CellKind::gru ? 3 : 1; }

/// A cell's public members may have been replaced. If they do not fit, the ordinary ops say how.
bool suits_the_kernel(const RecurrentOperands& given) {
    const Tensor& inputs = given.inputs;
    const bool on_shapes = inputs.device() == Device::shape_only();
    const Index gates = gate_count(given.cell) * given.weight.shape()[1];
    const auto fits = [&](const Tensor& x) {
        return x.is_none() || (x.dtype() == inputs.dtype() && (on_shapes || x.device() == inputs.device()));
    };
    const bool has_kernel = on_shapes ? !is_recording()
                                      : has_data(inputs) && backend_of(inputs).fuses() && tape_depth() <= 1 &&
                                            (given.lengths.is_none() || has_data(given.lengths));
    const bool has_steps =
        inputs.size() > 0 || (context.drops_values && inputs.shape()[1] > 0);  // saving drops empty ops
    return has_kernel && has_steps && inputs.shape()[2] == gates &&
           given.weight.shape() == Shape{gates, given.weight.shape()[1]} &&
           (given.bias.is_none() || given.bias.shape() == Shape{gates}) &&
           std::ranges::all_of(std::array{given.weight, given.bias, given.hidden, given.memory}, fits);
}

Tensor as_rows(const Tensor& x) { return reshaped(x, {x.shape()[0] * x.shape()[1], x.shape()[2]}); }

/// `next` for the sequences that are `running`, and for the others `before`, or 0 if that is none.
Tensor while_running(const Tensor& running, const Tensor& next, const Tensor& before) {
    if (running.is_none() || next.is_none()) {
        return next;
    }
    if (next.rank() == 0 || next.shape()[0] != running.size()) {
        throw ShapeError(recurrence_name,
                         text("with lengths, each part of the cell's state starts with the batch axis of ",
                              running.size(), ", but one has shape ", next.shape()));
    }
    return where(along_axis(running, 0, next), next, before.is_none() ? Operand(0) : Operand(before));
}

}  // namespace

std::pair<Tensor, Flat> scan_within_lengths(const ScanStep& step, const Tensor& x, const Tensor& lengths, Flat state,
                                            bool reverse) {
    const auto masked_step = [&](const Flat& slices, const Flat& before) {
        auto [outputs, next] = step(Flat(slices.tensors[0]), before);
        Tensor& y = outputs.tensors[0];
        if (y.rank() == 0 || y.shape()[0] != x.shape()[0]) {
            throw ShapeError(recurrence_name,
                             text("expected the cell to return a batch of ", x.shape()[0], ", got shape ", y.shape()));
        }
        const Tensor running = lengths.is_none() ? lengths : slices.tensors[1];
        y = while_running(running, y, {});
        for (std::size_t i = 0; i < next.tensors.size(); ++i) {
            next.tensors[i] =
                while_running(running, next.tensors[i], i < before.tensors.size() ? before.tensors[i] : Tensor());
        }
        return std::pair{outputs, next};
    };
    Flat sequences(x);
    if (!lengths.is_none()) {
        sequences.tensors.push_back(unsqueeze(lengths, 1) > arange(x.shape()[1], {.device = x.device()}));
    }
    auto [outputs, last] = scan(masked_step, sequences, 0, std::move(state), {.reverse = reverse});
    return {outputs.tensors[0], std::move(last)};
}

CellStep usual_step(CellKind cell, const Tensor& weight, const Tensor& bias) {
    return [=](const Tensor& input, Tensor& hidden, Tensor& memory) {
        const auto gates_of = [&](const Tensor& x) {
            return gate_count(cell) > 1 ? chunk(x, gate_count(cell), 1) : std::vector{x};
        };
        cell_forward(cell, gates_of(input), gates_of(linear(hidden, weight, bias)), Unsaved(), hidden, memory);
    };
}

Recurred recur_in_steps(const RecurrentOperands& given, const CellStep& step) {
    if (const Shape& shape = given.inputs.shape(); shape[1] == 0) {
        return {zeros(with_length(shape, 2, given.hidden.shape()[1]), options_of(given.inputs)), given.hidden,
                given.memory};
    }
    const auto flat_step = [&](const Flat& x, Flat state) {
        step(x.tensors[0], state.tensors[0], state.tensors[1]);
        return std::pair{Flat(state.tensors[0]), state};
    };
    const auto [outputs, last] = scan_within_lengths(flat_step, given.inputs, given.lengths,
                                                     Flat(std::pair{given.hidden, given.memory}), given.reverse);
    return {outputs, last.tensors[0], last.tensors[1]};
}

Recurred recur(const RecurrentOperands& given, bool wants_state) {
    if (!suits_the_kernel(given)) {
        return recur_in_steps(given, usual_step(given.cell, given.weight, given.bias));
    }
    const op::Recur how{given.cell, given.reverse};
    const char* name = how.cell == CellKind::lstm ? "lstm" : how.cell == CellKind::gru ? "gru" : "rnn";
    const std::array<Tensor, 5> sources{given.inputs, given.weight, given.bias, given.hidden, given.memory};
    const Shape& steps = given.inputs.shape();
    const Shape state{steps[0], given.weight.shape()[1]};
    const Shape outputs = with_length(steps, 2, state[1]);
    const auto array = [options = options_of(given.inputs)](const Shape& shape, bool wanted = true) {
        return wanted ? empty(shape, *options.dtype, options.device) : Tensor();
    };
    const bool tracked = is_tracked(sources);
    const Tensor gates = array(with_length(steps, 2, saved_gates(how.cell) * state[1]), tracked);
    const Tensor previous = array(outputs, tracked);
    const Tensor lengths = dense_or_none(given.lengths);
    const Tensor weight = dense(given.weight);
    const std::array out{array(outputs), array(state, wants_state),
                         array(state, wants_state && !given.memory.is_none())};
    emit(name, how, {out[0], out[1], out[2], gates, previous},
         {dense(given.inputs), weight, dense_or_none(given.bias), dense(given.hidden), dense_or_none(given.memory),
          lengths});
    const auto rule = [=, weight = Saved(weight), lengths = Saved(lengths)](Backward& back) {
        std::vector<Tensor> dys = wants_state ? std::move(back.dys) : std::vector{std::move(back.dy)};
        dys.resize(3);
        dys[0] = dys[0].is_none() ? emitted("fill", op::Fill{0}, array(outputs)) : dys[0];
        Tensor d_inputs = array(steps);
        // A GRU's reset gate stands between the two shares of its candidate.
        Tensor d_recurrent = array(steps, how.cell == CellKind::gru);
        Tensor d_hidden = array(state);
        Tensor d_memory = array(state, how.cell == CellKind::lstm);
        emit(name, op::RecurGradient{how}, {d_inputs, d_recurrent, d_hidden, d_memory},
             {dense(dys[0]), *weight, dense_or_none(dys[1]), dense_or_none(dys[2]), gates, previous, *lengths});
        d_recurrent = as_rows(d_recurrent.is_none() ? d_inputs : d_recurrent);
        back.give(1, [&] { return matmul(transpose(d_recurrent), as_rows(previous)); });
        back.give(2, [&] { return sum(d_recurrent, {0}); });
        d_recurrent = {};
        back.give(0, [&] { return std::move(d_inputs); });
        back.give(3, [&] { return std::move(d_hidden); });
        back.give(4, [&] { return std::move(d_memory); });
    };
    if (tracked) {
        add_rule(name, {out.begin(), std::ranges::find_if(out, &Tensor::is_none)}, sources, rule);
    }
    return {out[0], out[1], out[2]};
}

}  // namespace fluxnn::detail
