#pragma once

#include "general/general_backend.hpp"

namespace fluxnn::detail::cpu {

/// The CPU's general path: the plain kernels, and host memory.
class HostBackend : public GeneralBackend {
public:
    std::shared_ptr<CachingAllocator> allocator() override;
    void claim(const std::shared_ptr<Storage>& /*storage*/) override {}
    void upload(const Tensor& destination, const void* source) override;
    void download(void* destination, const Tensor& source) override;
    void wait() override {}

    /// Runs on an object of its own, for its fault: a plug-in's first use of a `thread_local` would allocate.
    void run(const OpCall& call) override;

protected:
    Fault* fault_record() override { return &fault_; }
    void report_fault() override;

private:
    Fault fault_{};
};

}  // namespace fluxnn::detail::cpu
