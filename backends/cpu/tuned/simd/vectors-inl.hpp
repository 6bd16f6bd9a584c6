// What the SIMD files share. Highway includes it once for each target, hence the toggling guard.
#if defined(FLUXNN_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FLUXNN_VECTORS_INL
#undef FLUXNN_VECTORS_INL
#else
#define FLUXNN_VECTORS_INL
#endif

#include <fluxnn/internal/flush_denormals.hpp>

#include <hwy/highway.h>
#include <algorithm>
#include <limits>

#include "cpu/tuned/simd/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<Real>;
using Vector = hn::Vec<Tag>;
inline constexpr Index width = hn::MaxLanes(Tag());
inline constexpr int registers = width == max_lanes || HWY_ARCH_ARM_A64 != 0 ? 32 : 16;

/// For few channels. Some cores do twice as many of these as of 64-byte vectors, and none does fewer.
using NarrowTag = hn::CappedTag<Real, 32 / sizeof(Real)>;
// From version 13, g++ cannot instantiate MaxLanes for this target later, inside a variable template.
static_assert(hn::MaxLanes(NarrowTag()) <= width);

template <class D>
inline constexpr Index width_of = hn::MaxLanes(D());

template <class D = Tag>
HWY_INLINE hn::Vec<D> load(const Real* from) {
    return hn::LoadU(D(), from);
}
template <class D = Tag>
HWY_INLINE hn::Vec<D> splat(Real value) {
    return hn::Set(D(), value);
}
template <class V>
HWY_INLINE void store(V values, Real* to) {
    hn::StoreU(values, hn::DFromV<V>(), to);
}

/// Loads at most `count` lanes, for where another thread may be writing what follows them.
template <class D = Tag>
HWY_INLINE hn::Vec<D> load(const Real* from, Index count) {
    if (HWY_LIKELY(count >= width_of<D>)) {
        return load<D>(from);
    }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return hn::MaskedLoad(hn::FirstN(D(), count), D(), from);
#else
    std::array<Real, width_of<D>> part{};
    std::copy_n(from, count, part.begin());
    return load<D>(part.data());
#endif
}

/// Stores fewer than all lanes, by halves.
template <class D>
HWY_INLINE void store_part(D /*tag*/, [[maybe_unused]] hn::Vec<D> values, [[maybe_unused]] Real* to,
                           [[maybe_unused]] Index count) {
#if HWY_TARGET != HWY_SCALAR
    constexpr Index half = hn::MaxLanes(D()) / 2;
    if constexpr (half > 0) {
        const hn::Half<D> half_tag;
        auto rest = hn::LowerHalf(half_tag, values);
        if ((count & half) != 0) {
            hn::StoreU(rest, half_tag, to);
            rest = hn::UpperHalf(half_tag, values);
            to += half;
        }
        store_part(half_tag, rest, to, count);
    }
#endif
}

/// Stores at most `count` lanes, and touches no other memory. AVX2's masked store is too slow on AMD cores.
template <class V>
HWY_INLINE void store(V values, Real* to, Index count) {
    using D = hn::DFromV<V>;
    if (HWY_LIKELY(count >= width_of<D>)) {
        store(values, to);
    } else if constexpr (width == max_lanes) {
        hn::BlendedStore(values, hn::FirstN(D(), count), D(), to);
    } else {
        store_part(D(), values, to, count);
    }
}

/// Highway's emulated target takes a division by 0 for 0.
template <class V>
HWY_INLINE V divide(V a, V b) {
#if HWY_TARGET == HWY_EMU128
    using D = hn::DFromV<V>;
    const V infinity = hn::CopySign(splat<D>(std::numeric_limits<Real>::infinity()), b);
    return hn::IfThenElse(hn::Eq(b, splat<D>(0)), hn::Mul(a, infinity), hn::Div(a, b));
#else
    return hn::Div(a, b);
#endif
}

HWY_INLINE Vector mul_add(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }

template <class V>
HWY_INLINE V like(V /*other*/, double value) {
    return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

#undef FLUXNN_INLINE
#define FLUXNN_INLINE HWY_INLINE
#include "cpu/tuned/simd/short_functions-inl.hpp"

/// The other ops, from maths.cpp. The arrays may be the same.
void map_array(UnaryOp op, Real* to, const Real* from, Index count);
void combine_arrays(BinaryOp op, Real* to, const Real* left, const Real* right, Index count);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// Defines a loop of simd.hpp as a call of the chosen target's function of the same name and signature.
#undef FLUXNN_DISPATCH
#if HWY_ONCE
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to define
#define FLUXNN_DISPATCH(loop)                            \
    namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {   \
    HWY_EXPORT(loop);                                    \
    template <class Result, class... Arguments>          \
    Result dispatch_##loop(Arguments... arguments) {     \
        return HWY_DYNAMIC_DISPATCH(loop)(arguments...); \
    }                                                    \
    constinit decltype(loop) loop = dispatch_##loop;     \
    }
// NOLINTEND(bugprone-macro-parentheses)
#else
#define FLUXNN_DISPATCH(loop)
#endif

#endif
