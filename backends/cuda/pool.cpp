// Mean pooling through cuDNN. Max pooling stays with our own kernel, since cuDNN's turns -inf into a finite number.
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/context.hpp>

#include "cuda/tuned_backend.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// cuDNN's older API counts in int.
std::vector<int> narrowed(const Ints& values) { return {values.begin(), values.end()}; }

auto legacy_tensor(const Shape& shape, DType dtype, Layout layout) {
    cudnnTensorDescriptor_t raw = nullptr;
    FLUXNN_CUDNN(cudnnCreateTensorDescriptor, &raw);
    Owned<cudnnTensorDescriptor_t, cudnnStatus_t> descriptor(raw, cudnn().cudnnDestroyTensorDescriptor);
    const Shape lengths = lifted(shape);
    FLUXNN_CUDNN(cudnnSetTensorNdDescriptor, raw, cudnn_type(dtype), static_cast<int>(lengths.size()),
                 narrowed(lengths).data(), narrowed(dense_strides(lengths, layout)).data());
    return descriptor;
}

/// The pooling as a plain sliding window, if cuDNN's definition of it is ours.
std::optional<PoolGeometry> as_cudnn_pools(PoolGeometry pool) {
    for (AxisGeometry& axis : pool.window.axes) {
        if (axis.adaptive && axis.input % axis.output == 0) {
            const Index bin = axis.input / axis.output;
            axis = {.input = axis.input, .output = axis.output, .kernel = bin, .stride = bin};
        }
        // cuDNN knows only the leading padding, and counts that much on both sides.
        const Index overhang = (axis.output - 1) * axis.stride + axis.kernel - axis.before - axis.input;
        const bool miscounts = pool.kind == PoolKind::mean_with_padding &&
                               std::min(overhang, axis.after) != std::min(overhang, axis.before);
        // It also refuses a window that is longer than the input as it pads it.
        if (axis.adaptive || axis.dilation != 1 || miscounts || axis.kernel > axis.input + 2 * axis.before) {
            return std::nullopt;
        }
    }
    return pool;
}

auto describe(const PoolGeometry& pool) {
    cudnnPoolingDescriptor_t raw = nullptr;
    check(cudnn_pooling()->cudnnCreatePoolingDescriptor(&raw), "cudnnCreatePoolingDescriptor");
    Owned<cudnnPoolingDescriptor_t, cudnnStatus_t> descriptor(raw, cudnn_pooling()->cudnnDestroyPoolingDescriptor);
    const std::vector<int> kernel = narrowed(lifted(pool.window, &AxisGeometry::kernel));
    check(cudnn_pooling()->cudnnSetPoolingNdDescriptor(
              raw,
              pool.kind == PoolKind::mean_with_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                       : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
              CUDNN_PROPAGATE_NAN, static_cast<int>(kernel.size()), kernel.data(),
              narrowed(lifted(pool.window, &AxisGeometry::before)).data(),
              narrowed(lifted(pool.window, &AxisGeometry::stride)).data()),
          "cudnnSetPoolingNdDescriptor");
    return descriptor;
}

/// The output's length comes from `y`, so windows may overhang the end as in ceil mode.
cudnnStatus_t run_pooling(const Tensor& x, const Tensor& y, const PoolGeometry& pool, Layout layout, bool backward) {
    const DType dtype = x.dtype();
    const auto window = describe(pool);
    const auto x_form = legacy_tensor(x.shape(), dtype, layout);
    const auto y_form = legacy_tensor(y.shape(), dtype, layout);
    const Tensor in = presented(x, layout, backward);
    const Tensor out = presented(y, layout, !backward);
    Stream& stream = Stream::of(x.device());
    // A mean's gradient does not depend on the forward values, so the gradients stand in for them.
    const cudnnStatus_t status = stream.with_room([&] {
        return backward
                   ? cudnn_pooling()->cudnnPoolingBackward(
                         stream.cudnn_handle(), window.get(), one(dtype), y_form.get(), memory_of(out), y_form.get(),
                         memory_of(out), x_form.get(), memory_of(in), zero(dtype), x_form.get(), memory_of(in))
                   : cudnn_pooling()->cudnnPoolingForward(stream.cudnn_handle(), window.get(), one(dtype), x_form.get(),
                                                          memory_of(in), zero(dtype), y_form.get(), memory_of(out));
    });
    deliver(backward ? x : y, backward ? in : out);
    return status;
}

}  // namespace

bool TunedBackend::try_pooling(const Tensor& x, const Tensor& y, const PoolGeometry& geometry, bool backward) {
    if (geometry.kind == PoolKind::max) {
        return false;
    }
    const auto refuse = [&](const char* cause) {
        note_fallback(text(backward ? "meanpool's gradient" : "meanpool", " of ", x.dtype(), ' ', x.shape()), cause);
        return false;
    };
    const std::optional<PoolGeometry> pool = as_cudnn_pools(geometry);
    if (!pool) {
        return refuse("cuDNN cannot describe these windows");
    }
    if (!within_reach(pool->window) || std::max(x.size(), y.size()) > std::numeric_limits<int>::max()) {
        return refuse("it has more elements than cuDNN can count");
    }
    if (cudnn_pooling() == nullptr) {
        return refuse("this cuDNN no longer has the pooling functions");
    }
    const Layout layout = is_dense(x) && is_dense(y) ? Layout::channels_first : Layout::channels_last;
    const auto engine_check = [&] {
        const Tensor source = noise_like(backward ? y : x, 1);
        const Tensor expected = empty((backward ? x : y).shape(), x.dtype(), x.device(), layout);
        const Tensor actual = empty_like(expected);
        if (backward) {
            run_general(op::PoolGradient{*pool}, expected, source);
        } else {
            run_general(op::Pool{*pool}, expected, source);
        }
        poison(actual);
        return succeeded(run_pooling(backward ? actual : source, backward ? source : actual, *pool, layout, backward),
                         "cuDNN's pooling") &&
               agrees(actual, expected);
    };
    const CheckKey key =
        check_key(x.dtype(), x.shape(), layout, pool->window, {static_cast<Index>(pool->kind), backward});
    if (!poolings_.outcome(stream(), key, engine_check)) {
        return refuse("cuDNN's result was wrong in a trial");
    }
    check(run_pooling(x, y, *pool, layout, backward), backward ? "cudnnPoolingBackward" : "cudnnPoolingForward");
    ++context.cudnn_calls;
    return true;
}

void TunedBackend::run(const op::Pool& how, const OpCall& call) {
    const Tensor& values = call.inputs[op::Pool::values];
    const Tensor& y = call.outputs[op::Pool::y];
    if (how.geometry.kind == PoolKind::max && has_max_pool(y.shape(), how.geometry.window) &&
        memory_of(values) == memory_of(call.inputs[op::Pool::x])) {
        max_pool(y, call.outputs[op::Pool::argmax], values, how.geometry.window);
    } else if (!try_pooling(values, y, how.geometry, false)) {
        run_plain(how, call);
    }
}

void TunedBackend::run(const op::PoolGradient& how, const OpCall& call) {
    const Tensor& dx = call.outputs[0];
    const Tensor& dy = call.inputs[op::PoolGradient::dy];
    const Tensor& argmax = call.inputs[op::PoolGradient::x_or_argmax];
    if (!argmax.is_none() && argmax.dtype() == DType::uint8) {
        max_pool_gradient(dx, dy, argmax, call.inputs[op::PoolGradient::y], how.geometry.window);
    } else if (!try_pooling(dx, dy, how.geometry, true)) {
        run_plain(how, call);
    }
}

}  // namespace fluxnn::detail::cuda
