#include <fluxnn/creation.hpp>
#include <fluxnn/internal/fused_formula.hpp>
#include <fluxnn/internal/lowering.hpp>

namespace fluxnn::detail {
namespace {

using Value = Formula::Value;
using ReductionKind = Formula::ReductionKind;

/// One formula for each fused activation.
class ByActivation {
public:
    template <class Write>
    explicit ByActivation(const Write& write) {
        for (std::size_t i = 0; i < formulas_.size(); ++i) {
            write(formulas_[i], static_cast<FusedActivation>(i));
        }
    }

    const Formula* operator[](FusedActivation activation) const { return &formulas_[static_cast<int>(activation)]; }

private:
    std::array<Formula, 4> formulas_;
};

template <std::size_t N>
std::array<Value, N> inputs(Formula& f) {
    std::array<Value, N> values;
    std::ranges::generate(values, [&] { return f.input(); });
    return values;
}

Value activated(FusedActivation activation, Value x) {
    return activation == FusedActivation::identity ? x : apply(unary_op(activation), x);
}

Value before_activation(FusedActivation activation, Value dy, Value y) {
    return activation == FusedActivation::identity ? dy : apply(gradient_op(activation), dy, y);
}

Tensor number(double value, const Tensor& like) { return full({}, value, options_of(like)); }

/// A vector along axis 1 of `x`, or the number that stands for a missing one.
Tensor per_channel(const Tensor& vector, const Tensor& x, double absent = 0) {
    return vector.is_none() ? number(absent, x) : along(vector, x, 1);
}

AxisSet all_but(Index axis, const Tensor& x) { return AxisSet::below(x.rank()).without(axis); }

void epilogue_gradient(const OpCall& call, const op::EpilogueGradient& how) {
    static const ByActivation with_bias([](Formula& f, FusedActivation activation) {
        const auto [dy, y] = inputs<2>(f);
        const Value dz = before_activation(activation, dy, y);
        f.result(dz);
        f.result(dz, ReductionKind::sum);
    });
    const Tensor& dz = call.outputs[0];
    const Tensor& dbias = call.outputs[1];
    const Tensor& dy = call.inputs[0];
    const AxisSet axes = all_but(how.axis, dy);
    if (!dz.is_none() && !dbias.is_none() && (dy.strides()[how.axis] == 1 || dbias.size() == 1)) {
        emit(call.name, op::Evaluate{with_bias[how.activation], axes}, call.outputs, call.inputs);
        return;
    }
    if (!dz.is_none()) {
        emit(call.name, op::Binary{gradient_op(how.activation)}, dz, call.inputs);
    }
    if (!dbias.is_none()) {
        emit(call.name, op::Reduce{ReduceOp::sum, axes}, dbias, dz.is_none() ? dy : dz);
    }
}

void scale_channels(const OpCall& call, FusedActivation activation) {
    static const ByActivation scaled([](Formula& f, FusedActivation fused) {
        const auto [x, scale, shift] = inputs<3>(f);
        f.result(activated(fused, x * scale + shift));
    });
    const Tensor& x = call.inputs[0];
    emit(call.name, op::Evaluate{scaled[activation]}, call.outputs,
         {x, per_channel(call.inputs[1], x), per_channel(call.inputs[2], x)});
}

/// weight / sqrt(variance + eps)
Tensor channel_scale(const char* name, const Tensor& variance, const Tensor& weight, double eps) {
    static const Formula scale = Formula::of([](Formula& f) {
        const auto [spread, guard, gain] = inputs<3>(f);
        f.result(gain / apply(UnaryOp::sqrt, spread + guard));
    });
    return emitted(name, op::Evaluate{&scale}, empty_like(variance),
                   {variance, number(eps, variance), weight.is_none() ? number(1, variance) : weight});
}

void batch_norm(const OpCall& call, const op::BatchNorm& how) {
    static const ByActivation normalised([](Formula& f, FusedActivation activation) {
        const auto [x, mean, scale, shift] = inputs<4>(f);
        f.result(activated(activation, (x - mean) * scale + shift));
    });
    const Tensor& x = call.inputs[0];
    const Tensor& mean = call.outputs[1];
    const Tensor& variance = call.outputs[2];
    emit("batch_norm statistics", op::Evaluate{&moments_formula(), all_but(1, x)}, {mean, variance}, x);
    const Tensor scale = channel_scale("batch_norm scale", variance, call.inputs[1], how.eps);
    emit(call.name, op::Evaluate{normalised[how.activation]}, call.outputs[0],
         {x, per_channel(mean, x), per_channel(scale, x), per_channel(call.inputs[2], x)});
}

/// What both passes of batch norm's gradient start from.
struct NormInputs {
    Value centred;
    Value scale;
    Value dz;

    NormInputs(Formula& f, FusedActivation activation) {
        const auto [dy, x, mean, gain, shift_or_y] = inputs<5>(f);
        centred = x - mean;
        scale = gain;
        // Relu's mask is worked out again from x, which saves reading y.
        dz = before_activation(activation, dy,
                               activation == FusedActivation::relu ? centred * scale + shift_or_y : shift_or_y);
    }
};

void batch_norm_gradient(const OpCall& call, const op::BatchNormGradient& how) {
    static const ByActivation sums([](Formula& f, FusedActivation activation) {
        const NormInputs in(f, activation);
        f.result(in.dz, ReductionKind::sum);
        f.result(in.dz * in.centred, ReductionKind::sum);
    });
    static const Formula pulls = Formula::of([](Formula& f) {
        const auto [total, product, variance, eps, count] = inputs<5>(f);
        f.result(product / apply(UnaryOp::sqrt, variance + eps));
        f.result(total / count);
        f.result(product / (variance + eps) / count);
    });
    static const ByActivation gradient([](Formula& f, FusedActivation activation) {
        const NormInputs in(f, activation);
        const auto [by_mean, by_variance] = inputs<2>(f);
        const Value centred_dz = in.dz - by_mean;
        f.result((centred_dz - in.centred * by_variance) * in.scale);
    });
    const Operands& in = call.inputs;
    const Tensor& x = in[1];
    const Tensor& variance = in[4];
    const Tensor& dbias = call.outputs[2];
    const bool reads_y = how.activation == FusedActivation::tanh || how.activation == FusedActivation::sigmoid;
    std::vector<Tensor> operands{in[0], x, per_channel(in[3], x),
                                 per_channel(channel_scale("batch_norm scale", variance, in[5], how.eps), x),
                                 reads_y ? in[2] : per_channel(in[6], x)};
    const std::array vectors{empty_like(dbias), empty_like(dbias), empty_like(dbias)};
    const auto& [product, by_mean, by_variance] = vectors;
    emit("batch_norm sums", op::Evaluate{sums[how.activation], all_but(1, x)}, {dbias, product}, operands);
    const Index count = x.size() / dbias.size();
    emit("batch_norm scale", op::Evaluate{&pulls}, {call.outputs[1], by_mean, by_variance},
         {dbias, product, variance, number(how.eps, x), number(static_cast<double>(count), x)});
    operands.insert(operands.end(), {per_channel(by_mean, x), per_channel(by_variance, x)});
    emit(call.name, op::Evaluate{gradient[how.activation]}, call.outputs[0], operands);
}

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
            Shape shape = x.shape();
            for (const Index reduced : first_run.list()) {
                shape[reduced] = 1;
            }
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

bool lower_to_formulas(const OpCall& call) {
    if (const auto* reduce = call.as<op::Reduce>()) {
        return is_floating(call.result().dtype()) && reduce_by_runs(call, *reduce);
    }
    if (const auto* epilogue = call.as<op::EpilogueGradient>()) {
        epilogue_gradient(call, *epilogue);
    } else if (const auto* scale = call.as<op::ScaleChannels>()) {
        scale_channels(call, scale->activation);
    } else if (const auto* norm = call.as<op::BatchNorm>()) {
        batch_norm(call, *norm);
    } else if (const auto* gradient = call.as<op::BatchNormGradient>()) {
        batch_norm_gradient(call, *gradient);
    } else {
        return false;
    }
    return true;
}

}  // namespace fluxnn::detail
