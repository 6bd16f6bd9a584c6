// Sums, extremes and moments of what lies in L1.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/fold.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <BinaryOp op>
constexpr Real neutral() {
    constexpr Real infinity = std::numeric_limits<Real>::infinity();
    if constexpr (op == BinaryOp::add) {
        return 0;
    } else if constexpr (op == BinaryOp::maximum) {
        return -infinity;
    } else {
        return infinity;
    }
}

/// Joins `count` vectors that lie `step` apart, in four operands so that no addition waits for the one before.
template <BinaryOp op>
HWY_INLINE Vector join_vectors(const Real* values, Index count, Index step, Index lanes) {
    Vector a = splat(neutral<op>());
    Index i = 0;
    if (count >= 4) {
        Vector b = a;
        Vector c = a;
        Vector d = a;
        for (; i + 4 <= count; i += 4) {
            a = apply<op>(a, load(values + i * step, lanes));
            b = apply<op>(b, load(values + (i + 1) * step, lanes));
            c = apply<op>(c, load(values + (i + 2) * step, lanes));
            d = apply<op>(d, load(values + (i + 3) * step, lanes));
        }
        a = apply<op>(apply<op>(a, b), apply<op>(c, d));
    }
    for (; i < count; ++i) {
        a = apply<op>(a, load(values + i * step, lanes));
    }
    return a;
}

template <BinaryOp op>
HWY_INLINE Vector join_row(const Real* values, Index count) {
    Vector all = join_vectors<op>(values, count / width, width, width);
    if (const Index rest = count % width; rest > 0) {
        const Vector last = load(values + count - rest, rest);
        all = apply<op>(all, hn::IfThenElse(hn::FirstN(Tag(), rest), last, splat(neutral<op>())));
    }
    if constexpr (op == BinaryOp::add) {
        return hn::SumOfLanes(Tag(), all);
    } else if (!hn::AllTrue(Tag(), hn::Eq(all, all))) {
        return splat(std::numeric_limits<Real>::quiet_NaN());
    } else if (hn::AllTrue(Tag(), hn::Eq(all, splat(hn::GetLane(all))))) {
        return all;  // Highway's emulation starts from the furthest finite number, and so loses an infinity
    } else {
        return op == BinaryOp::maximum ? hn::MaxOfLanes(Tag(), all) : hn::MinOfLanes(Tag(), all);
    }
}

/// Slabs that fill few lanes go by columns, one element from each.
template <BinaryOp op>
HWY_NOINLINE void fold_small_slabs(const Fold fold, Real* to) {
    const Index size = fold.rows * fold.width;
    for (Index column = 0; column < fold.width; ++column) {
        const Real* values = fold.values + column;
        for (Index row = 0; row < fold.rows; row += 2, values += 2 * fold.width) {
            const Index next = row + 1 < fold.rows ? fold.width : 0;
            for (Index slab = 0; slab < fold.slabs; ++slab) {
                const Real* own = values + slab * size;
                const Real pair = next > 0 ? detail::apply<op>(own[0], own[next]) : own[0];
                Real& total = to[slab * fold.width + column];
                total = detail::apply<op>(row > 0 ? total : neutral<op>(), pair);
            }
        }
    }
}

template <BinaryOp op>
void fold_by(const Fold fold, Real* to) {
    if (!fold.adds && fold.width <= 3 && fold.rows * fold.width < (fold.width == 1 ? 8 : 13)) {
        fold_small_slabs<op>(fold, to);
        return;
    }
    const Real* values = fold.values;
    for (Index slab = 0; slab < fold.slabs; ++slab, values += fold.rows * fold.width, to += fold.width) {
        if (fold.width == 1) {
            const Vector all = join_row<op>(values, fold.rows);
            *to = hn::GetLane(fold.adds ? apply<op>(splat(*to), all) : all);
            continue;
        }
        Index column = 0;
        for (; fold.rows == 1 && fold.adds && column + width <= fold.width; column += width) {
            store(apply<op>(load(to + column), load(values + column)), to + column);
        }
        for (; column < fold.width; column += width) {
            const Index lanes = fold.width - column;
            const Vector all = lanes >= width ? join_vectors<op>(values + column, fold.rows, fold.width, width)
                                              : join_vectors<op>(values + column, fold.rows, fold.width, lanes);
            store(fold.adds ? apply<op>(load(to + column, lanes), all) : all, to + column, lanes);
        }
    }
}

struct Deviations {
    Vector sum;
    Vector squares;

    HWY_INLINE void add(Vector deviation) {
        sum = hn::Add(sum, deviation);
        squares = hn::MulAdd(deviation, deviation, squares);
    }
};

HWY_INLINE Deviations deviations(const Real* values, Vector centre, Index count, Index step, Index lanes) {
    Deviations even{splat(0), splat(0)};
    Deviations odd = even;
    for (Index i = 0; i + 2 <= count; i += 2) {
        even.add(hn::Sub(load(values + i * step, lanes), centre));
        odd.add(hn::Sub(load(values + (i + 1) * step, lanes), centre));
    }
    if (count % 2 == 1) {
        even.add(hn::Sub(load(values + (count - 1) * step, lanes), centre));
    }
    return {hn::Add(even.sum, odd.sum), hn::Add(even.squares, odd.squares)};
}

HWY_INLINE Deviations row_deviations(const Real* values, Vector centre, Index count) {
    Deviations all = deviations(values, centre, count / width, width, width);
    if (const Index rest = count % width; rest > 0) {
        all.add(hn::IfThenElseZero(hn::FirstN(Tag(), rest), hn::Sub(load(values + count - rest, rest), centre)));
    }
    return {hn::SumOfLanes(Tag(), all.sum), hn::SumOfLanes(Tag(), all.squares)};
}

}  // namespace

void fold(const Fold& fold, Formula::ReductionKind reduction_kind, Real* to) {
    switch (reduction_kind) {
        case Formula::ReductionKind::sum: return fold_by<BinaryOp::add>(fold, to);
        case Formula::ReductionKind::max: return fold_by<BinaryOp::maximum>(fold, to);
        default: return fold_by<BinaryOp::minimum>(fold, to);
    }
}

void fold_moments(const Fold& fold, Real* centres, Index step) {
    if (!fold.adds) {
        fold_by<BinaryOp::add>(fold, centres);
    }
    const Real* values = fold.values;
    for (Index slab = 0; slab < fold.slabs; ++slab, values += fold.rows * fold.width, centres += fold.width) {
        for (Index column = 0; column < fold.width; column += width) {
            const Index lanes = fold.width - column;
            Real* to = centres + column;
            Vector centre = fold.width == 1 ? splat(*to) : load(to, lanes);
            if (!fold.adds) {
                // A mean that only rounding parts from the first value is that value, so equal ones deviate by 0.
                const Vector first = fold.width == 1 ? splat(*values) : load(values + column, lanes);
                centre = divide(centre, splat(static_cast<Real>(fold.rows)));
                const Vector rounding = hn::Mul(hn::Abs(first), splat(64 * std::numeric_limits<Real>::epsilon()));
                const auto overflowed = hn::Gt(hn::Abs(centre), splat(std::numeric_limits<Real>::max()));
                centre = hn::IfThenElse(hn::Or(hn::Le(hn::Abs(hn::Sub(centre, first)), rounding), overflowed), first,
                                        centre);
                store(centre, to, lanes);
            }
            const Deviations found = fold.width == 1 ? row_deviations(values, centre, fold.rows)
                                     : lanes >= width
                                         ? deviations(values + column, centre, fold.rows, fold.width, width)
                                         : deviations(values + column, centre, fold.rows, fold.width, lanes);
            store(fold.adds ? hn::Add(load(to + step, lanes), found.sum) : found.sum, to + step, lanes);
            store(fold.adds ? hn::Add(load(to + 2 * step, lanes), found.squares) : found.squares, to + 2 * step, lanes);
        }
    }
}

bool all_within(const Real* values, Index count, Real limit) {
    auto within = hn::Eq(splat(0), splat(0));
    for (Index i = 0; i < count; i += width) {
        within = hn::And(within, hn::Le(hn::Abs(load(values + i, count - i)), splat(limit)));
    }
    return hn::AllTrue(Tag(), within);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(fold)
FLUXNN_DISPATCH(fold_moments)
FLUXNN_DISPATCH(all_within)
