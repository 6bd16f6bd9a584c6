// Which kernel does each op on a GPU.
#include "cuda/tuned_backend.hpp"

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <deque>

#include "cuda/formulas/run.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail {
namespace cuda {
namespace {

/// Makes ops of the copies that cuDNN needs, so that a plan shares them between the passes and fuses them.
bool present_convolution(const OpCall& call, const op::Convolve& how) {
    const Tensor& result = call.result();
    const Tensor& bias = call.inputs[op::Convolve::bias];
    ConvCall given = ConvCall::of(how, call);
    if (has_depthwise_kernel(how, call)) {
        const Tensor weight = std::exchange(given.weight, with_taps_first(given.weight));
        if (weight.id() != given.weight.id()) {
            emit(call.name, how, result, given.inputs(bias));
        }
        return weight.id() != given.weight.id();
    }
    const bool fuses = cudnn_can_fuse(how, call);
    const bool leaves_epilogue = !fuses && (!bias.is_none() || how.relu);
    const bool turns_weight = how.pass != ConvPass::filter && !is_dense(given.weight, Layout::channels_last);
    if (!within_reach(how.geometry.window) ||
        (!turns_weight && !leaves_epilogue && has_even_padding(how.geometry.window))) {
        return false;
    }
    if (turns_weight) {
        const Tensor turned = empty(given.weight.shape(), result.dtype(), result.device(), Layout::channels_last);
        given.weight = emitted("weight layout", op::Copy{}, turned, given.weight);
    }
    with_even_padding(given, [&](const ConvCall& even) {
        emit(call.name, op::Convolve{how.pass, even.geometry, fuses}, even.result(),
             even.inputs(fuses ? bias : Tensor()));
    });
    if (leaves_epilogue && !bias.is_none()) {
        emit(call.name, op::Binary{BinaryOp::add}, result, {result, along(bias, result, 1)});
    }
    if (leaves_epilogue && how.relu) {
        emit(call.name, op::Unary{UnaryOp::relu}, result, result);
    }
    return true;
}

}  // namespace

bool TunedBackend::lower(const OpCall& call) {
    if (const auto* convolution = call.as<op::Convolve>()) {
        return present_convolution(call, *convolution);
    }
    return call.as<op::PadConstant>() == nullptr && lower_to_formulas(call);  // padding has a kernel, of one launch
}

/// A GPU's plans give fused formulas no head.
std::unique_ptr<Kernel> TunedBackend::prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> /*head*/) {
    return std::make_unique<ClosureKernel>([fused = std::move(fused)] { run_formulas({&fused, 1}); });
}

std::unique_ptr<Kernel> TunedBackend::prepare_series(std::span<const FusedFormula* const> series) {
    std::vector<FusedFormula> copies = transformed(series, [](const FusedFormula* fused) { return *fused; });
    return std::make_unique<ClosureKernel>([copies = std::move(copies)] { run_formulas(copies); });
}

Tensor TunedBackend::room_for_argmax(const Tensor& pooled, const Geometry& geometry) const {
    return has_max_pool(pooled.shape(), geometry) ? empty({pooled.size()}, DType::uint8, pooled.device()) : Tensor();
}

void TunedBackend::run(const OpCall& call) {
    if (const std::optional<FusedFormula> fused = as_fused_formula(call)) {
        run_formulas({&*fused, 1});
        return;
    }
    std::visit(
        [&](const auto& how) {
            if constexpr (requires { this->run(how, call); }) {
                this->run(how, call);
            } else if constexpr (requires { run_op(how, call); }) {
                run_op(how, call);
            } else if constexpr (requires(Fault* fault) { run_op(how, call, fault); }) {
                run_op(how, call, stream().fault_record());
            } else {
                DeviceBackend::run(call);
            }
        },
        call.op);
}

}  // namespace cuda

Backend& cuda_backend(int index, bool general) {
    struct Paths {
        cuda::DeviceBackend general;
        cuda::TunedBackend tuned;

        explicit Paths(Device device) : general(device), tuned(device) {}
    };
    // Never destroyed: at exit, cuDNN may be gone before its plans.
    static auto* const cards = [] {
        auto* made = new std::deque<Paths>;
        for (int card = 0; card < gpu_count(); ++card) {
            made->emplace_back(Device::cuda(card));
        }
        return made;
    }();
    Paths& paths = (*cards)[index];
    return general ? paths.general : paths.tuned;
}

}  // namespace fluxnn::detail
