#include <fluxnn/internal/length.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace fluxnn::detail {
namespace {

/// A batch of volumes has this many dynamic axes.
constexpr std::size_t most_factors = 4;

/// The line through the first two different products, if all the others lie on it.
std::optional<LengthFormula> line_through(const Length& wanted, const Lengths& known,
                                          const std::vector<std::size_t>& factors) {
    // Doubles cannot overflow, and are exact for as long as a tensor could have that many elements.
    const auto product = [&](std::size_t sample) {
        double all = 1;
        for (const std::size_t factor : factors) {
            all *= static_cast<double>(known[factor].at(sample));
        }
        return all;
    };
    const auto is_exact = [](double x) { return std::abs(x) < 0x1p53; };
    const std::size_t count = std::max(known[factors[0]].samples().size(), wanted.samples().size());
    std::size_t other = 1;
    while (other < count && product(other) == product(0)) {
        ++other;
    }
    if (other == count || !is_exact(product(0)) || !is_exact(product(other))) {
        return {};
    }
    const auto run = static_cast<Index>(product(other) - product(0));
    const Index rise = wanted.at(other) - wanted.at(0);
    const Index common = std::gcd(rise, run) * (run < 0 ? -1 : 1);
    LengthFormula line{.factors = factors, .scale = rise / common, .divisor = run / common};
    const auto offset_in = [&](std::size_t sample) {
        const double scaled = static_cast<double>(line.scale) * product(sample);
        const double whole = static_cast<double>(line.divisor) * static_cast<double>(wanted.at(sample));
        return is_exact(scaled) && is_exact(whole) ? whole - scaled : std::nan("");
    };
    for (std::size_t sample = 0; sample < count; ++sample) {
        if (offset_in(sample) != offset_in(0)) {
            return {};
        }
    }
    line.offset = static_cast<Index>(offset_in(0));
    return line;
}

/// Tries each way to add factors to these, in rising order, until there are `count`.
std::optional<LengthFormula> with_factors(const Length& wanted, const Lengths& known, std::size_t count,
                                          std::vector<std::size_t> factors = {}) {
    if (factors.size() == count) {
        return line_through(wanted, known, factors);
    }
    for (factors.push_back(factors.empty() ? 0 : factors.back()); factors.back() < known.size(); ++factors.back()) {
        if (auto found = with_factors(wanted, known, count, factors)) {
            return found;
        }
    }
    return {};
}

std::uint64_t wrapping(Index x) { return static_cast<std::uint64_t>(x); }

/// What a number is at each value of another one, of which it is a function.
using Curve = std::map<Index, Index>;

/// Whether every remainder that can occur has been seen far from the short lengths, and then confirmed.
bool shows_period(const Curve& curve, Index period) {
    const Index lowest = curve.begin()->first;
    const Index highest = curve.rbegin()->first;
    Index step = 0;
    std::set<Index> remainders;
    for (const auto& [x, y] : curve) {
        step = std::gcd(step, x - lowest);
        if (x - lowest >= highest - x) {
            remainders.insert(floor_mod(x, period));
        }
    }
    constexpr Index confirmations = 8;
    const Index possible = period / std::gcd(period, step);
    return std::ssize(curve) == (highest - lowest) / step + 1 ||
           (std::ssize(remainders) == possible && std::ssize(curve) >= possible + confirmations);
}

std::optional<LengthFormula> periodic_through(const Curve& curve, std::size_t factor, Index period) {
    LengthFormula formula{.factors = {factor}, .scale = 0, .table = Integers(period)};
    std::vector<const Curve::value_type*> first_seen(period);
    bool has_scale = false;
    for (const auto& point : curve) {
        const auto*& first = first_seen[floor_mod(point.first, period)];
        if (first == nullptr) {
            first = &point;
            continue;
        }
        const Index periods = (point.first - first->first) / period;
        const auto rise = static_cast<Index>(wrapping(point.second) - wrapping(first->second));
        formula.scale = std::exchange(has_scale, true) ? formula.scale : rise / periods;
        if (wrapping(formula.scale) * periods != wrapping(rise)) {
            return {};
        }
    }
    for (Index i = 0; i < period; ++i) {
        if (const auto* first = first_seen[i]) {
            const Index periods = (first->first - i) / period;
            formula.table[i] = static_cast<Index>(wrapping(first->second) - wrapping(formula.scale) * periods);
        }
    }
    return shows_period(curve, period) ? std::optional(std::move(formula)) : std::nullopt;
}

}  // namespace

Index LengthFormula::at(const Integers& known) const {
    std::uint64_t product = 1;
    for (const std::size_t factor : factors) {
        product *= wrapping(known[factor]);
    }
    if (!table.empty()) {
        return static_cast<Index>(wrapping(scale) * (product / table.size()) + wrapping(table[product % table.size()]));
    }
    const Index line = static_cast<Index>(wrapping(scale) * product + wrapping(offset)) / divisor;
    return static_cast<Index>(wrapping(line) + wrapping(sign) * wrapping(known[term]));
}

std::optional<LengthFormula> periodic_formula_for(const Length& wanted, const Lengths& known, Index least_period,
                                                  Index most_period) {
    std::optional<LengthFormula> best;
    for (std::size_t factor = 0; factor < known.size(); ++factor) {
        const Integers& xs = known[factor].samples();
        Curve curve;
        bool is_function = xs.size() > 1;
        for (std::size_t i = 0; is_function && i < xs.size(); ++i) {
            is_function = xs[i] >= 0 && curve.try_emplace(xs[i], wanted.at(i)).first->second == wanted.at(i);
        }
        for (Index period = least_period; is_function && period <= most_period; ++period) {
            if (auto found = periodic_through(curve, factor, period)) {
                best = std::move(found);
                most_period = period - 1;
            }
        }
    }
    return best;
}

Length Length::sampled(Integers samples) {
    Length length(samples.front());
    if (std::ranges::count(samples, samples.front()) < std::ssize(samples)) {
        length.samples_ = std::move(samples);
    }
    return length;
}

Length Length::plus(const Length& other, Index times) const {
    Integers sums(std::max(samples_.size(), other.samples_.size()));
    for (std::size_t i = 0; i < sums.size(); ++i) {
        sums[i] = at(i) + times * other.at(i);
    }
    return sampled(std::move(sums));
}

bool LengthFormula::gives(Index wanted, const Integers& known) const {
    auto scaled = static_cast<double>(scale);
    for (const std::size_t factor : factors) {
        scaled *= static_cast<double>(known[factor]);
    }
    return scaled + static_cast<double>(offset) ==
           static_cast<double>(divisor) * static_cast<double>(wanted - sign * known[term]);
}

std::optional<LengthFormula> formula_for(const Length& wanted, const Lengths& known) {
    if (const auto same = std::ranges::find(known, wanted); same != known.end()) {
        return LengthFormula{{static_cast<std::size_t>(same - known.begin())}};
    }
    for (std::size_t count = 1; count <= most_factors; ++count) {
        if (auto found = with_factors(wanted, known, count)) {
            return found;
        }
    }
    for (std::size_t term = 0; term < known.size(); ++term) {
        for (const Index sign : {1, -1}) {
            if (auto found = with_factors(wanted.plus(known[term], -sign), known, 1)) {
                found->sign = sign;
                found->term = term;
                return found;
            }
        }
    }
    return {};
}

}  // namespace fluxnn::detail
