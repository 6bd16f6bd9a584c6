#include "cuda/conv_plan.hpp"

#include "cuda/stream.hpp"

namespace fluxnn::detail::cuda {
namespace {

constexpr Index x_id = 'x';
constexpr Index weight_id = 'w';
constexpr Index y_id = 'y';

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
Descriptor describe_tensor(const Tensor& x, Layout layout, Index id) {
    const Shape shape = lifted(x.shape());
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(x.dtype()))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, dense_strides(shape, layout))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, cudnn_alignment)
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

/// cuDNN works out the groups from the channels of the input and the weight.
Descriptor describe_operation(const ConvCall& call, Layout layout) {
    const PassNames& names = pass_names[static_cast<std::size_t>(call.pass)];
    const DType dtype = call.x.dtype();
    const cudnnBackendAttributeType_t factor_type = dtype == DType::float32 ? CUDNN_TYPE_FLOAT : CUDNN_TYPE_DOUBLE;
    return Descriptor(names.operation)
        .set(names.x, describe_tensor(call.x, layout, x_id))
        .set(names.weight, describe_tensor(call.weight, layout, weight_id))
        .set(names.y, describe_tensor(call.y, layout, y_id))
        .set(names.convolution, describe_window(call.geometry.window, dtype))
        .set(names.alpha, factor_type, 1, one(dtype))
        .set(names.beta, factor_type, 1, zero(dtype));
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

bool keeps_to(EngineRules rules, DType dtype, const Descriptor& configuration) {
    const Descriptor engine =
        configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    const auto is_banned = [&](cudnnBackendNumericalNote_t note) {
        switch (note) {
            case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return dtype == DType::float32 && !rules.tf32;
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

}  // namespace

std::vector<std::shared_ptr<const ConvPlan>> ConvPlan::candidates(const ConvCall& call, Layout layout,
                                                                  EngineRules rules) {
    cudnnHandle_t handle = Stream::of(call.x.device()).cudnn_handle();
    const Descriptor operation = describe_operation(call, layout);
    if (!supported(operation.try_finalize(), "cudnnBackendFinalize (convolution)")) {
        return {};
    }
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    if (!supported(graph.try_finalize(), "cudnnBackendFinalize (operation graph)")) {
        return {};
    }
    std::vector<std::shared_ptr<const ConvPlan>> plans;
    for (const auto& [mode, enough] : {std::pair{CUDNN_HEUR_MODE_A, 10U}, {CUDNN_HEUR_MODE_FALLBACK, 14U}}) {
        for (const Descriptor& configuration : suggestions(graph, mode)) {
            if (plans.size() == enough || !keeps_to(rules, call.x.dtype(), configuration)) {
                continue;
            }
            Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
            plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
            // A suggestion is no promise: any one may fail, with any status.
            if (plan.try_finalize() == CUDNN_STATUS_SUCCESS) {
                auto candidate = std::make_shared<const ConvPlan>(plan);
                if (candidate->workspace_bytes_ <= max_workspace_bytes) {
                    plans.push_back(std::move(candidate));
                }
            }
        }
    }
    return plans;
}

ConvPlan::ConvPlan(Descriptor plan) : plan_(std::move(plan)) {
    plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_);
}

Tensor ConvPlan::make_workspace(Device device) const {
    constexpr Index word = sizeof(float);
    return workspace_bytes_ > 0 ? empty({ceil_div(workspace_bytes_, word)}, DType::float32, device) : Tensor();
}

cudnnStatus_t ConvPlan::execute(const ConvCall& call, const Tensor& workspace) const {
    const std::array<void*, 3> pointers{memory_of(call.x), memory_of(call.weight), memory_of(call.y)};
    const Descriptor arguments =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(), &pointers)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Ints{x_id, weight_id, y_id})
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, memory_of(workspace))
            .finalized();
    Stream& stream = Stream::of(call.x.device());
    const std::lock_guard lock(mutex_);
    const cudnnStatus_t status = cudnn().cudnnBackendExecute(stream.cudnn_handle(), plan_.get(), arguments.get());
    stream.note_work();
    return status;
}

}  // namespace fluxnn::detail::cuda
