#include "cuda/conv_plan.hpp"

#include <fluxnn/internal/text.hpp>

#include <cstdlib>
#include <set>

#include "cuda/stream.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr Index x_id = 'x';
constexpr Index weight_id = 'w';
constexpr Index y_id = 'y';
constexpr Index bias_id = 'b';
constexpr Index addend_id = 'z';
constexpr Index first_virtual_id = 1;

constexpr Index max_workspace_bytes = Index{1} << 30;

/// cuDNN's names for the parts of one pass.
struct PassNames {
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t x, weight, y, convolution, alpha, beta;
};

/// In the order of ConvPass.
constexpr std::array<PassNames, 3> pass_names{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

/// cuDNN tells the layout from the strides, so even an axis of length 1 gets the layout's own.
Descriptor describe_tensor(const Shape& given, cudnnDataType_t type, Layout layout, Index id, bool is_virtual = false) {
    const Shape shape = lifted(given);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, dense_strides(shape, layout))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, gpu_alignment)
        .finalized();
}

Descriptor describe_window(const Geometry& window, DType dtype) {
    const Ints strides = lifted(window, &AxisGeometry::stride);
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(dtype))
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, strides.size())
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, lifted(window, &AxisGeometry::before))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, lifted(window, &AxisGeometry::after))
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, lifted(window, &AxisGeometry::dilation))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
        .finalized();
}

cudnnBackendAttributeType_t factor_type(DType dtype) {
    return dtype == DType::float32 ? CUDNN_TYPE_FLOAT : CUDNN_TYPE_DOUBLE;
}

/// cuDNN works out the groups from the channels of the input and the weight.
Descriptor describe_convolution(const ConvCall& call, cudnnDataType_t type, Layout layout, const Descriptor& y) {
    const PassNames& names = pass_names[static_cast<std::size_t>(call.pass)];
    const DType dtype = call.x.dtype();
    return Descriptor(names.operation)
        .set(names.x, describe_tensor(call.x.shape(), type, layout, x_id))
        .set(names.weight, describe_tensor(call.weight.shape(), type, layout, weight_id))
        .set(names.y, y)
        .set(names.convolution, describe_window(call.geometry.window, dtype))
        .set(names.alpha, factor_type(dtype), 1, one(dtype))
        .set(names.beta, factor_type(dtype), 1, zero(dtype));
}

Descriptor describe_pointwise(cudnnPointwiseMode_t mode, DType dtype, const Descriptor& x, const Descriptor& y) {
    const Descriptor function =
        Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
            .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, cudnn_type(dtype))
            .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
            .finalized();
    return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

/// The engines that come compiled fuse exactly a convolution, an addition, a bias and a relu. Here the addend is the
/// result's own memory, times zero.
std::vector<Descriptor> describe_operations(const ConvCall& call, Layout layout, ConvGraph kind) {
    const DType dtype = call.y.dtype();
    const cudnnDataType_t type = kind == ConvGraph::bfloat16 ? CUDNN_DATA_BFLOAT16 : cudnn_type(dtype);
    const auto like_y = [&](Index id, bool is_virtual) {
        return describe_tensor(call.y.shape(), type, layout, id, is_virtual);
    };
    if (kind != ConvGraph::fused) {
        return {describe_convolution(call, type, layout, like_y(y_id, false))};
    }
    const Descriptor convolved = like_y(first_virtual_id, true);
    const Descriptor added = like_y(first_virtual_id + 1, true);
    const Descriptor shifted = like_y(first_virtual_id + 2, true);
    Shape channels = Ints::filled(call.y.rank(), 1);
    channels[1] = call.y.shape()[1];
    return {describe_convolution(call, type, layout, convolved),
            describe_pointwise(CUDNN_POINTWISE_ADD, dtype, convolved, added)
                .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, like_y(addend_id, false))
                .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, factor_type(dtype), 1, one(dtype))
                .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, factor_type(dtype), 1, zero(dtype)),
            describe_pointwise(CUDNN_POINTWISE_ADD, dtype, added, shifted)
                .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, describe_tensor(channels, type, layout, bias_id)),
            describe_pointwise(CUDNN_POINTWISE_RELU_FWD, dtype, shifted, like_y(y_id, false))};
}

/// Nothing if cuDNN does not support it.
std::optional<Descriptor> describe_graph(const ConvCall& call, Layout layout, ConvGraph kind, cudnnHandle_t handle) {
    const std::vector<Descriptor> operations = describe_operations(call, layout, kind);
    const auto is_accepted = [&](const Descriptor& part) {
        // Whatever cuDNN dislikes about another graph, the plain one remains.
        return (kind == ConvGraph::plain ? supported : succeeded)(part.try_finalize(),
                                                                  "cudnnBackendFinalize (convolution)");
    };
    if (!std::ranges::all_of(operations, is_accepted)) {
        return std::nullopt;
    }
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    return is_accepted(graph) ? std::optional(graph) : std::nullopt;
}

/// Engine configurations, best guess first.
std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!supported(heuristic.try_finalize(), "cudnnBackendFinalize (heuristic)")) {
        return {};
    }
    const Index count = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
    return heuristic.children(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

template <class Note>
std::vector<Note> notes_of(const Descriptor& engine, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                           Index kinds) {
    std::vector<Note> notes(kinds);
    notes.resize(std::min(kinds, engine.read(name, type, kinds, notes.data())));
    return notes;
}

bool keeps_to(EngineRules rules, DType dtype, const Descriptor& engine) {
    const auto is_banned = [&](cudnnBackendNumericalNote_t note) {
        switch (note) {
            case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return dtype == DType::float32 && rules.rounding == Rounding::none;
            case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return rules.deterministic;
            case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
            case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
            case CUDNN_NUMERICAL_NOTE_FFT: return true;  // an FFT spreads one large value's error over the whole image
            default: return false;
        }
    };
    const auto numerics = notes_of<cudnnBackendNumericalNote_t>(
        engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    const auto behaviour = notes_of<cudnnBackendBehaviorNote_t>(
        engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    // An engine that is compiled at run time takes seconds to try, and needs NVRTC.
    return std::ranges::none_of(numerics, is_banned) &&
           std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

bool is_excluded(const ConvEngine& engine) {
    const char* list = std::getenv("FLUXNN_EXCLUDE_ENGINES");
    return list != nullptr && text(',', list, ',').find(text(',', engine.name(), ',')) != std::string::npos;
}

}  // namespace

std::string ConvEngine::name() const {
    constexpr std::array passes{"forward", "data", "filter"};
    return text(graph == ConvGraph::bfloat16 ? "bf16-" : "",
                fuses() ? "fused" : passes.at(static_cast<std::size_t>(pass)), ':', number);
}

bool ConvPlan::search(const ConvCall& call, Layout layout, EngineRules rules, ConvGraph kind, std::optional<Index> only,
                      Visit visit) {
    Stream& stream = Stream::of(call.x.device());
    cudnnHandle_t handle = stream.cudnn_handle();
    const std::optional<Descriptor> graph = describe_graph(call, layout, kind, handle);
    if (!graph) {
        return false;
    }
    std::multiset<Index> built;
    const bool is_plain = kind == ConvGraph::plain;
    for (const auto& [mode, enough] :
         {std::pair{CUDNN_HEUR_MODE_A, is_plain ? 10U : 4U}, {CUDNN_HEUR_MODE_FALLBACK, is_plain ? 14U : 4U}}) {
        for (const Descriptor& configuration : suggestions(*graph, mode)) {
            if (built.size() == enough) {
                break;
            }
            const Descriptor facts =
                configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
            ConvEngine engine{call.pass, kind, 0};
            facts.read(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &engine.number);
            // The first list has an engine again with other settings, but the second merely repeats it.
            if (engine.number != only.value_or(engine.number) || is_excluded(engine) ||
                (mode == CUDNN_HEUR_MODE_FALLBACK && built.contains(engine.number)) ||
                !keeps_to(rules, call.x.dtype(), facts)) {
                continue;
            }
            Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
            plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
            // A suggestion is no promise.
            if (!succeeded(stream.with_room([&] { return plan.try_finalize(); }), "cudnnBackendFinalize (plan)")) {
                continue;
            }
            const auto candidate = std::make_shared<const ConvPlan>(plan, engine);
            if (candidate->workspace_bytes_ <= max_workspace_bytes) {
                built.insert(engine.number);
                if (visit(candidate)) {
                    return true;
                }
            }
        }
    }
    return false;
}

ConvPlan::ConvPlan(Descriptor plan, ConvEngine engine) : plan_(std::move(plan)), engine_(engine) {
    plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_);
}

Tensor ConvPlan::make_workspace(Device device) const {
    constexpr Index word = sizeof(float);
    return workspace_bytes_ > 0 ? empty({ceil_div(workspace_bytes_, word)}, DType::float32, device) : Tensor();
}

cudnnStatus_t ConvPlan::execute(const ConvCall& call, const Tensor& bias, const Tensor& workspace) const {
    const std::array ids{x_id, weight_id, y_id, addend_id, bias_id};
    std::array pointers{memory_of(call.x), memory_of(call.weight), memory_of(call.y), memory_of(call.y),
                        memory_of(bias)};
    const std::array tensors{&call.x, &call.weight, &call.y};
    std::array<Tensor, 3> narrowed;
    const Tensor* narrow_result = nullptr;
    for (std::size_t i = 0; i < tensors.size() && engine_.graph == ConvGraph::bfloat16; ++i) {
        narrowed[i] = empty({tensors[i]->size(), 2}, DType::uint8, call.x.device());
        pointers[i] = memory_of(narrowed[i]);
        if (tensors[i] == &call.result()) {
            narrow_result = &narrowed[i];
        } else {
            narrow_to_bfloat16(elements<std::uint16_t>(narrowed[i]), *tensors[i]);
        }
    }
    const Index count = engine_.fuses() ? 5 : 3;
    const Descriptor arguments = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                     .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, &pointers)
                                     .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, &ids)
                                     .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, memory_of(workspace))
                                     .finalized();
    Stream& stream = Stream::of(call.x.device());
    const std::lock_guard lock(mutex_);
    const cudnnStatus_t status = stream.with_room(
        [&] { return cudnn().cudnnBackendExecute(stream.cudnn_handle(), plan_.get(), arguments.get()); });
    if (narrow_result != nullptr && status == CUDNN_STATUS_SUCCESS) {
        widen_from_bfloat16(call.result(), elements<std::uint16_t>(*narrow_result));
    }
    return status;
}

}  // namespace fluxnn::detail::cuda
