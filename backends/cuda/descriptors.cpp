#include "cuda/descriptors.hpp"

#include <fluxnn/internal/text.hpp>

namespace fluxnn::detail::cuda {
namespace {

template <int value>
const void* factor(DType dtype) {
    static constexpr float single = value;
    static constexpr double wide = value;
    return dtype == DType::float32 ? static_cast<const void*>(&single) : &wide;
}

void check_attribute(cudnnStatus_t status, const char* call, cudnnBackendAttributeName_t name) {
    if (status != CUDNN_STATUS_SUCCESS) {
        check(status, text(call, " (attribute ", static_cast<int>(name), ')'));
    }
}

}  // namespace

Shape lifted(Shape shape) {
    if (shape.size() == 3) {
        shape.insert(2, 1);
    }
    return shape;
}

Ints lifted(const Geometry& window, Index AxisGeometry::*value) {
    Ints values;
    if (window.rank == 1) {
        values.push_back(AxisGeometry().*value);
    }
    for (int axis = 0; axis < window.rank; ++axis) {
        values.push_back(window.axes[axis].*value);
    }
    return values;
}

bool within_reach(const Geometry& window) {
    double pixels = 1;
    for (const AxisGeometry& axis : window.axes) {
        pixels *= static_cast<double>(axis.before + axis.input + axis.after + std::max(axis.stride, axis.dilation) - 1);
    }
    return pixels <= std::numeric_limits<int>::max();
}

Tensor presented(const Tensor& x, Layout layout, bool result) {
    if (is_dense(x, layout) && is_aligned(x)) {
        return x;
    }
    Tensor shown = empty(x.shape(), x.dtype(), x.device(), layout);
    if (!result) {
        backend_of(x).run({"layout", op::Copy{}, shown, x});
    }
    return shown;
}

void deliver(const Tensor& result, const Tensor& shown) {
    if (shown.data().storage != result.data().storage) {
        backend_of(result).run({"layout", op::Copy{}, result, shown});
    }
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t raw = nullptr;
    FLUXNN_CUDNN(cudnnBackendCreateDescriptor, type, &raw);
    shared_->raw.reset(raw);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count,
                            const void* values) {
    check_attribute(cudnn().cudnnBackendSetAttribute(get(), name, type, count, values), "cudnnBackendSetAttribute",
                    name);
    return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others) {
    std::vector<cudnnBackendDescriptor_t> raw;
    for (const Descriptor& other : others) {
        shared_->needs.push_back(other.shared_);
        raw.push_back(other.get());
    }
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(raw), static_cast<const void*>(raw.data()));
}

Descriptor Descriptor::finalized() const {
    check(try_finalize(), "cudnnBackendFinalize");
    return *this;
}

Index Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index capacity,
                       void* values) const {
    Index count = 0;
    check_attribute(cudnn().cudnnBackendGetAttribute(get(), name, type, capacity, &count, values),
                    "cudnnBackendGetAttribute", name);
    return count;
}

std::vector<Descriptor> Descriptor::children(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                             Index limit) const {
    // cuDNN fills descriptors that the caller has made.
    std::vector<Descriptor> found;
    std::vector<cudnnBackendDescriptor_t> raw;
    for (Index i = 0; i < limit; ++i) {
        found.emplace_back(type).shared_->needs.push_back(shared_);
        raw.push_back(found.back().get());
    }
    const Index count =
        limit > 0 ? read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, static_cast<void*>(raw.data())) : 0;
    found.erase(found.begin() + std::min(count, limit), found.end());
    return found;
}

const void* one(DType dtype) { return factor<1>(dtype); }
const void* zero(DType dtype) { return factor<0>(dtype); }

}  // namespace fluxnn::detail::cuda
