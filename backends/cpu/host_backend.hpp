#pragma once

#include "general/kernels.hpp"

namespace fluxnn::detail::cpu {

/// The CPU's general path: the plain kernels, and host memory.
class HostBackend : public Backend {
public:
    std::shared_ptr<CachingAllocator> allocator() override;
    void claim(const std::shared_ptr<Storage>& /*storage*/) override {}
    void upload(const Tensor& destination, const void* source) override;
    void download(void* destination, const Tensor& source) override;
    void wait() override {}
    Layout window_layout(const Tensor& image) const override { return image.layout(); }
    void run(const OpCall& call) override;
};

}  // namespace fluxnn::detail::cpu
