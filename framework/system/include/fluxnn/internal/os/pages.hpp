#pragma once

#include <cstddef>
#include <span>

namespace fluxnn::detail::os {

/// Aligned memory, on Linux in huge pages if it is large enough for them. Null if there is none.
void* allocate(std::size_t bytes, std::size_t alignment);
void release(void* pointer);

/// A copy of some machine code, in pages that are never writable and executable at once.
class ExecutablePages {
public:
    explicit ExecutablePages(std::span<const unsigned char> code);
    ~ExecutablePages();
    ExecutablePages(const ExecutablePages&) = delete;
    ExecutablePages& operator=(const ExecutablePages&) = delete;

    /// Null where the system forbids it.
    unsigned char* start() const { return start_; }

private:
    unsigned char* start_ = nullptr;
    std::size_t bytes_;
};

}  // namespace fluxnn::detail::os
