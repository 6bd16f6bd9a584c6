// Simulated cuDNN: engines, plans and convolutions. What needs no device is also shown to the real library.
#include <cudnn.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <random>
#include <span>

#include "simulator/array.hpp"
#include "simulator/real_plans.hpp"
#include "simulator/simulator.hpp"

namespace simulator {
namespace {

using Attribute = cudnnBackendAttributeName_t;

/// A descriptor. Those that it refers to must outlive it.
struct Node {
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real = nullptr;
    std::map<int, std::vector<Index>> attributes{};
    bool finalized = false;
    const Node* graph = nullptr;  ///< these two for an engine and its configuration
    Engine engine = engine_count;

    const std::vector<Index>& list(int name) const { return attributes.at(name); }
    Index value(int name) const { return list(name).at(0); }
    const Node& child(int name, std::size_t i = 0) const { return *std::bit_cast<const Node*>(list(name).at(i)); }
};

struct EngineFacts {
    float milliseconds;
    Index workspace_bytes;
    std::vector<cudnnBackendNumericalNote_t> notes;
};

/// `wrong` skips a tap, and `lazy` leaves its result unwritten.
const EngineFacts& facts_of(Engine engine) {
    static const std::array<EngineFacts, engine_count> facts{{{0.1F, 0, {}},
                                                              {0.1F, 0, {}},
                                                              {0.1F, 0, {}},
                                                              {5, 1001, {}},
                                                              {1, 0, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
                                                              {2, 4096, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
                                                              {9, 0, {}}}};
    return facts[engine];
}

bool needs_device(cudnnBackendDescriptorType_t type) {
    return type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR || type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ||
           type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR || type == CUDNN_BACKEND_ENGINE_DESCRIPTOR ||
           type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

cudnnStatus_t create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
    auto* node = new Node{type};
    *descriptor = node;
    return needs_device(type) && !plans_are_real() ? CUDNN_STATUS_SUCCESS
                                                   : REAL_CUDNN(cudnnBackendCreateDescriptor)(type, &node->real);
}

cudnnStatus_t destroy(cudnnBackendDescriptor_t descriptor) {
    const std::unique_ptr<Node> node(static_cast<Node*>(descriptor));
    return node->real == nullptr ? CUDNN_STATUS_SUCCESS : REAL_CUDNN(cudnnBackendDestroyDescriptor)(node->real);
}

cudnnStatus_t set(cudnnBackendDescriptor_t descriptor, Attribute name, cudnnBackendAttributeType_t type, Index count,
                  const void* values) {
    Node& node = *static_cast<Node*>(descriptor);
    const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                      type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    for (Index i = 0; i < count; ++i) {
        const std::size_t bytes = wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
        std::memcpy(&node.attributes[name].emplace_back(), static_cast<const char*>(values) + i * bytes, bytes);
    }
    const bool nested = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    std::vector<cudnnBackendDescriptor_t> reals;
    bool is_valid = !node.finalized;
    for (Index i = 0; nested && i < count; ++i) {
        is_valid = is_valid && node.child(name, i).finalized;
        reals.push_back(node.child(name, i).real);
    }
    if (!is_valid) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    if (node.real == nullptr || type == CUDNN_TYPE_HANDLE) {
        return CUDNN_STATUS_SUCCESS;
    }
    return REAL_CUDNN(cudnnBackendSetAttribute)(node.real, name, type, count,
                                                nested ? static_cast<const void*>(reals.data()) : values);
}

cudnnStatus_t finalize(cudnnBackendDescriptor_t descriptor) {
    const auto held = lock();
    Node& node = *static_cast<Node*>(descriptor);
    cudnnStatus_t status = node.real == nullptr ? CUDNN_STATUS_SUCCESS : finalize_for_h100(node.real, node.type);
    controls().engine_searches += node.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR ? 1 : 0;
    controls().plans_built += node.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? 1 : 0;
    if (node.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR && !controls().has_engines) {
        status = CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    }
    if (node.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        node.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == unbuildable) {
        status = CUDNN_STATUS_INTERNAL_ERROR;
    }
    node.finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

const Node* graph_of(const Node& heuristic) { return &heuristic.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH); }

cudnnStatus_t get_real(const Node& node, Attribute name, cudnnBackendAttributeType_t type, Index capacity, Index* count,
                       void* values) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR || capacity == 0) {
        return REAL_CUDNN(cudnnBackendGetAttribute)(node.real, name, type, capacity, count, values);
    }
    const std::span children(static_cast<Node**>(values), capacity);
    std::vector<cudnnBackendDescriptor_t> reals(capacity);
    std::ranges::transform(children, reals.begin(), &Node::real);
    const cudnnStatus_t status =
        REAL_CUDNN(cudnnBackendGetAttribute)(node.real, name, type, capacity, count, static_cast<void*>(reals.data()));
    for (Node* child : children.first(status == CUDNN_STATUS_SUCCESS ? std::min(capacity, *count) : 0)) {
        child->finalized = true;
        if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
            child->graph = graph_of(node);
            child->engine = engine_like(child->real);
        }
    }
    return status;
}

cudnnStatus_t get(cudnnBackendDescriptor_t descriptor, Attribute name, cudnnBackendAttributeType_t type, Index capacity,
                  Index* count, void* values) {
    const Node& node = *static_cast<Node*>(descriptor);
    const auto hand_out = [&](const Node* graph, int first, int end) {
        *count = end - first;
        for (Index i = 0; i < std::min(capacity, *count); ++i) {
            Node& child = *static_cast<Node**>(values)[i];
            child = {child.type, nullptr, {}, true, graph, static_cast<Engine>(first + i)};
        }
    };
    if (!node.finalized) {
        return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    }
    if (node.real != nullptr) {
        return get_real(node, name, type, capacity, count, values);
    }
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
        const bool last_resort = node.value(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
        hand_out(graph_of(node), last_resort ? unrepeatable : wrong, last_resort ? engine_count : fallback);
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
        hand_out(node.graph, node.engine, node.engine + 1);
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
        *count = std::ssize(facts_of(node.engine).notes);
        std::ranges::copy(facts_of(node.engine).notes, static_cast<cudnnBackendNumericalNote_t*>(values));
    } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) {
        *count = 1;
        *static_cast<Index*>(values) = node.engine;
    } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
        *count = 0;
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
        *count = 1;
        *static_cast<Index*>(values) =
            facts_of(node.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine).workspace_bytes;
    } else {
        return CUDNN_STATUS_BAD_PARAM;
    }
    return CUDNN_STATUS_SUCCESS;
}

/// One pass, from its definition, summed in the tensors' own precision.
struct Convolution {
    std::array<Array, 3> arrays;  ///< x, w, y
    int written;
    Place before, stride, dilation;
    Engine engine;
    Array bias{};  ///< if it has data, a relu follows

    std::vector<double> read(const Array& array) const {
        std::vector<double> values(array.size());
        for (Index i = 0; i < array.size(); ++i) {
            values[i] = engine == tensor_core && !array.is_wide() ? rounded_to(tf32_bits, static_cast<float>(array[i]))
                                                                  : array[i];
        }
        return values;
    }

    void operator()() const {
        const Array& x = arrays[0];
        const Array& w = arrays[1];
        const Array& y = arrays[2];
        const Index group_outputs = y.lengths[1] / (x.lengths[1] / w.lengths[1]);
        const int first = written == 0 ? 1 : 0;
        const int second = written == 2 ? 1 : 2;
        const std::vector<double> left = read(arrays[first]);
        const std::vector<double> right = read(arrays[second]);
        const std::array<Index, 3> steps{x.steps[1], w.steps[1], 0};  // from one input channel to the next
        std::vector<double> totals(arrays[written].size());
        // As with atomic additions, the order of a gradient's terms changes from run to run.
        static std::minstd_rand orders;  // NOLINT(bugprone-random-generator-seed): a test has to repeat
        const bool backwards = engine == unrepeatable && orders() % 2 == 0;
        for_each_place(y.lengths, [&](Place out) {
            for (int axis = 0; backwards && axis < 5; ++axis) {
                out[axis] = y.lengths[axis] - 1 - out[axis];
            }
            for_each_place({1, 1, w.lengths[2], w.lengths[3], w.lengths[4]}, [&](Place tap) {
                Place in{out[0], out[1] / group_outputs * w.lengths[1]};
                for (int axis = 2; axis < 5; ++axis) {
                    in[axis] = out[axis] * stride[axis] + tap[axis] * dilation[axis] - before[axis];
                    if (in[axis] < 0 || in[axis] >= x.lengths[axis]) {
                        return;
                    }
                }
                tap[0] = out[1];
                const std::array at{x.offset(in), w.offset(tap), y.offset(out)};
                for (Index c = engine == wrong && at[1] == 0 ? 1 : 0; c < w.lengths[1]; ++c) {
                    double& total = totals[at[written] + c * steps[written]];
                    const double sum =
                        total + left[at[first] + c * steps[first]] * right[at[second] + c * steps[second]];
                    total = x.is_wide() ? sum : static_cast<float>(sum);
                }
            });
        });
        if (bias.data != nullptr) {
            for_each_place(y.lengths, [&](const Place& out) {
                double& total = totals[y.offset(out)];
                total = fused_relu(total + bias[out[1]]);
            });
        }
        arrays[written].store(totals);
    }
};

cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t variant_pack) {
    const auto held = lock();
    const Node& pack = *static_cast<Node*>(variant_pack);
    const Node& configuration = static_cast<Node*>(plan)->child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    const auto operation_at = [&](std::size_t i) -> const Node& {
        return configuration.graph->child(CUDNN_ATTR_OPERATIONGRAPH_OPS, i);
    };
    const Node& operation = operation_at(0);
    // A convolution, an addition of nothing, a bias and a relu.
    const bool fuses = configuration.graph->list(CUDNN_ATTR_OPERATIONGRAPH_OPS).size() == 4;
    const int written = operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR         ? 2
                        : operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ? 0
                                                                                                         : 1;
    constexpr std::array<std::array<Attribute, 4>, 3> names{
        {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC}}};
    const Node& window = operation.child(names[written][3]);
    const Engine engine = configuration.engine;
    Convolution convolution{{},
                            written,
                            as_place(window.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), 0, 0),
                            as_place(window.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), 0, 1),
                            as_place(window.list(CUDNN_ATTR_CONVOLUTION_DILATIONS), 0, 1),
                            engine};
    Index workspace_bytes = 0;
    Index count = 0;
    get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &workspace_bytes);
    bool valid =
        window.value(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) >= 2 &&
        window.value(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
        (workspace_bytes == 0 ||
         is_device_memory(std::bit_cast<void*>(pack.value(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)), workspace_bytes));
    for (int i = 0; i < (fuses ? 4 : 3); ++i) {
        const Node& tensor = i == 3            ? operation_at(2).child(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)
                             : fuses && i == 2 ? operation_at(3).child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC)
                                               : operation.child(names[written][i]);
        const std::vector<Index>& ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
        const Index address = pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)
                                  .at(std::ranges::find(ids, tensor.value(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin());
        Array& array = i == 3 ? convolution.bias : convolution.arrays[i];
        array = {as_place(tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS), 2, 1),
                 as_place(tensor.list(CUDNN_ATTR_TENSOR_STRIDES), 2, 0),
                 static_cast<cudnnDataType_t>(tensor.value(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                 std::bit_cast<void*>(address)};
        valid = valid && address % tensor.value(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0 &&
                is_device_memory(array.data, array.bytes());
    }
    if (!valid) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    cudaStream_t stream = reinterpret_cast<CudnnHandle*>(handle)->stream;
    if (fails("cudnnBackendExecute") || (engine == controls().uncapturable_engine && is_capturing(stream))) {
        return CUDNN_STATUS_EXECUTION_FAILED;
    }
    if (controls().cudnn_failure != 0) {
        return static_cast<cudnnStatus_t>(controls().cudnn_failure);
    }
    controls().fused_calls += fuses ? 1 : 0;
    controls().uneven_convolutions +=
        window.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) != window.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) ? 1 : 0;
    controls().last_engine = engine;
    const bool is_narrow = convolution.arrays[0].type == CUDNN_DATA_BFLOAT16;
    // Tensor cores gain nothing here in float64, so that the unrepeatable engine wins there too.
    const bool gains = engine != tensor_core || !convolution.arrays[0].is_wide();
    const auto& [x, w, y] = convolution.arrays;
    submit(stream, engine == lazy ? Work([] {}) : Work(convolution),
           {x.data, w.data, y.data, engine == controls().crashing_engine ? &controls() : convolution.bias.data},
           facts_of(gains ? engine : slow).milliseconds * (is_narrow ? controls().bf16_time : 1));
    return CUDNN_STATUS_SUCCESS;
}

}  // namespace

void add_cudnn_graph(Symbols& symbols) {
    SIMULATE(cudnnBackendCreateDescriptor, create);
    SIMULATE(cudnnBackendDestroyDescriptor, destroy);
    SIMULATE(cudnnBackendSetAttribute, set);
    SIMULATE(cudnnBackendGetAttribute, get);
    SIMULATE(cudnnBackendFinalize, finalize);
    SIMULATE(cudnnBackendExecute, execute);
}

}  // namespace simulator
