#pragma once

#include <fluxnn/dense.hpp>
#include <fluxnn/dropout.hpp>

namespace fluxnn {

/// The features of a MultiHeadAttention's inputs, projections and result, as `{{q, k, v}, {qk, v}, out}`. That is
/// Flux's `(q, k, v) => (qk, v) => out`. One number stands for a whole list.
struct AttentionSize {
    /// Takes one or three input sizes, one or two projected sizes, and the size of the result.
    AttentionSize(const Ints& from, const Ints& via, Integer to) : in(from), inner(via), out(to.value) {}

    Ints in;           ///< the features of the queries, keys and values, or one number for all
    Ints inner;        ///< the projected features of queries and keys, then of values, or one number for both
    std::int64_t out;  ///< the features of the result
};

/// The options of MultiHeadAttention's constructor.
struct AttentionOptions {
    std::int64_t nheads = 8;     ///< how many heads the projected features split into; it must divide them
    bool bias = false;           ///< whether the four projections have biases, as PyTorch's do by default
    double dropout_prob = 0;     ///< the probability of dropping each score in training
    Init init = glorot_uniform;  ///< makes the first weights of each projection
    /// Fewer heads of keys and values, each shared by consecutive heads of queries. Their projections shrink to match.
    /// It must divide `nheads`, which is its default.
    std::optional<std::int64_t> kv_heads{};
};

/// What each query may see, in one call of MultiHeadAttention or `dot_product_attention`.
struct AttentionMasks {
    /// Added to the logits. It is (queries, keys) or (N, heads, queries, keys), where any length may be 1.
    Tensor bias{};
    /// True where a query may attend, as in Flux. It is bool, and (queries, keys) or (N, heads, queries, keys), where
    /// any length may be 1.
    Tensor mask{};
    bool causal = false;  ///< query i sees only the keys up to i + `offset`
    /// With `causal` and cached keys, how many stand before the first query. A causal mask needs it if there are more
    /// keys than queries.
    std::optional<std::int64_t> offset{};
    Tensor key_mask{};  ///< bool (N, keys): true where a key is present
};

/// The options of `dot_product_attention`.
struct DotProductOptions {
    std::int64_t nheads = 1;  ///< how many heads the features split into; it must divide them
    double dropout_prob = 0;  ///< the probability of dropping each score, in any mode
    Rng rng{};                ///< the dropout's generator; the default one unless given
    /// Fewer heads of keys and values, each shared by consecutive heads of queries. Their features shrink to match. It
    /// must divide `nheads`, which is its default.
    std::optional<std::int64_t> kv_heads{};
};

/// Computes `softmax(q kᵀ / sqrt(features)) v` for each head, on queries (N, T, F), keys (N, S, F) and values
/// (N, S, G). It gives the result (N, T, G) and the scores (N, heads, T, S). With `kv_heads`, the keys and values have
/// `nheads / kv_heads` times fewer features. The scores are computed only if they are used, and the memory is otherwise
/// linear in the length.
///
/// ```cpp
/// const Tensor x = randn({2, 5, 16});
/// const Tensor y = dot_product_attention(x, x, x, {.nheads = 4}, {.causal = true}).first;  // {2, 5, 16}
/// ```
std::pair<Tensor, Tensor> dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                                const DotProductOptions& options = {},
                                                const AttentionMasks& masks = {});

/// Scaled dot-product attention on (N, T, features), with PyTorch's parameter names. A query that may see no key has
/// scores of 0.
///
/// ```cpp
/// const MultiHeadAttention attention(16, {.nheads = 4});
/// const Tensor y = attention(randn({2, 5, 16}), {.causal = true}).first;  // {2, 5, 16}
/// ```
struct MultiHeadAttention {
    /// What a call returns: the result (N, queries, out) and the scores (N, heads, queries, keys).
    using Result = std::pair<Tensor, Tensor>;

    /// Makes a layer whose inputs, projections and result all have this many features.
    explicit MultiHeadAttention(Integer features, const AttentionOptions& options = {})
        : MultiHeadAttention(AttentionSize(features.value, features.value, features), options) {}
    /// Makes a layer with the sizes `{{q, k, v}, {qk, v}, out}` for its inputs, their projections and the result.
    explicit MultiHeadAttention(const AttentionSize& sizes, const AttentionOptions& options = {});

    /// Attends from queries (N, T, features) to keys and values (N, S, features). Returns the result (N, T, out) and
    /// the scores (N, heads, T, S).
    Result operator()(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionMasks& masks = {}) const;
    /// Attends from `q` (N, T, features) to `kv` (N, S, features), which gives both keys and values. Returns the result
    /// (N, T, out) and the scores (N, heads, T, S).
    Result operator()(const Tensor& q, const Tensor& kv, const AttentionMasks& masks = {}) const {
        return (*this)(q, kv, kv, masks);
    }
    /// Self-attention on (N, T, features). Returns the result (N, T, out) and the scores (N, heads, T, T).
    Result operator()(const Tensor& x, const AttentionMasks& masks = {}) const { return (*this)(x, x, x, masks); }
    /// The constructor call that the layer prints as.
    std::string describe() const;
    /// The number of heads that the weights were trained for, as text that a checkpoint stores and that loading
    /// compares.
    std::string geometry() const;
    FLUXNN_LAYER(MultiHeadAttention, in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias,
                 out_proj, attn_drop)

    AttentionSize size;                    ///< the features of the three inputs, the two projections and the result
    std::int64_t nheads;                   ///< the number of heads of queries
    std::optional<std::int64_t> kv_heads;  ///< the number of heads of keys and values; `nheads` if empty
    /// The weights that project queries, keys and values, stacked on axis 0. It is none if the inputs differ in size.
    Tensor in_proj_weight;
    Tensor q_proj_weight;  ///< projects the queries if the inputs differ in size, and is otherwise none
    Tensor k_proj_weight;  ///< projects the keys if the inputs differ in size, and is otherwise none
    Tensor v_proj_weight;  ///< projects the values if the inputs differ in size, and is otherwise none
    Tensor in_proj_bias;   ///< the biases of the projected queries, keys and values in one vector, or none
    Dense out_proj;        ///< maps the joined heads to the result
    Dropout attn_drop;     ///< the dropout on the scores
};

/// Refuses the slip `x + attention(x)` at compile time, with the advice to write `x + attention(x).first`.
template <class A, class B>
    requires((std::same_as<A, MultiHeadAttention::Result> && std::derived_from<B, Tensor>) ||
             (std::derived_from<A, Tensor> && std::same_as<B, MultiHeadAttention::Result>))
Tensor operator+(const A& /*a*/, const B& /*b*/) {
    static_assert(std::same_as<A, B>, "attention returns its result and its scores: write x + attention(x).first");
    return {};
}

/// The options of `rotary_embedding`.
struct RotaryOptions {
    std::int64_t nheads = 1;   ///< how many heads the features split into, each with an even number of them
    std::int64_t offset = 0;   ///< the position of the first step, as after cached keys
    double base = 10000;       ///< pair i of a head's D features turns by base^(-2i / D) radians with each position
    bool interleaved = false;  ///< feature i turns with its neighbour, not with i + D / 2
};

/// Rotary positions: turns pairs of each head's features in (N, T, heads * D) by angles that grow with the position.
/// Applied to queries and keys, it makes their products depend on their distance.
///
/// ```cpp
/// const Tensor x = randn({2, 5, 16});
/// const Tensor turned = rotary_embedding(x, {.nheads = 4});
/// const Tensor y = dot_product_attention(turned, turned, x, {.nheads = 4}).first;  // {2, 5, 16}
/// ```
Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options = {});

/// For (N, T, features), the bool mask (T, T) that lets each position see itself and those before it.
Tensor make_causal_mask(const Tensor& x);

}  // namespace fluxnn
