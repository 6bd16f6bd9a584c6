#pragma once

#include <fluxnn/dense.hpp>
#include <fluxnn/dropout.hpp>

namespace fluxnn {

/// Flux's `(q, k, v) => (qk, v) => out`: the features of the inputs, of their projections, and of the result. One
/// number stands for a whole list.
struct AttentionSize {
    AttentionSize(const Ints& from, const Ints& via, Integer to) : in(from), inner(via), out(to.value) {}

    Ints in;
    Ints inner;
    std::int64_t out;
};

struct AttentionOptions {
    std::int64_t nheads = 8;
    bool bias = false;
    double dropout_prob = 0;  ///< on the scores
    Init init = glorot_uniform;
    /// Fewer heads of keys and values, each shared by consecutive heads of queries. Their projections shrink to match.
    std::optional<std::int64_t> kv_heads{};
};

/// What each query may see. The tensors are (queries, keys) or (N, heads, queries, keys), where any length may be 1.
struct AttentionMasks {
    Tensor bias{};        ///< added to the logits
    Tensor mask{};        ///< bool: true where a query may attend, as in Flux
    bool causal = false;  ///< query i sees the keys up to i + offset
    /// With cached keys, how many stand before the first query. A causal mask needs it if there are more keys than
    /// queries.
    std::optional<std::int64_t> offset{};
    Tensor key_mask{};  ///< bool (N, keys): true where a key is present
};

struct DotProductOptions {
    std::int64_t nheads = 1;
    double dropout_prob = 0;  ///< on the scores, in any mode
    Rng rng{};
    /// Fewer heads of keys and values, each shared by consecutive heads of queries. Their features shrink to match.
    std::optional<std::int64_t> kv_heads{};
};

/// softmax(q k^T / sqrt(features)) v for each head, on queries (N, T, F), keys (N, S, F) and values (N, S, G). It gives
/// the result (N, T, G) and the scores (N, heads, T, S). The scores are computed only if they are used, and
/// the memory is otherwise linear in the length.
///
///     const Tensor y = dot_product_attention(q, k, v, {.nheads = 4}, {.causal = true}).first;
std::pair<Tensor, Tensor> dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                                const DotProductOptions& options = {},
                                                const AttentionMasks& masks = {});

/// Scaled dot-product attention on (N, T, features), with PyTorch's parameter names. A query that may see no key has
/// scores of 0.
struct MultiHeadAttention {
    /// The result (N, queries, out) and the scores (N, heads, queries, keys).
    using Result = std::pair<Tensor, Tensor>;

    explicit MultiHeadAttention(Integer features, const AttentionOptions& options = {})
        : MultiHeadAttention(AttentionSize(features.value, features.value, features), options) {}
    explicit MultiHeadAttention(const AttentionSize& sizes, const AttentionOptions& options = {});

    Result operator()(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionMasks& masks = {}) const;
    Result operator()(const Tensor& q, const Tensor& kv, const AttentionMasks& masks = {}) const {
        return (*this)(q, kv, kv, masks);
    }
    Result operator()(const Tensor& x, const AttentionMasks& masks = {}) const { return (*this)(x, x, x, masks); }
    std::string describe() const;
    /// What the weights were trained for, beyond their shapes.
    std::string geometry() const;
    FLUXNN_LAYER(MultiHeadAttention, in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias,
                 out_proj, attn_drop)

    AttentionSize size;
    std::int64_t nheads;
    std::optional<std::int64_t> kv_heads;  ///< `nheads`, unless given
    Tensor in_proj_weight;                 ///< the next three stacked, if the inputs have one size; then those are none
    Tensor q_proj_weight;
    Tensor k_proj_weight;
    Tensor v_proj_weight;
    Tensor in_proj_bias;
    Dense out_proj;
    Dropout attn_drop;
};

/// Explains the slip `x + attention(x)`.
template <class A, class B>
    requires((std::same_as<A, MultiHeadAttention::Result> && std::derived_from<B, Tensor>) ||
             (std::derived_from<A, Tensor> && std::same_as<B, MultiHeadAttention::Result>))
Tensor operator+(const A& /*a*/, const B& /*b*/) {
    static_assert(std::same_as<A, B>, "attention returns its result and its scores: write x + attention(x).first");
    return {};
}

struct RotaryOptions {
    std::int64_t nheads = 1;   ///< into which the features split
    std::int64_t offset = 0;   ///< the position of the first step, as after cached keys
    double base = 10000;       ///< pair i of a head's D features turns by base^(-2i / D) radians with each position
    bool interleaved = false;  ///< feature i turns with its neighbour, not with i + D / 2
};

/// Rotary positions: turns pairs of each head's features in (N, T, heads * D) by angles that grow with the position.
/// The product of a query and a key then depends on their distance.
///
///     dot_product_attention(rotary_embedding(q, {.nheads = 4}), rotary_embedding(k, {.nheads = 4}), v, {.nheads = 4})
Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options = {});

/// For (N, T, features), the bool mask (T, T) that lets each position see itself and those before it.
Tensor make_causal_mask(const Tensor& x);

}  // namespace fluxnn
