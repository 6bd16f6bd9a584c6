// Our tensors and windows in cuDNN's terms.
#pragma once

#include <fluxnn/internal/backend.hpp>

#include "cuda/libraries.hpp"

namespace fluxnn::detail::cuda {

/// Blocks are aligned, so only a view's offset can spoil it.
inline bool is_aligned(const Tensor& x) { return x.data().offset * element_bytes(x.dtype()) % gpu_alignment == 0; }

inline cudnnDataType_t cudnn_type(DType dtype) {
    return dtype == DType::float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

/// cuDNN runs on two or three spatial axes, so a single one gets an axis of length 1 before it.
Shape lifted(Shape shape);
/// One value for each lifted axis.
Ints lifted(const Geometry& window, Index AxisGeometry::*value);

/// Whether an int can count a padded channel's pixels and a stride past them. cuDNN offers engines for windows that
/// reach further, and no engine check could recover from a kernel's stray access.
bool within_reach(const Geometry& window);

/// `x` as cuDNN can take it, dense in a layout and aligned: itself, or else a stand-in. That of a `result` starts
/// without values.
Tensor presented(const Tensor& x, Layout layout, bool result = false);
/// Moves a result from its stand-in, if it got one, to where it belongs.
void deliver(const Tensor& result, const Tensor& shown);

/// A descriptor of the graph API. Copies share it, and it keeps alive those that it refers to.
class Descriptor {
public:
    explicit Descriptor(cudnnBackendDescriptorType_t type);

    cudnnBackendDescriptor_t get() const { return shared_->raw.get(); }

    template <class T>
    Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
        return set(name, type, 1, static_cast<const void*>(&value));
    }
    Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count,
                    const void* values);
    Descriptor& set(cudnnBackendAttributeName_t name, const Ints& values) {
        return set(name, CUDNN_TYPE_INT64, values.size(), values.begin());
    }
    Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other) { return set(name, std::vector{other}); }
    Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others);

    cudnnStatus_t try_finalize() const { return cudnn().cudnnBackendFinalize(get()); }
    Descriptor finalized() const;

    /// Reads at most `capacity` values, and returns how many the attribute has.
    Index read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index capacity, void* values) const;
    /// The first `limit` descriptors that an attribute holds, or all if there are fewer.
    std::vector<Descriptor> children(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     Index limit) const;

private:
    struct Shared {
        std::vector<std::shared_ptr<const Shared>> needs;
        Owned<cudnnBackendDescriptor_t, cudnnStatus_t> raw{nullptr, cudnn().cudnnBackendDestroyDescriptor};
    };

    std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// The factors by which cuDNN blends a result with what was there, in the type that it wants for `dtype`.
const void* one(DType dtype);
const void* zero(DType dtype);

}  // namespace fluxnn::detail::cuda
