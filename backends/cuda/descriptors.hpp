// Our tensors and windows in cuDNN's terms.
#pragma once

#include <fluxnn/internal/backend.hpp>

#include "cuda/libraries.hpp"

namespace fluxnn::detail::cuda {

/// What every pointer that cuDNN gets is a multiple of.
inline constexpr Index cudnn_alignment = 16;

cudnnDataType_t cudnn_type(DType dtype);

/// cuDNN runs on two or three spatial axes, so a single one gets an axis of length 1 before it.
Shape lifted(Shape shape);
/// One value for each lifted axis.
Ints lifted(const Geometry& window, Index AxisGeometry::*value);

/// Whether an int can count a padded channel's pixels and a stride past them. cuDNN offers engines for windows that
/// reach further, and no engine check could recover from a kernel's stray access.
bool within_reach(const Geometry& window);

/// A tensor as cuDNN can take it, dense in a layout and aligned: itself, or else a stand-in.
class Presented {
public:
    /// The stand-in of a `result` starts without values.
    Presented(const Tensor& x, Layout layout, bool result = false);

    const Tensor& tensor() const { return shown_; }
    void* memory() const { return memory_of(shown_); }
    /// Moves a result from its stand-in to where it belongs.
    void deliver() const;

private:
    Tensor original_;
    Tensor shown_;
    bool pending_ = false;
};

/// A descriptor of the graph API. Copies share it, and it keeps alive those that it refers to.
class Descriptor {
public:
    explicit Descriptor(cudnnBackendDescriptorType_t type);

    cudnnBackendDescriptor_t get() const { return shared_->raw; }

    template <class T>
    Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
        return set(name, type, 1, static_cast<const void*>(&value));
    }
    Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count,
                    const void* values);
    Descriptor& set(cudnnBackendAttributeName_t name, const Ints& values);
    Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other);
    Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others);

    cudnnStatus_t try_finalize() const;
    Descriptor finalized() const;

    /// Reads at most `capacity` values, and returns how many the attribute has.
    Index read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index capacity, void* values) const;
    /// The first `limit` descriptors that an attribute holds, or all if there are fewer.
    std::vector<Descriptor> children(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     Index limit) const;

private:
    struct Shared {
        cudnnBackendDescriptor_t raw = nullptr;
        std::vector<std::shared_ptr<const Shared>> needs;

        ~Shared();
    };

    std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// The factors by which cuDNN blends a result with what was there, in the type that it wants for `dtype`.
const void* one(DType dtype);
const void* zero(DType dtype);

}  // namespace fluxnn::detail::cuda
