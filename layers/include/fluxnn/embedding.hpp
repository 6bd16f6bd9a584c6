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

}  // namespace fluxnn
