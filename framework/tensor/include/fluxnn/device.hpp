#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>

namespace fluxnn {

/// Where a tensor's memory lives and its ops run.
class Device {
public:
    enum class Kind : std::uint8_t { cpu, cuda, shape_only };

    constexpr Device() = default;
    static constexpr Device cpu() { return {}; }
    /// A DeviceError that says why, if there is no such GPU.
    static Device cuda(int index = 0);
    /// Tensors here have a shape and a type but no data, and so has any result that depends on one.
    static constexpr Device shape_only() { return {Kind::shape_only, 0}; }

    constexpr Kind kind() const { return kind_; }
    constexpr int index() const { return index_; }
    friend constexpr bool operator==(Device, Device) = default;

private:
    constexpr Device(Kind kind, int index) : kind_(kind), index_(index) {}

    Kind kind_ = Kind::cpu;
    int index_ = 0;
};

std::ostream& operator<<(std::ostream& out, Device device);

bool gpu_available();

/// Waits for the calling thread's work on the device, and throws any error that it met.
void synchronize(Device device);

struct MemoryStats {
    std::size_t bytes_in_use = 0;
    std::size_t peak_bytes_in_use = 0;
    std::size_t bytes_cached = 0;  ///< freed by tensors and kept for the next ones
    std::size_t system_allocations = 0;
};

MemoryStats memory_stats(Device device = Device::cpu());

/// Returns the cached memory to the system.
void release_cached_memory(Device device = Device::cpu());

/// While it lives, the calling thread's ops use at most this many threads.
class ThreadLimit {
public:
    explicit ThreadLimit(int threads);
    ~ThreadLimit();
    ThreadLimit(const ThreadLimit&) = delete;
    ThreadLimit& operator=(const ThreadLimit&) = delete;

private:
    int previous_;
};

/// How many threads the calling thread's ops may use.
int thread_count();

}  // namespace fluxnn
