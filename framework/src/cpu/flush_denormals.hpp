#pragma once

#include <cstdint>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace fluxnn::detail::cpu {

/// Treats denormal numbers as zero while it lives: a core can take a hundred times longer over one, and decaying
/// moments, gradients and signals get there. The caller's own arithmetic never sees the setting.
class FlushDenormals {
public:
    // Setting the mode stalls the core, so a guard inside another leaves it alone.
    FlushDenormals() : previous_(mode()) {
        if ((previous_ & flush) != flush) {
            set_mode(previous_ | flush);
        }
    }
    ~FlushDenormals() {
        if ((previous_ & flush) != flush) {
            set_mode(previous_);
        }
    }
    FlushDenormals(const FlushDenormals&) = delete;
    FlushDenormals& operator=(const FlushDenormals&) = delete;

private:
#ifdef __SSE__
    using Mode = unsigned;
    static constexpr Mode flush = 0x8000 | 0x0040;  // results and inputs
    static Mode mode() { return _mm_getcsr(); }
    static void set_mode(Mode bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
    using Mode = std::uint64_t;
    static constexpr Mode flush = Mode{1} << 24;  // one bit for results and inputs
    static Mode mode() {
        Mode bits = 0;
        asm volatile("mrs %0, fpcr" : "=r"(bits));
        return bits;
    }
    static void set_mode(Mode bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
    using Mode = unsigned;
    static constexpr Mode flush = 0;
    static Mode mode() { return 0; }
    static void set_mode(Mode /*bits*/) {}
#endif

    Mode previous_;
};

}  // namespace fluxnn::detail::cpu
