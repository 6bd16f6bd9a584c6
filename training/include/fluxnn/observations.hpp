/// \file
/// The kinds of data that DataLoader takes, and splitting them.
#pragma once

#include <fluxnn/array_expression.hpp>
#include <fluxnn/batchseq.hpp>
#include <fluxnn/datasets.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

namespace detail {

template <class T>
concept IndexedDataset = requires(const T& data, std::int64_t index) { data[index]; };

template <class T>
concept RandomDataset = requires(const T& data, std::int64_t index, const Rng& rng) { data.get(index, rng); };

}  // namespace detail

/// A tensor, an xtensor array, a tuple of those, or LabelledImages. The observations lie along axis 0.
template <class T>
concept InMemoryData = std::convertible_to<T, Tensor> || detail::ArrayExpression<T> || detail::TupleLike<T> ||
                       std::same_as<T, LabelledImages>;

/// A type with `size()` and `operator[](index)`, which gives one observation: a tensor, or a tuple of tensors, numbers,
/// xtensor arrays and Padded sequences. One that augments at random has `get(index, rng)` in place of `operator[]`, and
/// draws from that generator.
template <class T>
concept Dataset = !InMemoryData<T> && requires(const T& data) { data.size(); } &&
                  (detail::IndexedDataset<T> || detail::RandomDataset<T>);

namespace detail {

template <class T>
Tensor as_part(const T& value) {
    if constexpr (Number<T>) {
        return full({}, value, {.dtype = std::is_floating_point_v<T> ? DType::float32 : dtype_of<ElementFor<T>>});
    } else if constexpr (ArrayExpression<T>) {
        return evaluated(value);
    } else if constexpr (std::convertible_to<const T&, Tensor>) {
        return value;
    } else {
        static_assert(std::convertible_to<const T&, Tensor>,
                      "data is made of tensors, xtensor arrays and numbers: for sequences of different lengths, list "
                      "the observations, as in std::vector<std::tuple<Padded, int>>");
        return {};
    }
}

/// References to the parts of data or of an observation.
template <class T>
auto as_tuple(const T& value) {
    if constexpr (TupleLike<T>) {
        return std::apply([](const auto&... parts) { return std::tie(parts...); }, value);
    } else if constexpr (std::same_as<T, LabelledImages>) {
        return std::tie(value.images, value.labels);
    } else {
        return std::tie(value);
    }
}

template <class T>
using TupleOf = decltype(as_tuple(std::declval<T>()));

template <class T>
std::vector<Tensor> to_parts(const T& value) {
    return std::apply([](const auto&... parts) { return std::vector<Tensor>{as_part(parts)...}; }, as_tuple(value));
}

template <class Tuple>
inline constexpr std::size_t tensors_in_batch = 0;
template <class... Parts>
inline constexpr std::size_t tensors_in_batch<std::tuple<const Parts&...>> =
    (0 + ... + (std::same_as<Parts, Padded> ? 2 : 1));

/// The tensors of a batch of `Like`: one alone, or a tuple.
template <class Like>
auto as_batch(const std::vector<Tensor>& parts) {
    constexpr std::size_t count = tensors_in_batch<TupleOf<Like>>;
    if constexpr (TupleLike<Like> || count > 1) {
        return [&]<std::size_t... I>(std::index_sequence<I...>) {
            return std::tuple{parts[I]...};
        }(std::make_index_sequence<count>());
    } else {
        return parts[0];
    }
}

/// The inverse of `to_parts`, but with a tensor for each xtensor array.
template <class Like>
auto from_parts(const std::vector<Tensor>& parts) {
    if constexpr (std::same_as<Like, LabelledImages>) {
        return LabelledImages{parts[0], parts[1]};
    } else {
        return as_batch<Like>(parts);
    }
}

template <Dataset Data>
auto observe(const Data& data, std::int64_t index, const Rng& rng) {
    if constexpr (RandomDataset<Data>) {
        return data.get(index, rng);
    } else {
        return data[index];
    }
}

template <Dataset Data>
using ObservationOf = decltype(observe(std::declval<Data>(), 0, Rng()));

/// The length that the parts share on axis 0.
std::int64_t observation_count(std::string_view caller, const std::vector<Tensor>& parts);

/// A copy of these rows of each part, on its device and in its layout.
std::vector<Tensor> take_parts(const std::vector<Tensor>& parts, std::span<const std::int64_t> rows);

/// `indices[index]`, or an ArgumentError.
std::int64_t subset_index(const std::vector<std::int64_t>& indices, std::int64_t index);

}  // namespace detail

/// Some of a dataset's observations, as `splitobs`, `kfolds` and `oversample` give them.
template <Dataset Data>
struct Subset {
    std::shared_ptr<const Data> data;   ///< the whole dataset, which its subsets share
    std::vector<std::int64_t> indices;  ///< the position in `data` of each of the subset's observations

    /// The number of observations in the subset.
    std::int64_t size() const { return static_cast<std::int64_t>(indices.size()); }
    /// The dataset's observation at `indices[index]`. An index out of range is an ArgumentError.
    auto operator[](std::int64_t index) const
        requires detail::IndexedDataset<Data>
    {
        return (*data)[detail::subset_index(indices, index)];
    }
    /// The observation at `indices[index]` of a dataset that augments at random, with draws from `rng`.
    auto get(std::int64_t index, const Rng& rng) const
        requires detail::RandomDataset<Data>
    {
        return data->get(detail::subset_index(indices, index), rng);
    }
};

/// Where `splitobs` cuts, and which observations go into each part.
struct SplitOptions {
    double at = 0.7;                      ///< the fraction that goes into the first part
    bool shuffle = false;                 ///< puts the observations in a random order before the cut
    std::optional<std::uint64_t> seed{};  ///< of the random order; drawn from the default generator if absent
    /// A class for each observation. Every part then has the classes in the proportions of the whole.
    Tensor stratify{};
};

namespace detail {

std::array<std::vector<std::int64_t>, 2> split_indices(std::int64_t count, const SplitOptions& options);
std::array<std::vector<Tensor>, 2> split_parts(const std::vector<Tensor>& parts, const SplitOptions& options);

}  // namespace detail

/// Splits the observations into a pair, such as training and validation data. The parts are views unless shuffled
/// or stratified.
template <InMemoryData Data>
auto splitobs(const Data& data, const SplitOptions& options = {}) {
    const auto [first, second] = detail::split_parts(detail::to_parts(data), options);
    return std::pair{detail::from_parts<Data>(first), detail::from_parts<Data>(second)};
}

/// Splits a dataset into a pair of subsets, which share it.
template <Dataset Data>
std::pair<Subset<Data>, Subset<Data>> splitobs(Data data, const SplitOptions& options = {}) {
    auto [first, second] = detail::split_indices(static_cast<std::int64_t>(data.size()), options);
    const auto shared = std::make_shared<const Data>(std::move(data));
    return {{shared, std::move(first)}, {shared, std::move(second)}};
}

}  // namespace fluxnn
