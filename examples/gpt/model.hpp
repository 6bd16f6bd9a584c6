#pragma once

#include <fluxnn/fluxnn.hpp>

namespace gpt {

using namespace fluxnn;

inline constexpr std::int64_t context = 64;  ///< how many characters the model sees at once
inline constexpr std::int64_t width = 128;
inline constexpr std::int64_t heads = 4;
inline constexpr std::int64_t kv_heads = 2;  ///< two heads of queries share each, which halves the cache
inline constexpr std::int64_t kv_width = width / heads * kv_heads;
inline constexpr std::int64_t hidden = 256;
inline constexpr std::int64_t depth = 3;

struct Block {
    RMSNorm attention_norm{width};
    Dense qkv{{width, width + 2 * kv_width}, {.bias = false}};
    Dense merge{{width, width}, {.bias = false, .init = zeros32}};
    RMSNorm mlp_norm{width};
    Dense gate{{width, hidden}, silu, {.bias = false}};
    Dense up{{width, hidden}, {.bias = false}};
    Dense down{{hidden, width}, {.bias = false, .init = zeros32}};
    Dropout drop{0.1};

    /// `cache` is none, or the keys and values (N, characters, 2 * kv_width) before `x`. It gets those of `x` too.
    Tensor operator()(const Tensor& x, Tensor& cache) const {
        const std::int64_t seen = cache.is_none() ? 0 : cache.shape()[1];
        const Tensors parts = split(qkv(attention_norm(x)), {width, kv_width, kv_width}, 2);
        const Tensor queries = rotary_embedding(parts[0], {.nheads = heads, .offset = seen});
        Tensors kv{rotary_embedding(parts[1], {.nheads = kv_heads, .offset = seen}), parts[2]};
        if (!cache.is_none()) {
            cache = cat({cache, cat(kv, 2)}, 1);
            kv = chunk(cache, 2, 2);
        }
        const auto [mixed, scores] = dot_product_attention(
            queries, kv[0], kv[1], {.nheads = heads, .kv_heads = kv_heads}, {.causal = true, .offset = seen});
        const Tensor y = x + drop(merge(mixed));
        const Tensor z = mlp_norm(y);
        return y + drop(down(gate(z) * up(z)));  // SwiGLU
    }
    FLUXNN_LAYER(Block, attention_norm, qkv, merge, mlp_norm, gate, up, down, drop)
};

/// From int64 characters (N, T) to logits (N, T, vocabulary) for the character after each.
struct Gpt {
    explicit Gpt(std::int64_t vocabulary)
        : characters({vocabulary, width}, {.init = truncated_normal({.std = 0.3})}),
          head{RMSNorm(width), Dense({width, vocabulary}, {.init = truncated_normal({.std = 0.02})})} {}

    Tensor operator()(const Tensor& text) const {
        Tensors no_caches(depth);
        return logits(text, no_caches);
    }
    /// Goes on from the blocks' caches (depth, N, characters, 2 * kv_width). Gives the last logits, and the new caches.
    std::pair<Tensor, Tensor> operator()(const Tensor& text, const Tensor& caches) const {
        Tensors own = unstack(caches);
        const Tensor last = selectdim(logits(text, own), 1, -1);
        return {last, stack(own)};
    }
    FLUXNN_LAYER(Gpt, characters, blocks, head)

    /// The blocks' matrices, which Muon trains.
    Tensors matrices() const {
        Tensors all = trainables(blocks);
        std::erase_if(all, [](const Tensor& x) { return x.rank() != 2; });
        return all;
    }

    Embedding characters;
    std::array<Block, depth> blocks;
    Chain head;

private:
    Tensor logits(const Tensor& text, Tensors& caches) const {
        Tensor x = characters(text);
        for (std::size_t i = 0; i < blocks.size(); ++i) {
            x = blocks[i](x, caches[i]);
        }
        return head(x);
    }
};

}  // namespace gpt
