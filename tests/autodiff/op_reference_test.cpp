// Functions against the cases that make_reference.py takes from PyTorch.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/reference_cases.hpp"

BOOST_AUTO_TEST_SUITE(op_reference_test)

using namespace fluxnn;
using namespace test;

namespace {

Tensor places(const Shape& shape, const std::vector<double>& list) { return values(shape, list, DType::int64); }

Tensor by_prelu(const Inputs& x) {
    PReLU layer(x[1].size());
    layer.weight = x[1];
    return layer(x[0]);
}

Tensor hann(std::int64_t length, const Tensor& like, bool periodic = true) {
    return hann_window(length, {periodic, like.dtype(), like.device()});
}

Calls calls() {
    const UnfoldOptions window{.stride = {2, 1}, .pad = {1, 2}, .dilation = {1, 2}};
    const Tensor list = places({4}, {2, 0, 2, 1});
    Calls table{
        {"sinh", CALL(sinh(x[0]))},
        {"cosh", CALL(cosh(x[0]))},
        {"asinh", CALL(asinh(x[0]))},
        {"trunc", CALL(trunc(x[0]))},
        {"asin", CALL(asin(x[0]))},
        {"acos", CALL(acos(x[0]))},
        {"atanh", CALL(atanh(x[0]))},
        {"acosh", CALL(acosh(x[0]))},
        {"fmod", CALL(fmod(x[0], x[1]))},
        {"remainder", CALL(remainder(x[0], x[1]))},
        {"glu", CALL(glu(x[0]))},
        {"glu 0", CALL(glu(x[0], 0))},
        {"normalise", CALL(normalise(x[0]))},
        {"normalise last", CALL(normalise(x[0], {-2, -1}, {.eps = 0.1}))},
        {"index_select", CALL(index_select(x[0], 1, list))},
        {"index_select by a table", CALL(index_select(x[0], -2, reshape(list, {2, 2})))},
        {"slice_scatter", CALL(slice_scatter(x[0], x[1], -1, -4, 3))},
        {"slice_scatter by steps", CALL(slice_scatter(x[0], x[1], 0, 1, to_end, 2))},
        {"repeat", CALL(repeat(x[0], {2, 2, 3}))},
        {"repeat inner", CALL(repeat(x[0], {2, 3}, {.inner = true}))},
        {"triu", CALL(triu(x[0], 1))},
        {"tril", CALL(tril(x[0], -1))},
        {"topk", CALL(topk(x[0], 2).first)},
        {"topk smallest", CALL(topk(x[0], 2, 0, {.largest = false}).first)},
        {"prod", CALL(prod(x[0], 1))},
        {"prod of two axes", CALL(prod(x[0], {0, -1}, {.keepdims = true}))},
        {"unfold", CALL(unfold(x[0], {2, 3}, window))},
        {"fold", CALL(fold(x[0], {3, 2}, {2, 3}, window))},
        {"imrotate", CALL(imrotate(x[0], x[1]))},
        {"imrotate by a number", CALL(imrotate(x[0], 0.4))},
        {"rsqrt", CALL(rsqrt(x[0]))},
        {"atan2", CALL(atan2(x[0], x[1]))},
        {"lgamma", CALL(lgamma(x[0]))},
        {"norm", CALL(norm(x[0], {0, -1}))},
        {"cumprod", CALL(cumprod(x[0], -1))},
        {"cumprod 0", CALL(cumprod(x[0], 0))},
        {"roll", CALL(roll(x[0], {5, -1}, {-1, 0}))},
        {"split", CALL(cat({split(x[0], {1, 0, 3}, 1)[2], split(x[0], {1, 3}, -1)[0]}, 1))},
        {"rms_norm", CALL(rms_norm(x[0], x[1]))},
        {"rms_norm bare", CALL(RMSNorm(4, {.affine = false, .eps = 0.1})(x[0]))},
        {"PReLU", by_prelu},
        {"PReLU shared", by_prelu},
        {"rotary", CALL(rotary_embedding(x[0], {.nheads = 2}))},
        {"rotary late", CALL(rotary_embedding(x[0], {.offset = 100000, .base = 50, .interleaved = true}))},
        {"kv_heads",
         CALL(dot_product_attention(x[0], x[1], x[2], {.nheads = 4, .kv_heads = 2}, {.causal = true}).first)},
        {"stft", CALL(stft(x[0], {.n_fft = 8, .window = hann(8, x[0])}))},
        {"stft odd", CALL(stft(x[0], {7, 3, hann(4, x[0], false), false, true}))},
        {"stft by its window", CALL(stft(x[0], {6, 5, x[1]}))},
        {"istft", CALL(istft(x[0], {.n_fft = 8, .window = hann(8, x[0])}))},
        {"istft odd", CALL(istft(x[0], {5, 3, {}, false, true, 9}))},
    };
    for (const std::string equation : {"bij,bkj->bik", "ii", "i,j", "ij,ij->i", "...i,ij,j...->...", "iji,kj->kj"}) {
        table["einsum " + equation] = CALL(einsum(equation, x));
    }
    for (const double power : {1.0, 2.0, 0.5}) {
        table[detail::text("spectrogram ", power)] =
            CALL(spectrogram(x[0], {1, 6, 3, hann(6, x[0]), true, power, false, true}));
    }
    const Tensor index = places({5, 2}, {2, 0, 2, 0, 0, 3, 2, 0, 0, 3});
    int code = 0;
    for (const std::string name : {"add", "mean", "multiply", "max", "min"}) {
        const auto op = static_cast<ScatterOp>(code++);
        table["scatter_into " + name] = CALL(scatter_into(op, x[0], x[1], 0, index));
        table["scatter_into " + name + " without self"] = CALL(scatter_into(op, x[0], x[1], 0, index, {false}));
    }
    for (const bool align : {false, true}) {
        table[detail::text("affine_grid ", +align, " 2")] = CALL(affine_grid(x[0], {2, 1, 2, 3}, {align}));
        table[detail::text("affine_grid ", +align, " 3")] =
            CALL(affine_grid(x[0], {1, 1, 3, align ? 2 : 1, 2}, {align}));
        for (int both = 0; both < 9; ++both) {
            const GridSampleOptions options{static_cast<Interpolation>(both / 3), static_cast<GridPadding>(both % 3),
                                            align};
            for (int axes = 2; axes <= (options.mode == Interpolation::cubic ? 2 : 3); ++axes) {
                table[detail::text("grid_sample ", both / 3, ' ', both % 3, ' ', +align, ' ', axes)] =
                    CALL(grid_sample(x[0], x[1], options));
            }
        }
    }
    return table;
}

}  // namespace

BOOST_AUTO_TEST_CASE(values_and_gradients_are_pytorchs) { check_reference_values("ops.jsonl", calls()); }
BOOST_AUTO_TEST_CASE(second_derivatives_agree_with_differences) { check_second_derivatives("ops.jsonl", calls()); }
BOOST_AUTO_TEST_CASE(plans_and_bare_shapes_give_the_same) { check_plans_and_shapes("ops.jsonl", calls()); }

BOOST_AUTO_TEST_SUITE_END()
