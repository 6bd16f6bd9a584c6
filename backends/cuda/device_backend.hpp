#pragma once

#include "cuda/stream.hpp"
#include "general/general_backend.hpp"

namespace fluxnn::detail::cuda {

/// A GPU's general path: the plain kernels, device memory, and cuBLAS.
class DeviceBackend : public GeneralBackend {
public:
    explicit DeviceBackend(Device device) : device_(device) {}

    std::shared_ptr<CachingAllocator> allocator() override { return stream().allocator(); }
    void claim(const std::shared_ptr<Storage>& storage) override { stream().claim(storage); }
    void upload(const Tensor& destination, const void* source) override;
    void download(void* destination, const Tensor& source) override;
    void wait() override { stream().wait(); }
    Index setting() override;

protected:
    Stream& stream() const { return Stream::of(device_); }
    Fault* fault_record() override { return stream().fault_record(); }
    void report_fault() override {}

private:
    Device device_;
};

}  // namespace fluxnn::detail::cuda
