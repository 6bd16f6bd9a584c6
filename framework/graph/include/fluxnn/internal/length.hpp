// Numbers that depend on the lengths of a model's dynamic axes, and formulas for them.
#pragma once

#include <fluxnn/internal/shared_code.hpp>

#include <optional>
#include <vector>

namespace fluxnn::detail {

using Integers = std::vector<Index>;

/// What a number was in each sample.
class Length {
public:
    Length(Index fixed = 0) : samples_{fixed} {}
    static Length sampled(Integers samples);

    bool varies() const { return samples_.size() > 1; }
    /// One alone, if it does not vary.
    const Integers& samples() const { return samples_; }
    Index at(std::size_t sample) const { return samples_[varies() ? sample : 0]; }
    /// This plus `times` the other.
    Length plus(const Length& other, Index times = 1) const;

    friend bool operator==(const Length&, const Length&) = default;

private:
    Integers samples_;
};

using Lengths = std::vector<Length>;

/// (scale * the product of the factors + offset) / divisor + sign * the term. The factors and the term are places in
/// a list of known lengths. With a table it is scale * (the product / period) + table[the product % period], where the
/// period is the table's size. That gives what a stride rounds down, and the padding that makes up for it.
struct LengthFormula {
    std::vector<std::size_t> factors;
    Index scale = 1;
    Index offset = 0;
    Index divisor = 1;
    Index sign = 0;
    std::size_t term = 0;
    Integers table{};

    /// It wraps around where it would overflow.
    Index at(const Integers& known) const;
    bool gives(Index wanted, const Integers& known) const;
};

/// The simplest one that gives `wanted` in every sample.
std::optional<LengthFormula> formula_for(const Length& wanted, const Lengths& known);
/// One with a table, whose period is in this range, if the samples leave no doubt of it.
std::optional<LengthFormula> periodic_formula_for(const Length& wanted, const Lengths& known, Index least_period,
                                                  Index most_period);

}  // namespace fluxnn::detail
