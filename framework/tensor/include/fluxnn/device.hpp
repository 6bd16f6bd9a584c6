#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>

namespace fluxnn {

/// Where a tensor's memory lives and its ops run.
class Device {
public:
    /// The sorts of device.
    enum class Kind : std::uint8_t {
        cpu,         ///< the host's processor and memory
        cuda,        ///< an NVIDIA GPU
        shape_only,  ///< no memory: tensors have only a shape and a type
    };

    /// The CPU.
    constexpr Device() = default;
    /// The host's processor, where tensors are made by default.
    static constexpr Device cpu() { return {}; }
    /// The GPU with this number, from 0. If there is no such GPU, a DeviceError says why.
    static Device cuda(int index = 0);
    /// The device whose tensors have a shape and a type but no data, as has any result that depends on one.
    static constexpr Device shape_only() { return {Kind::shape_only, 0}; }

    /// Whether it is the CPU, a GPU or the shape-only device.
    constexpr Kind kind() const { return kind_; }
    /// A GPU's number, and 0 for any other device.
    constexpr int index() const { return index_; }
    /// Whether both have the same kind and index.
    friend constexpr bool operator==(Device, Device) = default;

private:
    constexpr Device(Kind kind, int index) : kind_(kind), index_(index) {}

    Kind kind_ = Kind::cpu;
    int index_ = 0;
};

/// Prints "cpu", "shape_only", or a GPU as "cuda:0".
std::ostream& operator<<(std::ostream& out, Device device);

/// Whether there is a GPU that can be used, so that `Device::cuda()` succeeds.
bool gpu_available();

/// Waits for the calling thread's work on the device, and throws any error that it met.
void synchronize(Device device);

/// How much of a device's memory fluxnn holds, as `memory_stats` reports it.
struct MemoryStats {
    std::size_t bytes_in_use = 0;        ///< held now, and not yet freed
    std::size_t peak_bytes_in_use = 0;   ///< the most that has been in use at once
    std::size_t bytes_cached = 0;        ///< freed by tensors and kept for the next ones
    std::size_t system_allocations = 0;  ///< how many blocks have been asked of the system, and not found in the cache
};

/// The bytes of a device that are in use, were in use at the peak, and are cached.
MemoryStats memory_stats(Device device = Device::cpu());

/// Returns to the system the memory that tensors on this device have freed, and that was kept for the next ones.
void release_cached_memory(Device device = Device::cpu());

/// While it lives, the calling thread's ops use at most this many threads.
class ThreadLimit {
public:
    /// Lowers the calling thread's `thread_count()` to at most `threads`. Fewer than 1 is an ArgumentError.
    explicit ThreadLimit(int threads);
    /// Restores the limit that the thread had before.
    ~ThreadLimit();
    /// A guard cannot be copied.
    ThreadLimit(const ThreadLimit&) = delete;
    /// A guard cannot be assigned to.
    ThreadLimit& operator=(const ThreadLimit&) = delete;

private:
    int previous_;
};

/// How many threads the calling thread's ops may use.
int thread_count();

}  // namespace fluxnn
