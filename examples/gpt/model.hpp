#pragma once

#include <fluxnn/fluxnn.hpp>

namespace gpt {

using namespace fluxnn;

inline constexpr std::int64_t context = 64;  ///< how many characters the model sees at once
inline constexpr std::int64_t width = 128;
inline constexpr std::int64_t heads = 4;
inline constexpr std::int64_t depth = 3;

/// One block's keys and values for the characters so far, each (N, characters, width). Both start as none.
struct Cache {
    Tensor keys;
    Tensor values;

    std::int64_t size() const { return keys.is_none() ? 0 : keys.shape()[1]; }
};

struct Block {
    LayerNorm norm{width};
    Dense qkv{{width, 3 * width}};
    Chain merge{Dense({width, width}), Dropout(0.1)};
    Chain mlp{LayerNorm(width), Dense({width, 4 * width}, gelu), Dense({4 * width, width}), Dropout(0.1)};

    /// `x` holds the characters that follow those in the cache, and is added to it.
    Tensor operator()(const Tensor& x, Cache& cache) const {
        const Tensors parts = chunk(qkv(norm(x)), 3, 2);
        const std::int64_t seen = cache.size();
        cache.keys = seen == 0 ? parts[1] : cat({cache.keys, parts[1]}, 1);
        cache.values = seen == 0 ? parts[2] : cat({cache.values, parts[2]}, 1);
        const AttentionMasks past{.causal = true, .offset = seen};
        const Tensor y = x + merge(dot_product_attention(parts[0], cache.keys, cache.values, {heads}, past).first);
        return y + mlp(y);
    }
    FLUXNN_LAYER(Block, norm, qkv, merge, mlp)
};

/// From int64 characters (N, T) to logits (N, T, vocabulary) for the character after each.
struct Gpt {
    using Caches = std::array<Cache, depth>;

    explicit Gpt(std::int64_t vocabulary)
        : characters({vocabulary, width}, {.init = truncated_normal({.std = 0.3})}),
          head{LayerNorm(width), Dense({width, vocabulary}, {.init = truncated_normal({.std = 0.02})})} {}

    /// Goes on from the characters in the caches. With those, there may be at most `context`.
    Tensor operator()(const Tensor& text, Caches& caches) const {
        const std::int64_t seen = caches[0].size();
        Tensor x = characters(text) + slice(positions, 0, seen, seen + text.shape()[1]);
        for (std::size_t i = 0; i < blocks.size(); ++i) {
            x = blocks[i](x, caches[i]);
        }
        return head(x);
    }
    Tensor operator()(const Tensor& text) const {
        Caches empty;
        return (*this)(text, empty);
    }
    FLUXNN_LAYER(Gpt, characters, positions, blocks, head)

    Embedding characters;
    Tensor positions = waves();
    std::array<Block, depth> blocks;
    Chain head;

private:
    /// Sines and cosines of many periods, from which attention soon learns to find a neighbour.
    static Tensor waves() {
        const Tensor angles = unsqueeze(f32(arange(context)), 1) * pow(100, f32(arange(width / 2)) * (-2.0 / width));
        return 0.4 * cat({sin(angles), cos(angles)}, 1);
    }
};

}  // namespace gpt
