// Which kernel does each op on a GPU.
#include "cuda/tuned_backend.hpp"

#include <fluxnn/internal/lowering.hpp>

#include "cuda/formula_batch.hpp"
#include "cuda/tuned_kernels.hpp"
#include "general/update_table.hpp"

namespace fluxnn::detail::cuda {
namespace {

using Pass = op::Convolve::Pass;

/// It follows no head, since a GPU's plans give fused formulas none.
class FormulaKernel final : public Kernel {
public:
    explicit FormulaKernel(FusedFormula fused) : fused_(std::move(fused)) {}

private:
    void execute() override { run_formula(fused_); }

    FusedFormula fused_;
};

void emit_epilogue(const char* name, const Tensor& y, const Tensor& bias, FusedActivation activation) {
    if (!bias.is_none()) {
        emit(name, op::Binary{BinaryOp::add}, y, {y, along(bias, y, 1)});
    }
    if (activation != FusedActivation::identity) {
        emit(name, op::Unary{unary_op(activation)}, y, y);
    }
}

/// cuBLASLt can add a bias and apply a relu. Any other activation joins the fused formula that follows.
bool split_off_activation(const OpCall& call, const op::Matmul& how) {
    if (how.activation == FusedActivation::identity || how.activation == FusedActivation::relu) {
        return false;
    }
    emit(call.name, op::Matmul{how.b_is_weight}, call.outputs, call.inputs);
    emit_epilogue(call.name, call.result(), {}, how.activation);
    return true;
}

/// Makes ops of the copies that cuDNN needs, so that a plan shares them between the passes and fuses them.
bool present_convolution(const OpCall& call, const op::Convolve& how) {
    const Tensor& result = call.result();
    const Operands& in = call.inputs;
    ConvCall given = how.pass == Pass::forward ? ConvCall{ConvPass::forward, in[0], in[1], result, how.geometry}
                     : how.pass == Pass::data  ? ConvCall{ConvPass::backward_data, result, in[1], in[0], how.geometry}
                                              : ConvCall{ConvPass::backward_filter, in[0], result, in[1], how.geometry};
    const bool has_epilogue = !in[2].is_none() || how.activation != FusedActivation::identity;
    const bool cudnn_has_it = how.pass == Pass::forward && !in[2].is_none() && how.activation == FusedActivation::relu;
    const bool turns_weight = how.pass != Pass::filter && !is_dense(given.weight, Layout::channels_last);
    if (!within_reach(how.geometry.window) ||
        (!turns_weight && has_epilogue == cudnn_has_it && has_even_padding(how.geometry.window))) {
        return false;
    }
    if (turns_weight) {
        const Tensor turned = empty(in[1].shape(), result.dtype(), result.device(), Layout::channels_last);
        given.weight = emitted("weight layout", op::Copy{}, turned, in[1]);
    }
    with_even_padding(given, [&](const ConvCall& even) {
        emit(call.name,
             op::Convolve{how.pass, even.geometry, cudnn_has_it ? how.activation : FusedActivation::identity},
             even.result(),
             {how.pass == Pass::data ? even.y : even.x, how.pass == Pass::filter ? even.y : even.weight,
              cudnn_has_it ? in[2] : Tensor()});
    });
    if (!cudnn_has_it) {
        emit_epilogue(call.name, result, in[2], how.activation);
    }
    return true;
}

}  // namespace

bool TunedBackend::lower(const OpCall& call) {
    if (const auto* product = call.as<op::Matmul>()) {
        return split_off_activation(call, *product);
    }
    const auto* convolution = call.as<op::Convolve>();
    return convolution != nullptr ? present_convolution(call, *convolution) : lower_to_formulas(call);
}

std::unique_ptr<Kernel> TunedBackend::prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> /*head*/) {
    return std::make_unique<FormulaKernel>(std::move(fused));
}

Tensor TunedBackend::room_for_argmax(const Tensor& pooled, const Geometry& geometry) const {
    return has_max_pool(geometry) ? empty({pooled.size()}, DType::uint8, pooled.device()) : Tensor();
}

void TunedBackend::update(UpdateRule rule, std::span<const UpdateItem> items) {
    if (clips_norm(rule)) {
        measure_gradient_norms(items, rule == UpdateRule::clip_global_norm, fault_record());
    }
    update_with_norms(rule, items, fault_record());
}

void TunedBackend::run_plain(const OpCall& call) {
    const Operands& out = call.outputs;
    const Operands& in = call.inputs;
    if (const std::optional<FusedFormula> fused = as_fused_formula(call)) {
        run_formula(*fused);
        return;
    }
    const auto pool = [&](const op::Pool& how) {
        const bool is_plain_max = how.geometry.kind == PoolKind::max && has_max_pool(how.geometry.window) &&
                                  memory_of(in[0]) == memory_of(in[1]);
        is_plain_max ? max_pool(out[0], out[1], in[0], how.geometry.window) : DeviceBackend::run_plain(call);
    };
    const auto pool_gradient = [&](const op::PoolGradient& how) {
        const bool has_argmax = !in[1].is_none() && in[1].dtype() == DType::uint8;
        has_argmax ? max_pool_gradient(out[0], in[0], in[1], in[2], how.geometry.window)
                   : DeviceBackend::run_plain(call);
    };
    std::visit(Overloaded{pool, pool_gradient,
                          [&]<class Kind>(const Kind& how) {
                              if constexpr (requires { run_op(how, call); }) {
                                  run_op(how, call);
                              } else if constexpr (requires(Fault* fault) { run_op(how, call, fault); }) {
                                  run_op(how, call, fault_record());
                              } else {
                                  DeviceBackend::run_plain(call);
                              }
                          }},
               call.op);
}

}  // namespace fluxnn::detail::cuda
