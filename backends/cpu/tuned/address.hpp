#pragma once

#include <fluxnn/internal/storage.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "cpu/tuned/real.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// Finds a tensor's memory in each run. For a plan's tensor that takes one load, which small kernels notice.
class Address {
public:
    /// `x` must outlive it, and may be none.
    explicit Address(const Tensor& x) : tensor_(x.is_none() || !has_data(x) ? nullptr : &x) {
        if (tensor_ != nullptr && x.data().storage->in_graph) {
            start_ = &x.data().storage->block.pointer;
            offset_ = x.data().offset * static_cast<Index>(element_bytes(x.dtype()));
        }
    }

    void* memory() const {
        return start_ != nullptr    ? static_cast<std::byte*>(*start_) + offset_
               : tensor_ != nullptr ? memory_of(*tensor_)
                                    : nullptr;
    }
    Real* floats() const { return static_cast<Real*>(memory()); }

private:
    const Tensor* tensor_;
    void* const* start_ = nullptr;
    Index offset_ = 0;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
