#pragma once

#include <cstdint>

#if defined(__SSE__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace fluxnn::detail::cpu {

// A thread's floating-point control register: how it rounds, and what it does with denormal numbers.
#if defined(__SSE__) || defined(_M_X64)
using FloatMode = unsigned;
inline constexpr FloatMode flush_bits = 0x8000 | 0x0040;  // results and inputs
inline FloatMode float_mode() { return _mm_getcsr(); }
inline void set_float_mode(FloatMode bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
using FloatMode = std::uint64_t;
inline constexpr FloatMode flush_bits = FloatMode{1} << 24;  // one bit for results and inputs
inline FloatMode float_mode() {
    FloatMode bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
inline void set_float_mode(FloatMode bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else  // WebAssembly has no such register
using FloatMode = unsigned;
inline constexpr FloatMode flush_bits = 0;
inline FloatMode float_mode() { return 0; }
inline void set_float_mode(FloatMode /*bits*/) {}
#endif

/// Treats denormal numbers as zero while it lives: a core can take a hundred times longer over one, and decaying
/// moments, gradients and signals get there. The caller's own arithmetic never sees the setting.
class FlushDenormals {
public:
    // Setting the mode stalls the core, so a guard inside another leaves it alone.
    FlushDenormals() : previous_(float_mode()) {
        if ((previous_ & flush_bits) != flush_bits) {
            set_float_mode(previous_ | flush_bits);
        }
    }
    ~FlushDenormals() {
        if ((previous_ & flush_bits) != flush_bits) {
            set_float_mode(previous_);
        }
    }
    FlushDenormals(const FlushDenormals&) = delete;
    FlushDenormals& operator=(const FlushDenormals&) = delete;

private:
    FloatMode previous_;
};

}  // namespace fluxnn::detail::cpu
