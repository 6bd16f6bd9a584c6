// Attention, as ONNX's operator and as exporters spell it out, and rotary positions.
#include <fluxnn/internal/attend.hpp>
#include <fluxnn/products.hpp>

#include <cmath>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

Tensor with_four_axes(In x) {
    return x.is_none() ? x : reshape(x, followed_by(Ints::filled(std::max<Index>(4 - x.rank(), 0), 1), x.shape()));
}

/// Whether the attention kernel takes these, which have four axes or more.
bool fits_the_kernel(const Attention& given) {
    const Shape& queries = given.queries.shape();
    const Shape& keys = given.keys.shape();
    if (queries.size() != 4 || keys.size() != 4 || given.values.rank() != 4 || keys[0] != queries[0] ||
        keys[3] != queries[3] || keys[1] == 0 || queries[1] % keys[1] != 0 ||
        with_length(given.values.shape(), 3, keys[3]) != keys || !is_floating(given.queries.dtype())) {
        return false;
    }
    const auto broadcasts = [scores = with_length(queries, 3, keys[2])](In x) {
        return x.is_none() || std::ranges::equal(x.shape(), scores, [](Index a, Index b) { return a == 1 || a == b; });
    };
    return broadcasts(given.bias) && broadcasts(given.mask) &&
           (given.mask.is_none() || given.mask.dtype() == DType::boolean);
}

/// softmax(queries keysᵀ scale + bias) values by the kernel, over the scores that `mask` shows. None if it cannot.
Tensor by_kernel(In queries, In keys, In values, double scale, In bias, In mask, bool causal = false,
                 Index offset = 0) {
    Attention given{with_four_axes(queries),
                    with_four_axes(keys),
                    with_four_axes(values),
                    with_four_axes(bias),
                    with_four_axes(mask),
                    causal,
                    offset,
                    0,
                    {}};
    if (!fits_the_kernel(given)) {
        return {};
    }
    // The kernel has a scale of its own, which is nearly always the file's but for its rounding.
    if (const double rest = scale * std::sqrt(queries.shape()[-1]); std::abs(rest - 1) > 3e-7) {
        given.queries = given.queries * rest;
    }
    return attend(given).first;
}

/// The inputs are the queries, the transposed keys, the values, a factor for each of the first two, a bias, and where
/// the scores are hidden.
Tensor spelled_out(At at) {
    double scale = at.number("scale");
    const auto scaled = [&](std::size_t i) {
        const std::optional<double> factor =
            at.has(3 + i) && at.rank(3 + i) <= at.rank(i) ? at.known_number(3 + i) : std::nullopt;
        scale *= factor.value_or(1);
        return at.has(3 + i) && !factor ? at[i] * at[3 + i] : at[i];
    };
    const Tensor queries = scaled(0);
    const Tensor keys = scaled(1);
    const Tensor values = at[2];
    const Index rank = queries.rank();
    const Index axis = at.has("axis") ? at.integer("axis") : at.node.opset < 13 ? 1 : -1;
    if (rank >= 2 && keys.rank() == rank && values.rank() == rank && (axis == -1 || axis == rank - 1) &&
        (!at.has(5) || at.rank(5) <= rank) && (!at.has(6) || at.rank(6) <= rank)) {
        const Tensor y = by_kernel(queries, transpose(keys), values, scale, at[5], at.has(6) ? !at[6] : Tensor());
        if (!y.is_none()) {
            return reshape(y, y.shape().from(4 - rank));
        }
    }
    Tensor logits = matmul(queries, keys) * scale;
    logits = at.has(5) ? logits + at[5] : at.has(6) ? where(at[6], -infinity, logits) : logits;
    return matmul(over_classes(at, logits, softmax), values);
}

/// (N, T, heads * features) to (N, heads, T, features). One with four axes is so already.
Tensor in_heads(At at, std::size_t input, std::string_view attribute) {
    Tensor x = at[input];
    if (x.rank() == 4) {
        return x;
    }
    require<ShapeError>(x.rank() == 3 && at.integer(attribute) > 0, "expected 4 axes, or 3 and ", attribute,
                        ", got shape ", x.shape());
    const Index heads = at.integer(attribute);
    return permutedims(reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), {0, 2, 1, 3});
}

/// Undoes that, for a result like the first input.
Tensor like_first_input(At at, In y) {
    return at.rank(0) == 4
               ? y
               : reshape(permutedims(y, {0, 2, 1, 3}), {y.shape()[0], y.shape()[2], y.shape()[1] * y.shape()[3]});
}

Tensors attention(At at) {
    const Tensor queries = in_heads(at, 0, "q_num_heads");
    const auto after_past = [&](std::size_t input) {
        const Tensor fresh = in_heads(at, input, "kv_num_heads");
        return at.has(input + 3) ? cat({at[input + 3], fresh}, 2) : fresh;
    };
    const Tensor keys = after_past(1);
    const Tensor values = after_past(2);
    const Index length = keys.shape()[2];

    Tensor bias;
    Tensor mask;
    if (Tensor given = at[3]; at.has(3)) {
        const bool is_mask = given.dtype() == DType::boolean;
        if (given.shape()[-1] < length) {
            const Shape rest = with_length(given.shape(), -1, length - given.shape()[-1]);
            given = cat({given, full(rest, is_mask ? 0 : -infinity, options_of(given))}, -1);
        }
        (is_mask ? mask : bias) = given;
    }
    const auto restrict_to = [&](In visible) { mask = mask.is_none() ? visible : mask & visible; };
    const auto positions = [&](Index count) { return arange(count, at.options(DType::int64)); };
    const Tensor filled = at.has(6) ? reshape(at[6], {queries.shape()[0], 1, 1, 1}) : Tensor();
    if (at.has(6)) {
        restrict_to(positions(length) < filled);
    }
    // The queries follow the past keys, or are the last of those that fill a static cache.
    const Index past = at.has(4) ? at.shape(4)[2] : 0;
    const auto keys_ahead = [&] {
        const Index count = queries.shape()[2];
        const Tensor ahead = positions(length) - unsqueeze(positions(count), 1);
        return at.has(6) && !at.has(4) ? ahead - (filled - count) : ahead - past;
    };
    if (const Index window = at.integer("left_window_size"); window >= 0) {
        restrict_to(keys_ahead() >= -window);
    }
    if (const Index window = at.integer("right_window_size"); window >= 0) {
        restrict_to(keys_ahead() <= window);
    }
    const double scale = at.has("scale") ? at.number("scale") : 1 / std::sqrt(queries.shape()[3]);
    const double cap = at.number("softcap");
    const bool uses_kernel = cap <= 0 && !at.wants(3);
    const bool kernel_is_causal = at.flag("is_causal") && uses_kernel && !at.has(6);
    if (at.flag("is_causal") && !kernel_is_causal) {
        restrict_to(keys_ahead() <= 0);
    }
    if (uses_kernel) {
        const Tensor y = by_kernel(queries, keys, values, scale, bias, mask, kernel_is_causal, past);
        require<ShapeError>(!y.is_none(), "queries ", queries.shape(), ", keys ", keys.shape(), " and values ",
                            values.shape(), " do not fit each other or the mask");
        return {like_first_input(at, y), keys, values};
    }
    require<ShapeError>(
        keys.shape()[1] > 0 && queries.shape()[1] % keys.shape()[1] == 0 && values.shape()[1] == keys.shape()[1],
        "the heads of keys ", keys.shape(), " and values ", values.shape(), " do not divide those of queries ",
        queries.shape());
    Tensors stages{by_shared_heads(queries, transpose(keys)) * scale};
    stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
    const Tensor biased = bias.is_none() ? stages[1] : stages[1] + bias;
    stages.push_back(mask.is_none() ? biased : where(mask, biased, -infinity));
    stages.push_back(softmax(stages[2], {.axis = -1}));
    return {like_first_input(at, by_shared_heads(stages[3], values)), keys, values,
            stages[at.integer("qk_matmul_output_mode")]};
}

Tensor rotary_positions(At at) {
    const Tensor x = in_heads(at, 0, "num_heads");
    const Index width = at.integer("rotary_embedding_dim") > 0 ? at.integer("rotary_embedding_dim") : x.shape()[3];
    const auto angles = [&](std::size_t i) { return unsqueeze(at.has(3) ? take(at[i], 0, at[3]) : at[i], 1); };
    require<ShapeError>(width % 2 == 0, "it turns pairs, but has ", width, " features");
    const Tensor turned = rotated_pairs(slice(x, 3, 0, width), angles(1), angles(2), at.flag("interleaved"));
    return like_first_input(at, width == x.shape()[3] ? turned : cat({turned, slice(x, 3, width)}, 3));
}

}  // namespace

Operators attention_operators() {
    return {
        {"Attention", "data data data data? data? data? data?",
         "is_causal=0|1 kv_num_heads=0 q_num_heads=0 qk_matmul_output_mode=0|1|2|3 scale:float softcap=0.0 "
         "softmax_precision:int left_window_size=-1 right_window_size=-1",
         attention},
        {" Attend", "data data data data? data? data? data?", "", spelled_out},
        {"RotaryEmbedding", "data statistic statistic data?", "interleaved=0|1 num_heads=0 rotary_embedding_dim=0",
         rotary_positions},
    };
}

}  // namespace fluxnn::detail::onnx_import
