#pragma once

#include <fluxnn/internal/kernel.hpp>

#include <algorithm>
#include <functional>

#include "cpu/tuned/real.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// The sums of a filter's gradient, which each part of a batch adds to many times. Where that is so many that they
/// would lose digits, they move now and then into float64.
class LongSums {
public:
    LongSums(Kernel& kernel, Index size, int parts, Index most_additions)
        : size_(size),
          parts_(parts),
          spills_(most_additions > additions_in_a_run),
          sums_(kernel, size, parts),
          totals_(kernel, spills_ ? size : 0, parts),
          additions_(kernel, 1, parts) {}

    void begin() const {
        for (int part = 0; part < parts_; ++part) {
            *additions_.part(part) = 0;
        }
    }

    struct Target {
        Real* sums;
        bool accumulates;  ///< otherwise they are to be overwritten
    };

    /// Where a part's next addition goes.
    Target next(int part) const {
        const Index made = (*additions_.part(part))++;
        const Real* sums = sums_.part(part);
        double* totals = totals_.part(part);
        if (spills_ && made == 0) {
            std::fill_n(totals, size_, 0);
        } else if (spills_ && made % additions_in_a_run == 0) {
            std::transform(totals, totals + size_, sums, totals, std::plus<>());
        }
        return {sums_.part(part), spills_ ? made % additions_in_a_run > 0 : made > 0};
    }

    /// Joins some of all parts' sums, and returns the array that has them.
    const Real* total(Index first, Index count) const {
        Real* all = sums_.part(0) + first;
        for (int part = 0; part < parts_; ++part) {
            if (part > 0 && *additions_.part(part) > 0) {
                std::transform(all, all + count, sums_.part(part) + first, all, std::plus<>());
            } else if (*additions_.part(part) == 0 && part == 0) {
                std::fill_n(all, count, Real{0});
            }
            if (spills_ && *additions_.part(part) > 0) {
                std::transform(all, all + count, totals_.part(part) + first, all, std::plus<>());
            }
        }
        return sums_.part(0);
    }

private:
    static constexpr Index additions_in_a_run = 64;

    Index size_;
    int parts_;
    bool spills_;
    Scratch<Real> sums_;
    Scratch<double> totals_;
    Scratch<Index> additions_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
