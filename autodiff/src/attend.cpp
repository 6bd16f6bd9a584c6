#include <fluxnn/internal/attend.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/softmax.hpp>

#include <cmath>

#include "rules.hpp"

namespace fluxnn::detail {
namespace {

/// One draw from `rng`, as a tensor from which an op can make that draw any number of times.
Tensor take_draw(const Rng& rng, Device device) {
    const Rng::State state = device == Device::shape_only() ? Rng::State() : rng.advance();
    const auto word = [&](std::uint64_t bits) { return full({1}, static_cast<Index>(bits), {DType::int64, device}); };
    return cat({word(state.seed), word(state.draws)}, 0);
}

/// A gradient with a head for each head of queries, summed over those that share one of `x`.
Tensor sum_of_sharers(Tensor gradient, const Tensor& x) {
    const Shape& shape = x.shape();
    if (gradient.shape() == shape) {
        return gradient;
    }
    const Shape grouped{shape[0], shape[2], shape[1], gradient.shape()[1] / shape[1], shape[3]};
    return permutedims(sum(reshape(permutedims(gradient, {0, 2, 1, 3}), grouped), {3}), {0, 2, 1, 3});
}

/// From the queries, the keys, the bias, the mask and the draw.
Tensor composed_scores(const op::Attend& how, std::span<const Tensor> in) {
    Tensor logits = by_shared_heads(in[0] * (1 / std::sqrt(in[0].shape()[3])), transpose(in[1]));
    logits = in[2].is_none() ? logits : logits + in[2];
    Tensor visible = in[3];
    if (how.causal) {
        const Tensor past = causal_mask(logits.shape()[2], logits.shape()[3], how.offset, logits.device());
        visible = visible.is_none() ? past : visible & past;
    }
    logits = visible.is_none() ? logits : where(visible, logits, -std::numeric_limits<double>::infinity());
    Tensor scores = softmax(logits, {.axis = -1});
    if (how.dropout == 0) {
        return scores;
    }
    const Tensor uniform =
        emitted("a random draw", op::Random{how.draw}, empty(scores.shape(), DType::float32, scores.device()), in[4]);
    return where(uniform >= how.dropout, how.dropout < 1 ? scores * (1 / (1 - how.dropout)) : scores, 0);
}

/// A GPU's kernel divides the queries among its blocks. A few queries on many keys, as in decoding, would leave the
/// card idle, and their scores are small.
bool has_kernel(Device device, const Shape& scores, bool draws) {
    const bool is_decoding = scores[2] <= 16 && scores[3] > 128;
    if (device == Device::shape_only() || context.drops_values) {
        return context.drops_values && !draws && !is_recording();  // export and a Streamer read the composed ops
    }
    return backend(device).fuses() && (device == Device::cpu() || !is_decoding);
}

Tensor in_one_op(const op::Attend& how, const Attention& given, const Tensor& draw) {
    const std::array<Tensor, 6> inputs{with_plain_rows(given.queries),
                                       with_plain_rows(given.keys),
                                       with_plain_rows(given.values),
                                       given.bias,
                                       given.mask,
                                       draw};
    Tensor y = empty_heads(with_length(given.queries.shape(), 3, given.values.shape()[3]), given.queries);
    emit("attention", how, y, {inputs.data(), inputs.size()});
    return record("attention", std::move(y), {given.queries, given.keys, given.values},
                  [how, saved = std::vector<Saved>(inputs.begin(), inputs.end())](Backward& back) {
                      std::vector<Tensor> in = transformed(saved, &Saved::operator*);
                      in.push_back(with_plain_rows(back.dy));
                      std::vector<Tensor> gradients = transformed(std::span(in).first(3), [&](In x) {
                          return empty_heads(with_length(x.shape(), 1, in[0].shape()[1]), x);
                      });
                      emit("attention", op::AttendGradient{how}, gradients, in);
                      for (std::size_t i = 0; i < gradients.size(); ++i) {
                          back.give(i, [&] { return sum_of_sharers(std::move(gradients[i]), in[i]); });
                      }
                  });
}

}  // namespace

Tensor causal_mask(std::int64_t queries, std::int64_t keys, std::int64_t offset, Device device) {
    const Tensor last_seen = unsqueeze(arange(queries, {.device = device}), 1);
    return (offset == 0 ? last_seen : last_seen + offset) >= arange(keys, {.device = device});
}

Tensor by_shared_heads(const Tensor& a, const Tensor& b) {
    const Shape& shape = a.shape();
    const Index heads = b.shape()[1];
    if (heads == shape[1]) {
        return matmul(a, b);
    }
    const Tensor y = matmul(reshape(a, {shape[0], heads, shape[1] / heads * shape[2], shape[3]}), b);
    return reshape(y, with_length(shape, 3, b.shape()[3]));
}

Tensor rotated_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
    const Index axis = interleaved ? -1 : -2;  // on which the two of a pair lie
    const Index half = x.shape()[-1] / 2;
    const Shape paired = followed_by(leading(x, 1), interleaved ? Shape{half, 2} : Shape{2, half});
    return fused("rotary_embedding", {x, stack({cosines, cosines}, axis), stack({-sines, sines}, axis)},
                 [=](std::span<const Tensor> in) {
                     const Tensor pairs = reshape(in[0], paired);
                     return reshape(pairs * in[1] + reverse(pairs, {axis}) * in[2], in[0].shape());
                 });
}

std::pair<Tensor, Tensor> attend(const Attention& given) {
    const Tensor& q = given.queries;
    const Device device =
        common_device("attention", check_alike("attention", q, given.keys, given.values, given.bias), given.mask);
    const Shape shape = with_length(q.shape(), 3, given.keys.shape()[2]);
    const op::Attend how{
        given.causal,
        given.offset,
        given.dropout,
        {.distribution = Distribution::uniform, .state = {}, .first_block = first_block(RandomUse::dropout)}};
    const bool draws = given.dropout > 0;
    const Tensor draw = draws ? take_draw(element_count(shape) > 0 ? given.rng : Rng(0), device) : Tensor();
    const std::array<Tensor, 5> inputs{q, given.keys, given.bias, given.mask, draw};
    const auto scores_of = [how](std::span<const Tensor> in) { return composed_scores(how, in); };
    // A bias's gradient is as large as the scores, so nothing would be saved.
    if (!has_kernel(device, shape, draws) || element_count(shape) == 0 || q.size() == 0 || given.values.size() == 0 ||
        tape_depth() > 1 || is_tracked({&given.bias, 1})) {
        const Tensor scores = scores_of(inputs);
        return {by_shared_heads(scores, given.values), scores};
    }
    return {in_one_op(how, given, draw), when_read("attention scores", shape, inputs, scores_of)};
}

}  // namespace fluxnn::detail
