// What a thread block's groups find out about a row each.
#pragma once

#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {

/// Two phases, which leave each group's Normaliser where all can see it. `logits(thread, visit)` calls `visit(logit)`
/// on the thread's share of its group's row.
template <class T, class Logits>
FLUXNN_KERNEL const Normaliser<T>* find_normalisers(const ThreadBlock& block, Lanes lanes, const Logits& logits) {
    struct Powers {
        double ones;  ///< how many logits are the largest
        double others;
    };
    auto* norms = block.shared<Normaliser<T>>();
    const auto larger = [](T a, T b) { return apply<BinaryOp::maximum>(a, b); };
    const auto largest_of = [&](int thread) {
        T largest = -std::numeric_limits<T>::infinity();
        logits(thread, [&](T logit) { largest = larger(largest, logit); });
        return largest;
    };
    block.fold(lanes, largest_of, larger, [&](int group, T largest) { norms[group].largest = largest; });
    const auto powers_of = [&](int thread) {
        Powers powers{0, 0};
        logits(thread, [&](T logit) {
            const T shifted = norms[lanes.group_of(thread)].shifted(logit);
            if (shifted == 0) {
                powers.ones += 1;
            } else {
                powers.others += std::exp(shifted);
            }
        });
        return powers;
    };
    const auto add = [](const Powers& a, const Powers& b) { return Powers{a.ones + b.ones, a.others + b.others}; };
    block.fold(lanes, powers_of, add, [&](int group, const Powers& all) {
        norms[group].excess = static_cast<T>(all.others + (all.ones > 0 ? all.ones - 1 : 0));
    });
    return norms;
}

template <class T>
FLUXNN_SHARED T probability(const Normaliser<T>& norm, T logit) {
    return std::exp(norm.shifted(logit)) / (1 + norm.excess);
}

/// A phase, which calls `finish(group, total)` with the sum of each group's `share(thread)`.
template <class Share, class Finish>
FLUXNN_KERNEL void add_up(const ThreadBlock& block, Lanes lanes, const Share& share, const Finish& finish) {
    using T = decltype(share(0));
    block.fold(
        lanes, share, [](T a, T b) { return a + b; }, finish);
}

/// Lines along one axis of N operands, with a group of lanes for each.
template <std::size_t N>
struct Lines {
    /// The lanes suit the first operand, whose elements are `step` apart.
    Lines(const StridedLoop<N>& starts, Index line_length, Index step)
        : loop(starts),
          length(line_length),
          lanes(std::min<Index>(ceil_div(length, 4), step == 1 || starts.count < 8 ? threads_per_block : 32),
                step == 1) {}

    Index blocks() const { return ceil_div(loop.count(), lanes.groups()); }

    /// Calls `body(starts)` on a group's line, if it has one.
    template <class Body>
    FLUXNN_KERNEL void with_line(const ThreadBlock& block, int group, const Body& body) const {
        if (const Index line = block.number() * lanes.groups() + group; line < loop.count()) {
            body(loop.offsets(line));
        }
    }

    /// Calls `body(starts, i)` on a thread's share of its line.
    template <class Body>
    FLUXNN_KERNEL void for_each_element(const ThreadBlock& block, int thread, const Body& body) const {
        with_line(block, lanes.group_of(thread), [&](const Offsets<N>& at) {
            block.stride(lanes.lane_of(thread), length, lanes.count(), [&](Index i) { body(at, i); });
        });
    }

    GridLoop<N> loop;
    Index length;
    Lanes lanes;
};

}  // namespace fluxnn::detail::cuda
