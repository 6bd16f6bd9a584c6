#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/normalise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::simd::HWY_NAMESPACE {
namespace {

/// A loop over the vectors of an array, at offset `i`, whose channels' numbers are at `phase`.
#define FLUXNN_FOR_EACH_VECTOR(count, period) \
    for (Index i = 0, phase = 0; i < (count); i += width, phase = phase + width < (period) ? phase + width : 0)

HWY_INLINE Vector affine(const ChannelMap& map, Vector centred, Index phase) {
    return hn::MulAdd(centred, load(map.scale + phase), load(map.shift + phase));
}

/// Relu's mask is worked out again from x, which saves reading y.
HWY_INLINE Vector masked(const ChannelMap& map, Vector dy, Vector centred, Index phase) {
    return map.relu ? hn::IfThenZeroElse(hn::Le(affine(map, centred, phase), splat(0)), dy) : dy;
}

}  // namespace

void map_array(ChannelMap map, float* y, const float* x, Index count) {
    FLUXNN_FOR_EACH_VECTOR(count, map.period) {
        const Vector value = affine(map, hn::Sub(load(x + i), load(map.centre + phase)), phase);
        store(map.relu ? relu(value) : value, y + i, count - i);
    }
}

void sum_array(ChannelMap map, float* sums, const float* dy, const float* x, Index count) {
    float* products = sums + map.period;
    FLUXNN_FOR_EACH_VECTOR(count, map.period) {
        const Vector centred = hn::Sub(load(x + i), load(map.centre + phase));
        const Vector value = dy != nullptr ? masked(map, load(dy + i), centred, phase) : centred;
        store(hn::Add(load(sums + phase), value), sums + phase, count - i);
        store(hn::MulAdd(value, centred, load(products + phase)), products + phase, count - i);
    }
}

void gradient_array(ChannelMap map, const float* pull, float* dx, const float* dy, const float* x, Index count) {
    FLUXNN_FOR_EACH_VECTOR(count, map.period) {
        const Vector centred = hn::Sub(load(x + i), load(map.centre + phase));
        const Vector through_statistics = hn::MulAdd(centred, load(pull + map.period + phase), load(pull + phase));
        store(hn::Mul(hn::Sub(masked(map, load(dy + i), centred, phase), through_statistics), load(map.scale + phase)),
              dx + i, count - i);
    }
}

#undef FLUXNN_FOR_EACH_VECTOR

}  // namespace fluxnn::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::simd {

HWY_EXPORT(map_array);
HWY_EXPORT(sum_array);
HWY_EXPORT(gradient_array);

void map_channels(const ChannelMap& map, float* y, const float* x, Index count) {
    HWY_DYNAMIC_DISPATCH(map_array)(map, y, x, count);
}

void sum_channels(const ChannelMap& map, float* sums, const float* dy, const float* x, Index count) {
    HWY_DYNAMIC_DISPATCH(sum_array)(map, sums, dy, x, count);
}

void batch_norm_gradient(const ChannelMap& map, const float* pull, float* dx, const float* dy, const float* x,
                         Index count) {
    HWY_DYNAMIC_DISPATCH(gradient_array)(map, pull, dx, dy, x, count);
}

}  // namespace fluxnn::detail::simd
#endif
