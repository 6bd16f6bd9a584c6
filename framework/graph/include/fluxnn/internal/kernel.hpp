// A kernel that is prepared once, and then runs any number of times without allocating.
#pragma once

#include <fluxnn/error.hpp>
#include <fluxnn/internal/shared_code.hpp>

#include <cstddef>
#include <functional>

namespace fluxnn::detail {

/// It keeps its tensors, and asks for their memory in each run, since a plan may move that in between.
class Kernel {
public:
    Kernel() = default;
    virtual ~Kernel() = default;
    Kernel(const Kernel&) = delete;
    Kernel& operator=(const Kernel&) = delete;

    /// The working memory that `run` needs, a multiple of 64.
    virtual std::size_t scratch_bytes() const { return scratch_bytes_; }

    /// `scratch` is aligned to 64 bytes, and holds nothing from one run to the next.
    void run(std::byte* scratch) {
        scratch_ = scratch;
        execute();
    }

protected:
    virtual void execute() = 0;

    std::byte* scratch_ = nullptr;

private:
    template <class T>
    friend class Scratch;

    std::size_t scratch_bytes_ = 0;
};

/// A kernel that is too simple for a class of its own. Its closure keeps the tensors, and whatever was worked out
/// while preparing.
class ClosureKernel final : public Kernel {
public:
    ClosureKernel() = default;
    explicit ClosureKernel(std::function<void()> closure) : work(std::move(closure)) {}

    std::function<void()> work;

private:
    void execute() override { work(); }
};

/// Some of a kernel's working memory, in equal parts that each start on a cache line. It is valid during a run.
template <class T>
class Scratch {
public:
    Scratch() = default;
    Scratch(Kernel& kernel, Index count, Index parts = 1)
        : kernel_(&kernel), first_byte_(kernel.scratch_bytes_), part_(round_up(count, 64 / sizeof(T))) {
        kernel.scratch_bytes_ = memory_size(static_cast<Index>(first_byte_) + part_ * parts * Index{sizeof(T)});
    }

    T* part(Index index = 0) const { return reinterpret_cast<T*>(kernel_->scratch_ + first_byte_) + index * part_; }
    /// From one part to the next.
    Index step() const { return part_; }

private:
    const Kernel* kernel_ = nullptr;
    std::size_t first_byte_ = 0;
    Index part_ = 0;
};

}  // namespace fluxnn::detail
