// Scaled dot-product attention on tensors that are already split into heads.
#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

struct Attention {
    Tensor queries;  ///< (N, heads, T, features)
    Tensor keys;     ///< (N, key heads, S, features). Consecutive heads of queries share one
    Tensor values;   ///< (N, key heads, S, other features)
    Tensor bias;     ///< this and the mask are none, or broadcast to (N, heads, T, S)
    Tensor mask;
    bool causal;
    std::int64_t offset;  ///< under `causal`, query i sees the keys up to i + offset
    double dropout;       ///< of the scores; 0 draws nothing
    Rng rng;
};

/// The result (N, heads, T, other features) and the scores. The caller has checked the shapes.
std::pair<Tensor, Tensor> attend(const Attention& given);

/// A product for each head of `a`. The heads that share one of `b` count as more rows, so that `b` is not copied.
Tensor by_shared_heads(const Tensor& a, const Tensor& b);

/// (queries, keys), true where the key is at most `offset` after the query.
Tensor causal_mask(std::int64_t queries, std::int64_t keys, std::int64_t offset, Device device);

/// Turns pairs of the last axis's features by angles whose cosines and sines broadcast to half of that axis. Feature i
/// goes with the one half an axis further on or, if `interleaved`, with its neighbour.
Tensor rotated_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved);

}  // namespace fluxnn::detail
