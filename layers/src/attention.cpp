#include <fluxnn/attention.hpp>
#include <fluxnn/internal/attend.hpp>

#include <cmath>
#include <numbers>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view attention_name = "MultiHeadAttention";

Ints expanded(const Ints& sizes, Index count, std::string_view role) {
    if (sizes.size() != 1 && sizes.size() != count) {
        throw ArgumentError(attention_name, text("expected 1 or ", count, ' ', role, " sizes, got ", sizes));
    }
    check_sizes(attention_name, sizes);
    return sizes.size() == 1 ? Ints::filled(count, sizes[0]) : sizes;
}

void check_heads(const Ints& inner, Index nheads, std::string_view caller = attention_name) {
    check_at_least(caller, "nheads", nheads, 1);
    for (const Index features : inner) {
        if (features % nheads != 0) {
            throw ArgumentError(caller, text(features, " features do not split into nheads = ", nheads));
        }
    }
}

Index checked_kv_heads(std::optional<Index> given, Index nheads, std::string_view caller = attention_name) {
    const Index count = given.value_or(nheads);
    if (count < 1 || nheads % count != 0) {
        throw ArgumentError(caller, text("kv_heads must divide nheads = ", nheads, ", got ", count));
    }
    return count;
}

/// Of the projected queries, keys and values.
std::array<Index, 3> projected_features(const MultiHeadAttention& layer) {
    const Index sharers = layer.nheads / checked_kv_heads(layer.kv_heads, layer.nheads);
    return {layer.size.inner[0], layer.size.inner[0] / sharers, layer.size.inner[1] / sharers};
}

AttentionSize checked_size(const AttentionSize& given, const AttentionOptions& options) {
    const AttentionSize size(expanded(given.in, 3, "input"), expanded(given.inner, 2, "inner"), given.out);
    check_sizes(attention_name, size.out);
    check_heads(size.inner, options.nheads);
    checked_kv_heads(options.kv_heads, options.nheads);
    check_fraction(attention_name, "dropout_prob", options.dropout_prob);
    return size;
}

bool all_equal(const Ints& values) { return values == Ints::filled(values.size(), values[0]); }

void check_inputs(const Ints& in, const Tensor& q, const Tensor& k, const Tensor& v) {
    if (q.rank() != 3 || k.rank() != 3 || q.shape()[2] != in[0] ||
        k.shape() != Shape{q.shape()[0], k.shape()[1], in[1]} ||
        v.shape() != Shape{q.shape()[0], k.shape()[1], in[2]}) {
        throw ShapeError(attention_name,
                         text("expected queries (N, T, ", in[0], "), keys (N, S, ", in[1], ") and values (N, S, ",
                              in[2], "), got ", q.shape(), ", ", k.shape(), " and ", v.shape()));
    }
}

constexpr std::string_view function = "dot_product_attention";

/// Three axes are refused because the first could mean the batch or the heads.
void check_mask(std::string_view role, const Tensor& mask, const Shape& scores) {
    bool fits = mask.rank() == 2 || mask.rank() == 4;
    for (Index axis = -mask.rank(); fits && axis < 0; ++axis) {
        fits = mask.shape()[axis] == 1 || mask.shape()[axis] == scores[axis];
    }
    if (!fits) {
        throw ShapeError(function, text("expected a ", role, " of shape ", scores.from(2), " or ", scores,
                                        ", where any length may be 1, got ", mask.shape()));
    }
}

/// Checks all the masks, and returns the mask and the key mask as one.
Tensor visible_keys(const AttentionMasks& masks, const Shape& scores) {
    if (!masks.bias.is_none()) {
        check_mask("bias", masks.bias, scores);
    }
    if (!masks.mask.is_none()) {
        check_dtype(function, "the mask", masks.mask, DType::boolean);
        check_mask("mask", masks.mask, scores);
    }
    check_at_least(function, "offset", masks.offset.value_or(0), 0);
    if (masks.offset > 0 && !masks.causal) {
        throw ArgumentError(function, "an offset moves the causal mask, so it needs .causal = true");
    }
    if (masks.causal && !masks.offset && scores[2] < scores[3]) {
        throw ArgumentError(function, text("a causal mask for ", scores[2], " queries and ", scores[3],
                                           " keys needs .offset, the number of keys before the first query: ",
                                           scores[3] - scores[2], " if the earlier keys are cached, or 0"));
    }
    if (masks.key_mask.is_none()) {
        return masks.mask;
    }
    check_dtype(function, "the key mask", masks.key_mask, DType::boolean);
    check_shape(function, "the key mask", masks.key_mask, {scores[0], scores[3]});
    const Tensor present = reshape(masks.key_mask, {scores[0], 1, 1, scores[3]});
    return masks.mask.is_none() ? present : masks.mask & present;
}

Tensor split_heads(const Tensor& x, Index nheads) {
    return permutedims(reshape(x, {x.shape()[0], x.shape()[1], nheads, x.shape()[2] / nheads}), {0, 2, 1, 3});
}

Tensor joined_heads(const Tensor& y) {
    return reshape(permutedims(y, {0, 2, 1, 3}), {y.shape()[0], y.shape()[2], y.shape()[1] * y.shape()[3]});
}

/// Input `part` (0 for queries, 1 for keys, 2 for values), projected.
Tensor project(const MultiHeadAttention& layer, Index part, const Tensor& x) {
    const std::array features = projected_features(layer);
    const Index begin = (part > 0 ? features[0] : 0) + (part > 1 ? features[1] : 0);
    const auto rows_of = [&](const Tensor& all) {
        return all.is_none() ? all : slice(all, 0, begin, begin + features.at(part));
    };
    const Tensor& own = part == 0 ? layer.q_proj_weight : part == 1 ? layer.k_proj_weight : layer.v_proj_weight;
    return linear(x, own.is_none() ? rows_of(layer.in_proj_weight) : own, rows_of(layer.in_proj_bias));
}

}  // namespace

std::pair<Tensor, Tensor> dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                                const DotProductOptions& options, const AttentionMasks& masks) {
    check_floating(function, q);
    const Index nheads = options.nheads;
    check_at_least(function, "nheads", nheads, 1);
    const Index kv_heads = checked_kv_heads(options.kv_heads, nheads, function);
    const Index sharers = nheads / kv_heads;
    if (q.rank() != 3 || k.rank() != 3 || v.rank() != 3 ||
        k.shape() != Shape{q.shape()[0], k.shape()[1], q.shape()[2] / sharers} ||
        v.shape() != Shape{q.shape()[0], k.shape()[1], v.shape()[2]}) {
        throw ShapeError(function,
                         text("expected queries (N, T, F), keys (N, S, F", sharers > 1 ? text(" / ", sharers) : "",
                              ") and values (N, S, G), got ", q.shape(), ", ", k.shape(), " and ", v.shape()));
    }
    check_heads({q.shape()[2], v.shape()[2] * sharers}, nheads, function);
    check_fraction(function, "dropout_prob", options.dropout_prob);
    const Tensor visible = visible_keys(masks, {q.shape()[0], nheads, q.shape()[1], k.shape()[1]});
    const auto [y, scores] =
        attend({split_heads(q, nheads), split_heads(k, kv_heads), split_heads(v, kv_heads), masks.bias, visible,
                masks.causal, std::min(masks.offset.value_or(0), k.shape()[1]), options.dropout_prob, options.rng});
    return {joined_heads(y), scores};
}

MultiHeadAttention::MultiHeadAttention(const AttentionSize& sizes, const AttentionOptions& options)
    : size(checked_size(sizes, options)),
      nheads(options.nheads),
      kv_heads(options.kv_heads),
      out_proj({size.inner[1], size.out}, {.bias = options.bias, .init = options.init}),
      attn_drop(options.dropout_prob) {
    const std::array features = projected_features(*this);
    Tensors weights;
    for (Index part = 0; part < 3; ++part) {
        weights.push_back(options.init({features.at(part), size.in[part]}));
    }
    if (all_equal(size.in)) {
        in_proj_weight = cat(weights, 0);
    } else {
        q_proj_weight = weights[0];
        k_proj_weight = weights[1];
        v_proj_weight = weights[2];
    }
    in_proj_bias = initial_bias(options.bias, features[0] + features[1] + features[2], weights[0]);
}

MultiHeadAttention::Result MultiHeadAttention::operator()(const Tensor& q, const Tensor& k, const Tensor& v,
                                                          const AttentionMasks& masks) const {
    return run_layer(*this, [&] {
        check_heads(size.inner, nheads);
        check_inputs(size.in, q, k, v);
        check_fraction(attention_name, "dropout_prob", attn_drop.p);
        const std::array projected{project(*this, 0, q), project(*this, 1, k), project(*this, 2, v)};
        const bool drops = attn_drop.p > 0 && is_training(attn_drop.mode);
        if (drops && !attn_drop.dims.empty()) {
            const Tensor scores = attn_drop(dot_product_attention(projected[0], projected[1], projected[2],
                                                                  {.nheads = nheads, .kv_heads = kv_heads}, masks)
                                                .second);
            return Result(
                out_proj(joined_heads(by_shared_heads(scores, split_heads(projected[2], kv_heads.value_or(nheads))))),
                scores);
        }
        const auto [y, scores] =
            dot_product_attention(projected[0], projected[1], projected[2],
                                  {nheads, drops ? attn_drop.p : 0, attn_drop.rng, kv_heads}, masks);
        return Result(out_proj(y), scores);
    });
}

std::string MultiHeadAttention::describe() const {
    const auto brief = [](const Ints& sizes) { return sizes_text(all_equal(sizes) ? Ints(sizes[0]) : sizes); };
    const std::string in = brief(size.in);
    const std::string inner = brief(size.inner);
    const std::string out = text(size.out);
    return Call(attention_name, in == out && inner == out ? out : text('{', in, ", ", inner, ", ", out, '}'))
        .option("nheads", nheads, 8)
        .option("bias", !in_proj_bias.is_none(), false)
        .option("dropout_prob", attn_drop.p, 0)
        .option("kv_heads", kv_heads.value_or(nheads), nheads);
}

std::string MultiHeadAttention::geometry() const { return text("nheads = ", nheads); }

Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options) {
    constexpr std::string_view name = "rotary_embedding";
    check_floating(name, x);
    check_at_least(name, "nheads", options.nheads, 1);
    check_at_least(name, "offset", options.offset, 0);
    check_positive(name, "base", options.base);
    if (x.rank() != 3 || x.shape()[2] % options.nheads != 0 || x.shape()[2] / options.nheads % 2 != 0) {
        throw ShapeError(name, text("expected (N, T, ", options.nheads, " * an even number), got shape ", x.shape()));
    }
    const Index steps = x.shape()[1];
    const Index pairs = x.shape()[2] / options.nheads / 2;
    // Whole turns are taken off in float64, so that late positions are as exact as early ones.
    const TensorOptions wide{DType::float64, x.device()};
    const double fall = -std::log(options.base) / static_cast<double>(std::max<Index>(pairs, 1));
    const Tensor rates = exp(arange(pairs, wide) * fall) * (std::numbers::inv_pi / 2);
    const Tensor turns = reshape(f64(arange(steps, {.device = x.device()}) + options.offset), {steps, 1, 1}) * rates;
    const Tensor angles = cast((turns - round(turns)) * (2 * std::numbers::pi), x.dtype());
    const Tensor heads = reshape(x, {x.shape()[0], steps, options.nheads, 2 * pairs});
    return reshape(rotated_pairs(heads, cos(angles), sin(angles), options.interleaved), x.shape());
}

Tensor make_causal_mask(const Tensor& x) {
    if (x.rank() != 3) {
        throw ShapeError("make_causal_mask", text("expected (N, T, features), got shape ", x.shape()));
    }
    return causal_mask(x.shape()[1], x.shape()[1], 0, x.device());
}

}  // namespace fluxnn
