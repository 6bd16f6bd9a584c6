// Between a span of a fused formula's elements, side by side, and their places in a tensor.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/operands.cpp"
#include <hwy/foreach_target.h>

#include "cpu/strided_copy.hpp"
#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <class From, bool IsMask = false>
HWY_INLINE void gather_as(Real* __restrict to, const From* __restrict from, const Strides& strides, Index first,
                          Index count) {
    const auto real = [](From value) { return IsMask ? Real(value != 0) : static_cast<Real>(value); };
    const Index step = strides.steps[0];
    // One value for each row, as for the channels of each pixel or a norm's mean, takes the stores and no more.
    if (const Index length = strides.lengths[0]; step == 0 && strides.rank == 2 && first % length == 0) {
        const Index row_step = strides.steps[1];
        from += first / length * row_step;
        if (length <= width) {
            for (Index i = 0; i < count; i += length, from += row_step) {
                store(splat(real(*from)), to + i);
            }
            return;
        }
        for (Index i = 0; i < count; i += length, from += row_step) {
            const Vector value = splat(real(*from));
            store(value, to + i);
            for (Index j = i + width, end = std::min(i + length, count); j < end; j += width) {
                store(value, to + j);
            }
        }
        return;
    }
    StridedRows rows(strides, first, count);
    do {
        Real* row = to + rows.done;
        const From* source = from + rows.offset;
        const Index length = rows.length;
        if (step == 0) {
            const Vector value = splat(real(*source));
            for (Index i = 0; i < length; i += width) {
                store(value, row + i);
            }
        } else if (step == -1) {
            for (Index i = 0; i < length; ++i) {
                row[i] = real(source[-i]);
            }
        } else if (step == 2 && std::is_same_v<From, Real>) {  // as one of each pair of coordinates is
            for (Index i = 0; i < length; ++i) {
                row[i] = real(source[2 * i]);
            }
        } else if (step != 1) {
            for (Index i = 0; i < length; ++i) {
                row[i] = real(source[i * step]);
            }
        } else if constexpr (std::is_same_v<From, Real>) {
            for (Index i = 0; i < length; i += width) {
                store(load(source + i, length - i), row + i);
            }
        } else {
            for (Index i = 0; i < length; ++i) {
                row[i] = real(source[i]);
            }
        }
    } while (rows.advance());
}

template <class To>
HWY_INLINE void scatter_as(To* __restrict to, const Strides& strides, Index first, Index count,
                           const Real* __restrict from) {
    const auto stored = [](Real value) { return std::is_same_v<To, Real> ? static_cast<To>(value) : To(value != 0); };
    const Index step = strides.steps[0];
    StridedRows rows(strides, first, count);
    do {
        To* row = to + rows.offset;
        const Real* source = from + rows.done;
        const Index length = rows.length;
        if (step != 1) {
            for (Index i = 0; i < length; ++i) {
                row[i * step] = stored(source[i]);
            }
        } else if constexpr (std::is_same_v<To, Real>) {
            for (Index i = 0; i < length; i += width) {
                store(load(source + i, length - i), row + i, length - i);
            }
        } else {
            for (Index i = 0; i < length; ++i) {
                row[i] = stored(source[i]);
            }
        }
    } while (rows.advance());
}

}  // namespace

void gather_span(Real* to, const void* from, DType dtype, const Strides& strides, Index first, Index count) {
    if (dtype == DType::boolean) {
        gather_as<std::uint8_t, true>(to, static_cast<const std::uint8_t*>(from), strides, first, count);
    } else if (dtype == DType::uint8) {
        gather_as(to, static_cast<const std::uint8_t*>(from), strides, first, count);
    } else {
        gather_as(to, static_cast<const Real*>(from), strides, first, count);
    }
}

void scatter_span(void* to, DType dtype, const Strides& strides, Index first, Index count, const Real* from) {
    if (dtype == DType::boolean) {
        scatter_as(static_cast<std::uint8_t*>(to), strides, first, count, from);
    } else {
        scatter_as(static_cast<Real*>(to), strides, first, count, from);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

HWY_EXPORT(gather_span);
HWY_EXPORT(scatter_span);

void gather(Real* to, const void* from, DType dtype, const Strides& strides, Index first, Index count) {
    HWY_DYNAMIC_DISPATCH(gather_span)(to, from, dtype, strides, first, count);
}

void scatter(void* to, DType dtype, const Strides& strides, Index first, Index count, const Real* from) {
    HWY_DYNAMIC_DISPATCH(scatter_span)(to, dtype, strides, first, count, from);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
#endif
