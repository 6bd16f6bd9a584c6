// Simulated cuDNN: handles, and pooling as it was seen to behave on a card. The descriptors are real.
#include <cudnn.h>

#include <algorithm>
#include <list>

#include "simulator/array.hpp"
#include "simulator/simulator.hpp"

namespace simulator {
namespace {

cudnnStatus_t create(cudnnHandle_t* handle) {
    const auto held = lock();
    if (lacks_memory()) {
        return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    }
    static auto* const all = new std::list<CudnnHandle>;
    *handle = reinterpret_cast<cudnnHandle_t>(&all->emplace_back());
    return may_make_unsafe_call() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

cudaStream_t& stream_of(cudnnHandle_t handle) { return reinterpret_cast<CudnnHandle*>(handle)->stream; }

cudnnStatus_t set_stream(cudnnHandle_t handle, cudaStream_t stream) {
    stream_of(handle) = stream;
    return CUDNN_STATUS_SUCCESS;
}

Array array_of(cudnnTensorDescriptor_t descriptor, const void* data) {
    cudnnDataType_t type{};
    int rank = 0;
    std::vector<int> lengths(5);
    std::vector<int> steps(5);
    REAL_CUDNN(cudnnGetTensorNdDescriptor)(descriptor, 5, &type, &rank, lengths.data(), steps.data());
    lengths.resize(rank);
    steps.resize(rank);
    return {as_place(lengths, 2, 1), as_place(steps, 2, 0), type, const_cast<void*>(data)};
}

/// Whether the result replaces what was there.
bool overwrites(const Array& like, const void* alpha, const void* beta) {
    const auto value = [&](const void* factor) { return Array{{}, {}, like.type, const_cast<void*>(factor)}[0]; };
    return value(alpha) == 1 && value(beta) == 0;
}

cudnnStatus_t pool(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor, cudnnTensorDescriptor_t x_form,
                   const Array& x, const Array& y, bool backward, bool factors_are_right) {
    const auto held = lock();
    cudnnPoolingMode_t mode{};
    cudnnNanPropagation_t nan{};
    int rank = 0;
    std::array<std::vector<int>, 3> lists{std::vector<int>(3), std::vector<int>(3), std::vector<int>(3)};
    REAL_CUDNN(cudnnGetPoolingNdDescriptor)
    (descriptor, 3, &mode, &nan, &rank, lists[0].data(), lists[1].data(), lists[2].data());
    for (std::vector<int>& list : lists) {
        list.resize(rank);
    }
    std::array<int, 5> usual_output{};
    if (REAL_CUDNN(cudnnGetPoolingNdForwardOutputDim)(descriptor, x_form, rank + 2, usual_output.data()) !=
            CUDNN_STATUS_SUCCESS ||
        rank < 2 || mode == CUDNN_POOLING_MAX || !factors_are_right || !is_device_memory(x.data, x.bytes()) ||
        !is_device_memory(y.data, y.bytes())) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    const bool counts_padding = (mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING) != controls().pooling_is_wrong;
    submit(stream_of(handle),
           [=, kernel = as_place(lists[0], 0, 1), pad = as_place(lists[1], 0, 0), stride = as_place(lists[2], 0, 1)] {
               std::vector<double> totals((backward ? x : y).size());
               for_each_place(y.lengths, [&](const Place& out) {
                   Place first = out;
                   Place count{1, 1};
                   double divisor = 1;
                   for (int axis = 2; axis < 5; ++axis) {
                       const Index start = out[axis] * stride[axis] - pad[axis];
                       const Index end = std::min(start + kernel[axis], x.lengths[axis] + pad[axis]);
                       first[axis] = std::max<Index>(start, 0);
                       count[axis] = std::min(end, x.lengths[axis]) - first[axis];
                       divisor *= static_cast<double>(counts_padding ? end - start : count[axis]);
                   }
                   for_each_place(count, [&](const Place& tap) {
                       const Index in = x.offset(first) + x.offset(tap);
                       totals[backward ? in : y.offset(out)] += (backward ? y(out) : x[in]) / divisor;
                   });
               });
               (backward ? x : y).store(totals);
           },
           {x.data, y.data});
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t pool_forward(cudnnHandle_t handle, cudnnPoolingDescriptor_t window, const void* alpha,
                           cudnnTensorDescriptor_t x_form, const void* x, const void* beta,
                           cudnnTensorDescriptor_t y_form, void* y) {
    const Array in = array_of(x_form, x);
    return pool(handle, window, x_form, in, array_of(y_form, y), false, overwrites(in, alpha, beta));
}

cudnnStatus_t pool_backward(cudnnHandle_t handle, cudnnPoolingDescriptor_t window, const void* alpha,
                            cudnnTensorDescriptor_t /*y_form*/, const void* /*y*/, cudnnTensorDescriptor_t dy_form,
                            const void* dy, cudnnTensorDescriptor_t /*x_form*/, const void* /*x*/, const void* beta,
                            cudnnTensorDescriptor_t dx_form, void* dx) {
    const Array in = array_of(dx_form, dx);
    return pool(handle, window, dx_form, in, array_of(dy_form, dy), true, overwrites(in, alpha, beta));
}

}  // namespace

void add_cudnn_legacy(Symbols& symbols) {
    SIMULATE(cudnnCreate, create);
    SIMULATE(cudnnSetStream, set_stream);
    SIMULATE(cudnnPoolingForward, pool_forward);
    SIMULATE(cudnnPoolingBackward, pool_backward);
}

}  // namespace simulator
