/// \file
/// Choosing among observations: shuffles, folds for cross-validation, balanced classes, and windows of a series.
#pragma once

#include <fluxnn/observations.hpp>

namespace fluxnn {

/// What decides the order that `shuffleobs` gives.
struct ShuffleOptions {
    std::optional<std::uint64_t> seed{};  ///< of the random order; drawn from the default generator if absent
};

/// How far apart the windows of `slidingwindow` lie.
struct SlidingWindowOptions {
    std::int64_t stride = 1;  ///< the rows between the starts of two windows
};

/// Which observations `kfolds` puts into each fold.
struct FoldOptions {
    bool shuffle = false;                 ///< shuffles the observations once, before the folds are cut
    std::optional<std::uint64_t> seed{};  ///< of the random order; drawn from the default generator if absent
    /// A class for each observation. Every fold then has the classes in the proportions of the whole.
    Tensor stratify{};
};

/// How far `oversample` balances the classes, and in what order it gives them.
struct OversampleOptions {
    double fraction = 1;                  ///< each class gets at least this fraction of the count of the largest
    bool shuffle = true;                  ///< without a shuffle, the repeats follow the original observations
    std::optional<std::uint64_t> seed{};  ///< of the random choices; drawn from the default generator if absent
};

namespace detail {

using Indices = std::vector<std::int64_t>;

Indices shuffled_indices(std::int64_t count, const ShuffleOptions& options);
Indices fold_order(std::int64_t count, std::int64_t folds, const FoldOptions& options);
/// The observations outside a fold, and those in it.
std::array<Indices, 2> fold_indices(const Indices& order, std::int64_t folds, std::int64_t fold);
Indices oversampled_indices(std::int64_t count, const Tensor& classes, const OversampleOptions& options);

/// Data from which to take some observations: a copy of them if it is in memory, and else a Subset.
template <class Data>
class Supply {
    static_assert(InMemoryData<Data>, "expected a tensor, a tuple of tensors, or a type with size() and operator[]");

public:
    Supply(std::string_view caller, Data&& data) : parts_(to_parts(data)), size_(observation_count(caller, parts_)) {}

    std::int64_t size() const { return size_; }
    auto take(const Indices& rows) const { return from_parts<Data>(take_parts(parts_, rows)); }

private:
    std::vector<Tensor> parts_;
    std::int64_t size_;
};

template <Dataset Data>
class Supply<Data> {
public:
    Supply(std::string_view /*caller*/, Data&& data) : data_(std::make_shared<const Data>(std::move(data))) {}

    std::int64_t size() const { return static_cast<std::int64_t>(data_->size()); }
    Subset<Data> take(Indices rows) const { return {data_, std::move(rows)}; }

private:
    std::shared_ptr<const Data> data_;
};

/// All of SlidingWindows that does not depend on the type of the data.
class Series {
public:
    Series(std::vector<Tensor> parts, std::int64_t length, const SlidingWindowOptions& options);

    /// The number of windows.
    std::int64_t size() const { return count_; }

protected:
    std::vector<Tensor> window(std::int64_t index) const;

private:
    std::vector<Tensor> parts_;
    std::int64_t length_;
    std::int64_t stride_;
    std::int64_t count_ = 0;
};

}  // namespace detail

/// The observations of tensors or a Dataset in one random order. For a new order in each epoch, use a DataLoader's
/// `.shuffle`.
template <class Data>
auto shuffleobs(Data data, const ShuffleOptions& options = {}) {
    const detail::Supply<Data> supply("shuffleobs", std::move(data));
    return supply.take(detail::shuffled_indices(supply.size(), options));
}

/// The Dataset that `slidingwindow` gives.
template <InMemoryData Data>
struct SlidingWindows : private detail::Series {
    using Series::Series;

    /// The number of windows.
    std::int64_t size() const { return Series::size(); }
    /// The window that starts at row `index * stride`: a view, or a tuple with one of each tensor.
    auto operator[](std::int64_t index) const { return detail::as_batch<Data>(window(index)); }
};

/// A Dataset of the runs of `size` consecutive rows of tensors in memory, as views. Rows after the last whole run are
/// left out.
///
///     const DataLoader batches(slidingwindow(series, 24), {.batchsize = 32});  // (T, features) to (32, 24, features)
template <InMemoryData Data>
SlidingWindows<Data> slidingwindow(const Data& data, Integer size, const SlidingWindowOptions& options = {}) {
    return {detail::to_parts(data), size.value, options};
}

/// The range that `kfolds` gives. Each pair of training and validation data is made when it is asked for.
template <class Data>
class Folds {
public:
    /// Goes through the folds in order, as a range-based `for` does.
    struct Iterator {
        const Folds* folds;  ///< the range that it goes through
        std::int64_t fold;   ///< the one that is held out now, counted from 0

        /// Makes the pair of training and validation data for the current fold.
        auto operator*() const { return (*folds)[fold]; }
        /// Moves on to the next fold.
        Iterator& operator++() {
            ++fold;
            return *this;
        }
        /// Whether both are at the same fold of the same range.
        bool operator==(const Iterator&) const = default;
    };

    /// Assigns the observations to `count` folds: at least 2, and at most one for each. `kfolds` calls it for you.
    Folds(Data data, std::int64_t count, const FoldOptions& options)
        : supply_("kfolds", std::move(data)),
          order_(detail::fold_order(supply_.size(), count, options)),
          count_(count) {}

    /// The number of folds.
    std::int64_t size() const { return count_; }
    /// The pair of the observations outside this fold, for training, and those in it, for validation.
    auto operator[](std::int64_t fold) const {
        auto [outside, inside] = detail::fold_indices(order_, count_, fold);
        return std::pair{supply_.take(std::move(outside)), supply_.take(std::move(inside))};
    }
    /// An iterator at the first fold.
    Iterator begin() const { return {this, 0}; }
    /// An iterator past the last fold.
    Iterator end() const { return {this, count_}; }

private:
    detail::Supply<Data> supply_;
    detail::Indices order_;
    std::int64_t count_;
};

/// Cuts tensors or a Dataset into `k` folds, whose sizes differ by at most 1, and holds out each in turn.
///
///     for (const auto& [training, validation] : kfolds(std::tuple{x, y}, 5, {.shuffle = true})) { ... }
template <class Data>
Folds<Data> kfolds(Data data, Integer k = 5, const FoldOptions& options = {}) {
    return {std::move(data), k.value, options};
}

/// Repeats the observations of the rarer classes, each about equally often, until the classes are balanced. `classes`
/// has one value for each observation. Returns the new data and its classes.
///
///     const auto [more_x, more_y] = oversample(x, y);
template <class Data, class Classes>
    requires std::derived_from<Classes, Tensor> || detail::ArrayExpression<Classes>
auto oversample(Data data, const Classes& classes, const OversampleOptions& options = {}) {
    const detail::Supply<Data> supply("oversample", std::move(data));
    const Tensor labels = detail::as_part(classes);
    const detail::Indices rows = detail::oversampled_indices(supply.size(), labels, options);
    return std::pair{supply.take(rows), detail::take_parts({labels}, rows).front()};
}

/// Balances data in memory whose last part holds the classes, and returns it in the same form.
template <InMemoryData Data>
auto oversample(const Data& data, const OversampleOptions& options = {}) {
    const std::vector<Tensor> parts = detail::to_parts(data);
    const std::int64_t count = detail::observation_count("oversample", parts);
    return detail::from_parts<Data>(
        detail::take_parts(parts, detail::oversampled_indices(count, parts.back(), options)));
}

}  // namespace fluxnn
