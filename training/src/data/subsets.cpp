#include <fluxnn/subsets.hpp>

#include <cmath>

#include "data/rows.hpp"

namespace fluxnn::detail {

Series::Series(std::vector<Tensor> parts, Index length, const SlidingWindowOptions& options)
    : parts_(std::move(parts)), length_(length), stride_(options.stride) {
    check_at_least("slidingwindow", "the size", length_, 1);
    check_at_least("slidingwindow", "stride", stride_, 1);
    const Index rows = observation_count("slidingwindow", parts_);
    if (length_ > rows) {
        throw ShapeError("slidingwindow", text("a window of ", length_, " does not fit in ", rows, " rows"));
    }
    count_ = (rows - length_) / stride_ + 1;
}

std::vector<Tensor> Series::window(Index index) const {
    check_observation("slidingwindow", count_, index);
    return transformed(parts_, [&](const Tensor& part) { return sliced_view(part, 0, index * stride_, length_); });
}

Indices shuffled_indices(Index count, const ShuffleOptions& options) {
    return observation_order(count, RandomUse::split, seed_if(true, options.seed), 3);
}

Indices fold_order(Index count, Index folds, const FoldOptions& options) {
    if (folds < 2 || folds > count) {
        throw ArgumentError("kfolds", text("k must be from 2 to the number of observations, ", count, ", got ", folds));
    }
    Indices order = observation_order(count, RandomUse::split, seed_if(options.shuffle, options.seed), 0);
    if (options.stratify.is_none()) {
        return order;
    }
    // Dealt round like cards, class after class.
    Indices fold_at(count);
    Index dealt = 0;
    for (const Indices& places : places_by_class("kfolds", options.stratify, order)) {
        std::ranges::for_each(places, [&](Index place) { fold_at[place] = dealt++ % folds; });
    }
    return by_parts(order, fold_at);
}

std::array<Indices, 2> fold_indices(const Indices& order, Index folds, Index fold) {
    if (fold < 0 || fold >= folds) {
        throw ArgumentError("kfolds", text("there are ", folds, " folds, so none at index ", fold));
    }
    const Index count = std::ssize(order);
    const auto start = [&](Index i) { return order.begin() + i * (count / folds) + std::min(i, count % folds); };
    Indices outside(order.begin(), start(fold));
    outside.insert(outside.end(), start(fold + 1), order.end());
    return {std::move(outside), Indices(start(fold), start(fold + 1))};
}

Indices oversampled_indices(Index count, const Tensor& classes, const OversampleOptions& options) {
    check_fraction("oversample", "fraction", options.fraction);
    // Members are listed in a random order, so that chance decides which of them come once more than the rest.
    const std::optional<std::uint64_t> seed = seed_if(true, options.seed);
    const Indices shuffled = observation_order(count, RandomUse::split, seed, 1);
    const std::vector<Indices> members = places_by_class("oversample", classes, shuffled);
    std::size_t largest = 0;
    for (const Indices& group : members) {
        largest = std::max(largest, group.size());
    }
    const auto wanted = static_cast<std::size_t>(std::llround(options.fraction * static_cast<double>(largest)));
    return allocating("oversample", [&] {
        Indices rows = observation_order(count, RandomUse::split, std::nullopt, 0);
        rows.reserve(wanted * members.size());
        for (const Indices& group : members) {
            for (std::size_t i = group.size(); i < wanted; ++i) {
                rows.push_back(shuffled[group[i % group.size()]]);
            }
        }
        Indices order = observation_order(std::ssize(rows), RandomUse::split, options.shuffle ? seed : std::nullopt, 2);
        std::ranges::transform(order, order.begin(), [&](Index place) { return rows[place]; });
        return order;
    });
}

}  // namespace fluxnn::detail
