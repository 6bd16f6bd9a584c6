#pragma once

#include <fluxnn/dense.hpp>

namespace fluxnn {

struct EmbeddingOptions {
    Init init = randn32;
    std::optional<std::int64_t> padding_idx{};  ///< a row that starts as zeros and gets no gradient
};

/// Looks up a row of `weight` (vocabulary, features) for each int64 index, which adds a last axis.
struct Embedding {
    explicit Embedding(InOut size, const EmbeddingOptions& options = {});
    /// From a given table.
    explicit Embedding(Tensor weight);

    Tensor operator()(const Tensor& indices) const;
    std::string describe() const;
    FLUXNN_LAYER(Embedding, weight)

    Tensor weight;
    std::optional<std::int64_t> padding_idx;
};

enum class BagReduction : std::uint8_t { mean, sum, max };

struct EmbeddingBagOptions {
    BagReduction reduction = BagReduction::mean;
    Init init = randn32;
    std::optional<std::int64_t> padding_idx{};  ///< an index that counts for nothing; its row starts as zeros
};

/// Reduces the rows of `weight` (vocabulary, features) that a bag of int64 indices picks. An empty bag gives zeros.
///
///     const EmbeddingBag words({1000, 16});
///     words(randint(0, 1000, {8, 5}));                                     // 8 bags of 5: (8, 16)
///     words(randint(0, 1000, {7}), tensor<std::int64_t>({3}, {0, 2, 6}));  // bags of 2, 4 and 1: (3, 16)
struct EmbeddingBag {
    explicit EmbeddingBag(InOut size, const EmbeddingBagOptions& options = {});
    /// From a given table.
    explicit EmbeddingBag(Tensor weight, BagReduction reduction = BagReduction::mean);

    /// The bags lie along the last axis. With `offsets`, the indices are one list, and each offset is where a bag
    /// begins. For a sum, `weights` may give each index a factor.
    Tensor operator()(const Tensor& indices, const Tensor& offsets = {}, const Tensor& weights = {}) const;
    std::string describe() const;
    FLUXNN_LAYER(EmbeddingBag, weight)

    Tensor weight;
    BagReduction reduction;
    std::optional<std::int64_t> padding_idx;
};

}  // namespace fluxnn
