#pragma once

#include <fluxnn/gpu.hpp>

#include "cuda/stream.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::cuda {

/// A GPU's general path: the plain kernels, device memory, and cuBLAS.
class DeviceBackend : public Backend {
public:
    explicit DeviceBackend(Device device) : device_(device) {}

    std::shared_ptr<CachingAllocator> allocator() override { return stream().allocator(); }
    void claim(const std::shared_ptr<Storage>& storage) override { stream().claim(storage); }
    void upload(const Tensor& destination, const void* source) override {
        stream().upload(memory_of(destination), source, byte_count(destination));
    }
    void download(void* destination, const Tensor& source) override {
        stream().download(destination, memory_of(source), byte_count(source));
        wait();
    }
    void wait() override { stream().wait(); }
    Index setting() override {
        return 8 * stream().number() + (bf16_allowed() ? 4 : 0) + (tf32_allowed() ? 2 : 0) +
               (determinism_required() ? 1 : 0);
    }
    Layout window_layout(const Tensor& image) const override { return image.layout(); }
    void run(const OpCall& call) override { run_plain(call, stream().fault_record()); }

protected:
    Stream& stream() const { return Stream::of(device_); }

private:
    Device device_;
};

}  // namespace fluxnn::detail::cuda
