// What the SIMD files share. Highway includes it once for each target, hence the toggling guard.
#if defined(FLUXNN_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FLUXNN_VECTORS_INL
#undef FLUXNN_VECTORS_INL
#else
#define FLUXNN_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "cpu/simd/flush_denormals.hpp"
#include "cpu/simd/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Index width = hn::MaxLanes(Tag());

HWY_INLINE Vector load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE Vector splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE void store(Vector values, float* to) { hn::StoreU(values, Tag(), to); }

/// Stores at most `count` lanes, and touches no other memory.
HWY_INLINE void store(Vector values, float* to, Index count) {
    if (count >= width) {
        store(values, to);
    } else if constexpr (HWY_ARCH_X86 != 0 && width >= 8) {
        hn::BlendedStore(values, hn::FirstN(Tag(), count), Tag(), to);
    } else {
        std::array<float, width> all;
        store(values, all.data());
        std::copy_n(all.data(), count, to);
    }
}

/// Keeps NaN, which a plain maximum may not.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Le(x, splat(0)), x); }

}  // namespace fluxnn::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
