// Composite ops as simpler ones, for whoever has no kernel or translation for them. Also called decomposition: a
// Concatenate of two parts, for example, is two Copies into slices of its result.
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/formula.hpp>
#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail {
namespace {

Tensor number_like(double value, const Tensor& like) { return full({}, value, options_of(like)); }

/// weight / sqrt(variance + eps)
Tensor channel_scale(const Tensor& variance, const Tensor& weight, double eps) {
    return emitted("batch_norm scale", op::Evaluate{BuiltinFormula::norm_scale}, empty_like(variance),
                   {variance, number_like(eps, variance), weight.is_none() ? number_like(1, variance) : weight});
}

/// A vector along axis 1 of `x`, or 0 for a missing one.
Tensor along_channels(const Tensor& vector, const Tensor& x) {
    return vector.is_none() ? number_like(0, x) : along(vector, x, 1);
}

Op op_of_term(const Formula::Term& term) {
    switch (term.kind) {
        case Formula::Term::Kind::unary: return op::Unary{static_cast<UnaryOp>(term.code)};
        case Formula::Term::Kind::binary: return op::Binary{static_cast<BinaryOp>(term.code)};
        case Formula::Term::Kind::compare: return op::Compare{static_cast<CompareOp>(term.code)};
        default: return op::Select{};
    }
}

/// The operands of a built-in formula broadcast to the largest one, or to an empty one.
Tensor room_for_term(const std::vector<Tensor>& operands, DType dtype, Device device) {
    const Tensor& largest = *std::ranges::max_element(
        operands, {}, [](const Tensor& x) { return std::tuple(x.rank(), x.size() == 0, x.size()); });
    return empty(largest.shape(), dtype, device, largest.layout());
}

void emit_mean(const char* name, const Tensor& mean, const Tensor& x, AxisSet axes) {
    const Tensor sum = emitted(name, op::Reduce{ReduceOp::sum, axes}, empty_like(mean), x);
    const Index count = x.size() / mean.size();
    emit(name, op::Binary{BinaryOp::divide}, mean, {sum, number_like(static_cast<double>(count), mean)});
}

void emit_variance(const char* name, const Tensor& variance, const Tensor& x, const Tensor& mean, AxisSet axes) {
    const Tensor centred =
        emitted(name, op::Binary{BinaryOp::subtract}, empty_like(x), {x, with_kept_axes(mean, x, axes)});
    emit_mean(name, variance, emitted(name, op::Binary{BinaryOp::multiply}, empty_like(x), {centred, centred}), axes);
}

}  // namespace

namespace op {

/// One op for each term, which writes a tensor of its own. A comparison gives a mask, which only a selection can read.
void Evaluate::expand(const OpCall& call) const {
    using enum Formula::ReductionKind;
    const Formula& f = builtin_formula(formula, relu);
    const auto results = f.results();
    std::vector<Tensor> values;
    for (const Formula::Term& term : f.terms()) {
        if (term.kind == Formula::Term::Kind::input) {
            values.push_back(call.inputs[term.code]);
            continue;
        }
        std::vector<Tensor> operands(term.arity());
        std::transform(term.terms.begin(), term.terms.begin() + term.arity(), operands.begin(),
                       [&](std::uint8_t earlier) { return values[earlier]; });
        const auto stored = std::ranges::find_if(results, [&](const Formula::Result& result) {
            return result.term == values.size() && result.reduction_kind == none;
        });
        const DType dtype = term.kind == Formula::Term::Kind::compare ? DType::boolean : call.result().dtype();
        const Tensor y = stored != results.end() ? call.outputs[stored - results.begin()]
                                                 : room_for_term(operands, dtype, call.result().device());
        values.push_back(emitted(call.name, op_of_term(term), y, operands));
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
        const Tensor& x = values[results[i].term];
        const Tensor& y = call.outputs[i];
        switch (results[i].reduction_kind) {
            case none: break;
            case sum: emit(call.name, Reduce{ReduceOp::sum, axes}, y, x); break;
            case max: emit(call.name, Reduce{ReduceOp::max, axes}, y, x); break;
            case min: emit(call.name, Reduce{ReduceOp::min, axes}, y, x); break;
            case mean: emit_mean(call.name, y, x, axes); break;
            case variance: emit_variance(call.name, y, x, call.outputs[i - 1], axes); break;
        }
    }
}

void BatchNorm::expand(const OpCall& call) const {
    const Operands& in = call.inputs;
    const Operands& out = call.outputs;
    emit("batch_norm statistics", Evaluate{BuiltinFormula::moments, mixed_axes(call)}, {out[mean], out[variance]},
         in[x]);
    const Tensor scale = channel_scale(out[variance], in[weight], eps);
    emit(call.name, Evaluate{BuiltinFormula::normalise, {}, relu}, out[y],
         {in[x], along_channels(out[mean], in[x]), along_channels(scale, in[x]), along_channels(in[bias], in[x])});
}

/// Two passes over the images: one for each channel's sums, and one for dx.
void BatchNormGradient::expand(const OpCall& call) const {
    const Operands& in = call.inputs;
    const Operands& out = call.outputs;
    const auto per_channel = [&](const Tensor& vector) { return along_channels(vector, in[x]); };
    std::vector<Tensor> operands{in[dy], in[x], per_channel(in[mean]),
                                 per_channel(channel_scale(in[variance], in[weight], eps)), per_channel(in[bias])};
    const Tensor dot = empty_like(out[dbias]);
    const Tensor by_mean = empty_like(dot);
    const Tensor by_variance = empty_like(dot);
    emit("batch_norm sums", Evaluate{BuiltinFormula::norm_gradient_sums, mixed_axes(call), relu}, {out[dbias], dot},
         operands);
    const Index count = in[x].size() / dot.size();
    emit("batch_norm scale", Evaluate{BuiltinFormula::norm_gradient_coefficients}, {out[dweight], by_mean, by_variance},
         {out[dbias], dot, in[variance], number_like(eps, dot), number_like(static_cast<double>(count), dot)});
    operands.insert(operands.end(), {per_channel(by_mean), per_channel(by_variance)});
    emit(call.name, Evaluate{BuiltinFormula::norm_gradient, {}, relu}, out[dx], operands);
}

void Concatenate::expand(const OpCall& call) const {
    Index first = 0;
    for (const Tensor& part : call.inputs) {
        if (!part.is_none()) {  // as an empty one is in a graph
            emit(call.name, Copy{}, sliced_view(call.result(), axis, first, part.shape()[axis]), part);
            first += part.shape()[axis];
        }
    }
}

void PadConstant::expand(const OpCall& call) const {
    Tensor middle = call.result();
    emit(call.name, value, middle);
    for (Index axis = 0; axis < middle.rank(); ++axis) {
        middle = sliced_view(middle, axis, widths[2 * axis], call.inputs[0].shape()[axis]);
    }
    emit(call.name, Copy{}, middle, call.inputs);
}

void Reverse::expand(const OpCall& call) const {
    Tensor x = call.inputs[0];
    for (const Index axis : axes.list()) {
        x = sliced_view(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
    }
    emit(call.name, Copy{}, call.outputs, x);
}

void SliceGradient::expand(const OpCall& call) const {
    const Index count = call.inputs[0].shape()[slice.axis];
    emit(call.name, Fill{0}, call.outputs);
    emit(call.name, Copy{}, sliced_view(call.result(), slice.axis, slice.first, count, slice.step), call.inputs);
}

}  // namespace op

bool expand(const OpCall& call) {
    return std::visit(
        [&](const auto& how) {
            constexpr bool is_composite = requires { how.expand(call); };
            if constexpr (is_composite) {
                how.expand(call);
            }
            return is_composite;
        },
        call.op);
}

}  // namespace fluxnn::detail
