#include <fluxnn/arithmetic.hpp>
#include <fluxnn/attention.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/softmax.hpp>

#include <cmath>

#include "option_checks.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view name = "MultiHeadAttention";

Ints expanded(const Ints& sizes, Index count, std::string_view role) {
    if (sizes.size() != 1 && sizes.size() != count) {
        throw ArgumentError(name, text("expected 1 or ", count, ' ', role, " sizes, got ", sizes));
    }
    check_sizes(name, sizes);
    return sizes.size() == 1 ? Ints::filled(count, sizes[0]) : sizes;
}

void check_heads(const Ints& inner, Index nheads) {
    check_at_least(name, "nheads", nheads, 1);
    for (const Index features : inner) {
        if (features % nheads != 0) {
            throw ArgumentError(name, text(features, " features do not split into nheads = ", nheads));
        }
    }
}

AttentionSize checked_size(const AttentionSize& given, const AttentionOptions& options) {
    const AttentionSize size(expanded(given.in, 3, "input"), expanded(given.inner, 2, "inner"), given.out);
    check_sizes(name, size.out);
    check_heads(size.inner, options.nheads);
    check_fraction(name, "dropout_prob", options.dropout_prob);
    return size;
}

bool all_equal(const Ints& values) { return values == Ints::filled(values.size(), values[0]); }

void check_inputs(const Ints& in, const Tensor& q, const Tensor& k, const Tensor& v) {
    if (q.rank() != 3 || k.rank() != 3 || q.shape()[2] != in[0] ||
        k.shape() != Shape{q.shape()[0], k.shape()[1], in[1]} ||
        v.shape() != Shape{q.shape()[0], k.shape()[1], in[2]}) {
        throw ShapeError(name, text("expected queries (N, T, ", in[0], "), keys (N, S, ", in[1], ") and values (N, S, ",
                                    in[2], "), got ", q.shape(), ", ", k.shape(), " and ", v.shape()));
    }
}

/// Three axes are refused because the first could mean the batch or the heads.
void check_mask(std::string_view role, const Tensor& mask, const Tensor& logits) {
    bool fits = mask.rank() == 2 || mask.rank() == 4;
    for (Index axis = -mask.rank(); fits && axis < 0; ++axis) {
        fits = mask.shape()[axis] == 1 || mask.shape()[axis] == logits.shape()[axis];
    }
    if (!fits) {
        throw ShapeError(name, text("expected a ", role, " of shape ", logits.shape().from(2), " or ", logits.shape(),
                                    ", where any length may be 1, got ", mask.shape()));
    }
}

Tensor causal_mask(Index queries, Index keys, Device device) {
    return unsqueeze(arange(queries, {.device = device}), 1) >= arange(keys, {.device = device});
}

Tensor masked(Tensor logits, const AttentionMasks& masks) {
    if (!masks.bias.is_none()) {
        check_mask("bias", masks.bias, logits);
        logits = logits + masks.bias;
    }
    Tensor visible = masks.mask;
    if (!visible.is_none()) {
        check_dtype(name, "the mask", visible, DType::boolean);
        check_mask("mask", visible, logits);
    }
    if (masks.causal) {
        const Tensor past = causal_mask(logits.shape()[2], logits.shape()[3], logits.device());
        visible = visible.is_none() ? past : visible & past;
    }
    return visible.is_none() ? logits : where(visible, logits, -std::numeric_limits<double>::infinity());
}

/// Input `part` (0 for queries, 1 for keys, 2 for values) projected and split into (N, heads, T, features / heads).
Tensor project(const MultiHeadAttention& layer, Index part, const Tensor& x) {
    const Index begin = part * layer.size.inner[0];
    const Index features = layer.size.inner[part / 2];
    const auto rows_of = [&](const Tensor& all) {
        return all.is_none() ? all : slice(all, 0, begin, begin + features);
    };
    const Tensor& own = part == 0 ? layer.q_proj_weight : part == 1 ? layer.k_proj_weight : layer.v_proj_weight;
    const Tensor y = linear(x, own.is_none() ? rows_of(layer.in_proj_weight) : own, rows_of(layer.in_proj_bias));
    return permutedims(reshape(y, {x.shape()[0], x.shape()[1], layer.nheads, features / layer.nheads}), {0, 2, 1, 3});
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(const AttentionSize& sizes, const AttentionOptions& options)
    : size(checked_size(sizes, options)),
      nheads(options.nheads),
      out_proj({size.inner[1], size.out}, {.bias = options.bias, .init = options.init}),
      attn_drop(options.dropout_prob) {
    Tensors weights;
    for (Index part = 0; part < 3; ++part) {
        weights.push_back(options.init({size.inner[part / 2], size.in[part]}));
    }
    if (all_equal(size.in)) {
        in_proj_weight = cat(weights, 0);
    } else {
        q_proj_weight = weights[0];
        k_proj_weight = weights[1];
        v_proj_weight = weights[2];
    }
    in_proj_bias = initial_bias(options.bias, 2 * size.inner[0] + size.inner[1], weights[0]);
}

MultiHeadAttention::Result MultiHeadAttention::operator()(const Tensor& q, const Tensor& k, const Tensor& v,
                                                          const AttentionMasks& masks) const {
    return run_layer(*this, [&] {
        check_heads(size.inner, nheads);
        check_inputs(size.in, q, k, v);
        const Tensor queries = project(*this, 0, q);
        const Tensor logits = matmul(queries * (1 / std::sqrt(queries.shape()[3])), transpose(project(*this, 1, k)));
        const Tensor scores = attn_drop(softmax(masked(logits, masks), {.axis = -1}));
        const Tensor heads = permutedims(matmul(scores, project(*this, 2, v)), {0, 2, 1, 3});
        return Result(out_proj(reshape(heads, {q.shape()[0], q.shape()[1], size.inner[1]})), scores);
    });
}

std::string MultiHeadAttention::describe() const {
    const auto brief = [](const Ints& sizes) { return sizes_text(all_equal(sizes) ? Ints(sizes[0]) : sizes); };
    const std::string in = brief(size.in);
    const std::string inner = brief(size.inner);
    const std::string out = text(size.out);
    return Call(name)
        .argument(in == out && inner == out ? out : text('{', in, ", ", inner, ", ", out, '}'))
        .option("nheads", nheads, 8)
        .option("bias", !in_proj_bias.is_none(), false)
        .option("dropout_prob", attn_drop.p, 0);
}

std::string MultiHeadAttention::geometry() const { return text("nheads = ", nheads); }

Tensor make_causal_mask(const Tensor& x) {
    if (x.rank() != 3) {
        throw ShapeError("make_causal_mask", text("expected (N, T, features), got shape ", x.shape()));
    }
    return causal_mask(x.shape()[1], x.shape()[1], x.device());
}

}  // namespace fluxnn
