#include "cuda/engine_checks.hpp"

#include <fluxnn/internal/backends.hpp>

#include <cmath>

#include "general/kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// NaN if any element is.
double largest_magnitude(const Tensor& x) {
    const Tensor magnitudes = emitted("engine check", op::Unary{UnaryOp::abs}, empty_like(x), x);
    const Tensor largest = emitted("engine check", op::Reduce{ReduceOp::max, AxisSet::below(x.rank())},
                                   empty({}, x.dtype(), x.device()), magnitudes);
    const Tensor widened = copy_of(largest, DType::float64, Layout::channels_first);
    double value = 0;
    Stream::of(x.device()).download(&value, memory_of(widened), sizeof(value));
    return value;
}

bool keeps_nan(const Tensor& result, const Tensor& like_bias, FunctionRef<bool(const Tensor&)> runs) {
    const Tensor bias = empty_like(like_bias);
    poison(bias);
    run_general(op::Fill{0}, result);
    if (!runs(bias)) {
        return false;
    }
    // Only NaN is unequal to itself.
    const Tensor numbers =
        emitted("engine check", op::Compare{CompareOp::equal},
                empty(result.shape(), DType::boolean, result.device(), result.layout()), {result, result});
    return largest_magnitude(copy_of(numbers, result.dtype(), result.layout())) == 0;
}

}  // namespace

Tensor noise_like(const Tensor& x, std::uint64_t seed) {
    const Tensor values = empty({x.size()}, x.dtype(), x.device());
    run_general(op::Random{{Distribution::normal, {seed, 0}}}, values);
    const Tensor signs = empty_like(values);
    run_general(op::Unary{UnaryOp::sign}, signs, values);
    run_general(op::Binary{BinaryOp::add}, values, {values, signs});
    return wrap_storage(values.data().storage, x.shape(), x.dtype(), x.device(),
                        is_dense(x) ? Layout::channels_first : Layout::channels_last);
}

void poison(const Tensor& result) { run_general(op::Fill{std::numeric_limits<double>::quiet_NaN()}, result); }

bool agrees(const Tensor& actual, const Tensor& expected, Rounding rounding) {
    // Against the largest value, engines err by about 2e-7 in float32, 3e-4 in TF32 and 3e-3 in bfloat16, and faulty
    // ones by 0.4 or more.
    constexpr std::array tolerances{5e-5, 5e-3, 8e-3};
    const double tolerance =
        actual.dtype() == DType::float64 ? 1e-12 : tolerances.at(static_cast<std::size_t>(rounding));
    const Tensor difference = empty_like(expected);
    run_general(op::Binary{BinaryOp::subtract}, difference, {actual, expected});
    return largest_magnitude(difference) <= tolerance * largest_magnitude(expected);
}

bool fuses_rightly(const Tensor& result, const Tensor& plain, const Epilogue& epilogue, Rounding rounding,
                   FunctionRef<bool(const Tensor&)> runs) {
    const auto agrees_with = [&](const Tensor& bias) {
        const Tensor expected = empty_like(plain);
        run_general(op::Copy{}, expected, plain);
        apply_epilogue(expected, {bias, epilogue.relu}, 1);
        poison(result);
        return runs(bias) && agrees(result, expected, rounding);
    };
    if (!epilogue.relu) {
        return agrees_with(epilogue.bias);
    }
    const Tensor lift = empty_like(epilogue.bias);
    run_general(op::Fill{2 * largest_magnitude(plain)}, lift);
    return agrees_with(lift) && agrees_with(epilogue.bias) && keeps_nan(result, epilogue.bias, runs);
}

float milliseconds_of(Device device, FunctionRef<bool()> work) {
    constexpr int runs = 4;
    std::unique_ptr<CudaGraph> graph;
    try {
        graph = capture_graph(device, [&] {
            for (int run = 0; run < runs; ++run) {
                if (!work()) {
                    throw CannotCapture("a library refused");
                }
            }
        });
    } catch (const CannotCapture&) {
        return std::numeric_limits<float>::max();  // it would keep every step from being replayed
    }
    const std::array ends{make_event(cudaEventDefault), make_event(cudaEventDefault)};
    for (const auto& end : ends) {  // the first launch only warms up, and hides the host's time for the second
        graph->launch();
        FLUXNN_CUDA(cudaEventRecord, end.get(), Stream::of(device).handle());
    }
    FLUXNN_CUDA(cudaEventSynchronize, ends[1].get());
    float time = 0;
    FLUXNN_CUDA(cudaEventElapsedTime, &time, ends[0].get(), ends[1].get());
    return time / runs;
}

CheckKey check_key(DType dtype, const Shape& image, Layout layout, const Geometry& window,
                   std::initializer_list<Index> others) {
    CheckKey key{static_cast<Index>(dtype), static_cast<Index>(layout), image[0], image[1], window.rank};
    for (const AxisGeometry& axis : window.axes) {
        key.insert(key.end(),
                   {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after});
    }
    key.insert(key.end(), others);
    return key;
}

}  // namespace fluxnn::detail::cuda
