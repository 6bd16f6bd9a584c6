#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/activation.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.hpp"

// After foreach_target.h, like every per-target header.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::simd::HWY_NAMESPACE {
namespace {

/// Highway's functions cover finite arguments only, so the ends and NaN are put right here.
HWY_INLINE Vector exp_of(Vector x) {
    const Vector result = hn::Exp(Tag(), hn::Min(hn::Max(x, splat(-110)), splat(90)));
    return hn::IfThenElse(hn::Eq(x, x), result, x);
}

HWY_INLINE Vector tanh_of(Vector x) {
    return hn::IfThenElse(hn::Eq(x, x), hn::Tanh(Tag(), hn::Min(hn::Max(x, splat(-10)), splat(10))), x);
}

HWY_INLINE Vector sigmoid_of(Vector x) { return hn::Div(splat(1), hn::Add(splat(1), exp_of(hn::Neg(x)))); }

template <Vector (*function)(Vector)>
void map(float* to, const float* from, Index count) {
    for (Index i = 0; i < count; i += width) {
        store(function(load(from + i, count - i)), to + i, count - i);
    }
}

template <FusedActivation activation>
HWY_INLINE Vector times_slope(Vector dy, const float* y) {
    if constexpr (activation == FusedActivation::relu) {
        return hn::IfThenZeroElse(hn::Le(load(y), splat(0)), dy);
    } else if constexpr (activation == FusedActivation::tanh) {
        return hn::Mul(dy, hn::NegMulAdd(load(y), load(y), splat(1)));
    } else {
        return hn::Mul(hn::Mul(dy, load(y)), hn::Sub(splat(1), load(y)));
    }
}

template <FusedActivation activation>
void backward(float* dz, const float* dy, const float* y, Index count, float* sums, Index period) {
    for (Index i = 0, phase = 0; i < count; i += width, phase = phase + width < period ? phase + width : 0) {
        Vector gradient = load(dy + i);
        if constexpr (activation != FusedActivation::identity) {
            gradient = times_slope<activation>(gradient, y + i);
            store(gradient, dz + i, count - i);
        }
        if (sums != nullptr) {
            store(hn::Add(load(sums + phase), gradient), sums + phase, count - i);
        }
    }
}

}  // namespace

void activate_array(float* to, const float* from, Index count, FusedActivation activation) {
    switch (activation) {
        case FusedActivation::relu: return map<relu<Vector>>(to, from, count);
        case FusedActivation::tanh: return map<tanh_of>(to, from, count);
        case FusedActivation::sigmoid: return map<sigmoid_of>(to, from, count);
        default: std::copy_n(from, count, to);
    }
}

void exponentiate_array(float* to, const float* from, Index count) { map<exp_of>(to, from, count); }

void normalise_block(Lines& lines) {
    const Index end = lines.length * line_block;
    for (Index j = 0; j < line_block; j += width) {
        float* values = lines.values + j;
        Vector largest = load(values);
        for (Index i = line_block; i < end; i += line_block) {
            largest = hn::Max(largest, load(values + i));  // a NaN that this drops still reaches the total
        }
        const auto masked = hn::Eq(largest, splat(-std::numeric_limits<float>::infinity()));
        const Vector shift = hn::IfThenZeroElse(masked, largest);
        Vector total = hn::IfThenElseZero(masked, splat(1));
        Vector lost = splat(0);  // Kahan's sum, for lines as long as a vocabulary
        for (Index i = 0; i < end; i += line_block) {
            const Vector value = exp_of(hn::Sub(load(values + i), shift));
            store(value, values + i);
            const Vector term = hn::Sub(value, lost);
            const Vector sum = hn::Add(total, term);
            lost = hn::Sub(hn::Sub(sum, total), term);
            total = sum;
        }
        for (Index i = 0; i < end; i += line_block) {
            store(hn::Div(load(values + i), total), values + i);
        }
        store(shift, &lines.shift[j]);
        store(total, &lines.total[j]);
    }
}

void backward_array(float* dz, const float* dy, const float* y, Index count, FusedActivation activation, float* sums,
                    Index period) {
    using enum FusedActivation;
    const auto run = activation == relu      ? backward<relu>
                     : activation == tanh    ? backward<tanh>
                     : activation == sigmoid ? backward<sigmoid>
                                             : backward<identity>;
    run(dz, dy, y, count, sums, period);
}

}  // namespace fluxnn::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::simd {

HWY_EXPORT(activate_array);
HWY_EXPORT(exponentiate_array);
HWY_EXPORT(normalise_block);
HWY_EXPORT(backward_array);

void activate(float* to, const float* from, Index count, FusedActivation activation) {
    HWY_DYNAMIC_DISPATCH(activate_array)(to, from, count, activation);
}

void exponential(float* to, const float* from, Index count) {
    HWY_DYNAMIC_DISPATCH(exponentiate_array)(to, from, count);
}

void normalise_lines(Lines& lines) { HWY_DYNAMIC_DISPATCH(normalise_block)(lines); }

void activation_backward(float* dz, const float* dy, const float* y, Index count, FusedActivation activation,
                         float* sums, Index period) {
    HWY_DYNAMIC_DISPATCH(backward_array)(dz, dy, y, count, activation, sums, period);
}

}  // namespace fluxnn::detail::simd
#endif
