#pragma once

#include <fluxnn/dense.hpp>

namespace fluxnn {

/// The options of Embedding's constructor.
struct EmbeddingOptions {
    Init init = randn32;                        ///< makes the first values of `weight`
    std::optional<std::int64_t> padding_idx{};  ///< a row that starts as zeros and gets no gradient
};

/// Looks up a row of `weight` (vocabulary, features) for each int64 index, which adds a last axis.
///
/// ```cpp
/// const Embedding words({1000, 16});
/// const Tensor y = words(randint(0, 1000, {2, 5}));  // {2, 5, 16}
/// ```
struct Embedding {
    /// Makes a table of the size `{vocabulary, features}`. A `padding_idx` outside it is an `ArgumentError`.
    explicit Embedding(InOut size, const EmbeddingOptions& options = {});
    /// Makes a layer from a given floating table (vocabulary, features).
    explicit Embedding(Tensor weight);

    /// Maps int64 indices (...) to their rows (..., features). One outside the vocabulary is an `ArgumentError`.
    Tensor operator()(const Tensor& indices) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(Embedding, weight)

    Tensor weight;                            ///< the table: (vocabulary, features)
    std::optional<std::int64_t> padding_idx;  ///< the row that gets no gradient, if there is one
};

/// How an EmbeddingBag combines the rows of a bag.
enum class BagReduction : std::uint8_t {
    mean,  ///< the mean of the rows, without those of `padding_idx`
    sum,   ///< the sum of the rows, each times its factor if the call gives `weights`
    max,   ///< each feature's largest value among the rows
};

/// The options of EmbeddingBag's constructor.
struct EmbeddingBagOptions {
    BagReduction reduction = BagReduction::mean;  ///< how the rows of a bag are combined
    Init init = randn32;                          ///< makes the first values of `weight`
    std::optional<std::int64_t> padding_idx{};    ///< an index that counts for nothing; its row starts as zeros
};

/// Reduces the rows of `weight` (vocabulary, features) that a bag of int64 indices picks. An empty bag gives zeros.
///
/// ```cpp
/// const EmbeddingBag words({1000, 16});
/// const Tensor even = words(randint(0, 1000, {8, 5}));  // {8, 16}, from 8 bags of 5
/// const Tensor offsets = tensor<std::int64_t>({3}, {0, 2, 6});
/// const Tensor ragged = words(randint(0, 1000, {7}), offsets);  // {3, 16}, from bags of 2, 4 and 1
/// ```
struct EmbeddingBag {
    /// Makes a table of the size `{vocabulary, features}`. A `padding_idx` outside it is an `ArgumentError`.
    explicit EmbeddingBag(InOut size, const EmbeddingBagOptions& options = {});
    /// Makes a layer from a given floating table (vocabulary, features).
    explicit EmbeddingBag(Tensor weight, BagReduction reduction = BagReduction::mean);

    /// Maps bags along the last axis of the int64 `indices` to (..., features). With `offsets`, the indices are one
    /// list, each offset is where a bag begins, and the result is (bags, features). For a sum, `weights` may give each
    /// index a factor.
    Tensor operator()(const Tensor& indices, const Tensor& offsets = {}, const Tensor& weights = {}) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(EmbeddingBag, weight)

    Tensor weight;                            ///< the table: (vocabulary, features)
    BagReduction reduction;                   ///< how the rows of a bag are combined
    std::optional<std::int64_t> padding_idx;  ///< the index that every bag leaves out, if there is one
};

}  // namespace fluxnn
