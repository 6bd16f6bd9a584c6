#include <fluxnn/subsets.hpp>

#include <cmath>
#include <map>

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
    return observation_order(count, RandomUse::split, seed_if(options.shuffle, options.seed), 0);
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
    if (classes.rank() == 0 || classes.shape()[0] != count || classes.size() != count) {
        throw ShapeError("oversample", text("expected one class for each of the ", count, " observations, got shape ",
                                            classes.shape(), ". For one-hot classes, pass onecold(classes)."));
    }
    check_readable("oversample", classes);
    const std::vector<double> labels = classes.to_vector<double>();
    const auto is_no_class = [](double label) { return !std::isfinite(label) || label != std::round(label); };
    if (const auto found = std::ranges::find_if(labels, is_no_class); found != labels.end()) {
        throw ArgumentError(
            "oversample", text("classes are whole numbers, but observation ", found - labels.begin(), " has ", *found));
    }
    // Members are listed in a random order, so that chance decides which of them come once more than the rest.
    const std::optional<std::uint64_t> seed = seed_if(true, options.seed);
    const Indices exact_labels = classes.to_vector<Index>();  // a double would merge large ones, such as hashes
    std::map<Index, Indices> members;
    std::size_t largest = 0;
    for (const Index row : observation_order(count, RandomUse::split, seed, 1)) {
        Indices& group = members[exact_labels[row]];
        group.push_back(row);
        largest = std::max(largest, group.size());
    }
    const auto wanted = static_cast<std::size_t>(std::llround(options.fraction * static_cast<double>(largest)));
    return allocating("oversample", [&] {
        Indices rows = observation_order(count, RandomUse::split, std::nullopt, 0);
        rows.reserve(wanted * members.size());
        for (const auto& [label, group] : members) {
            for (std::size_t i = group.size(); i < wanted; ++i) {
                rows.push_back(group[i % group.size()]);
            }
        }
        Indices order = observation_order(std::ssize(rows), RandomUse::split, options.shuffle ? seed : std::nullopt, 2);
        std::ranges::transform(order, order.begin(), [&](Index place) { return rows[place]; });
        return order;
    });
}

}  // namespace fluxnn::detail
