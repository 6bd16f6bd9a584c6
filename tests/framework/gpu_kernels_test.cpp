// The sizes at which a GPU's own kernels divide their work in another way, against the CPU's general path.
#include <fluxnn/fluxnn.hpp>

#include <numeric>

#include "support/plans.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(gpu_kernels_test)

using namespace fluxnn;
using test::check_against_general;
using test::holds;
using test::Inputs;
using test::on_device;

namespace {

Tensor beside(const Tensor& x, const Tensor& other) { return to(x, other.device()); }

boost::unit_test::precondition only_on_a_gpu() {
    return boost::unit_test::precondition(
        [](boost::unit_test::test_unit_id) { return test::device() != Device::cpu(); });
}

}  // namespace

BOOST_AUTO_TEST_CASE(reductions_by_one_lane_a_warp_a_block_and_many_blocks) {
    for (const Shape& shape :
         {Shape{300, 3, 1}, Shape{5, 131, 1}, Shape{2, 9001, 1}, Shape{3, 4, 1027}, Shape{1, 5000, 2},
          Shape{2, 700, 37}, Shape{1, 1500, 16}, Shape{40, 3, 8}, Shape{3, 5, 12}, Shape{1, 9000, 8}}) {
        BOOST_TEST_INFO_SCOPE(shape);
        check_against_general(
            [](const Inputs& t) {
                const Tensor images = permutedims(t[0], {0, 2, 1});
                return mean(t[0], {1}) + max(t[0], {1}) * min(t[0], {1}) +
                       mean(square(group_norm(images, images.shape()[1]) + 1) * images, {2});
            },
            // A few values that are all close would make the norm's gradient too sensitive to compare.
            {randn(shape) + 2 + where(unsqueeze(arange(shape[1]), 1) == 1, 5.0, 0.0)});
    }
}

BOOST_AUTO_TEST_CASE(a_variance_keeps_its_digits_far_from_zero) {
    const Tensor signs = test::values({2}, {-1, 1});
    const Tensor x = reshape(broadcast_to(unsqueeze(signs, 1), {5000, 2, 4}), {10000, 4}) + 1e6;
    const BatchNormalised result = batch_norm(x, {}, {}, 0, identity);
    BOOST_TEST(holds(result.mean, std::vector(4, 1e6)));
    BOOST_TEST(holds(result.variance, std::vector(4, 1.0)));
}

BOOST_AUTO_TEST_CASE(equal_values_have_no_variance_however_large) {
    for (const double value : {3.3e27, -3.3e27, 7.7e37}) {
        BOOST_TEST(holds(batch_norm(full({777, 1}, value, on_device()), {}, {}, 1, identity).variance, {0}, 0));
    }
}

BOOST_AUTO_TEST_CASE(views_that_do_not_start_or_end_on_a_pack) {
    for (const std::int64_t first : {0, 1, 4}) {
        for (const std::int64_t count : {4, 7}) {
            check_against_general(
                [&](const Inputs& t) {
                    const Tensor part = slice(t[0], 1, first, first + count);
                    return where(part > 0, part * slice(t[1], 0, 0, count), sum(part, {1}, {.keepdims = true}));
                },
                {randn({5, 12}), randn({8})});
        }
    }
}

BOOST_AUTO_TEST_CASE(rows_of_every_length_along_either_axis) {
    for (const Shape& shape : {Shape{70, 3}, Shape{9, 200}, Shape{2, 3001}, Shape{2, 9001}, Shape{5000, 3}}) {
        for (const std::int64_t axis : {0, 1}) {
            BOOST_TEST_INFO_SCOPE(shape << ", axis " << axis);
            const Tensor x = round(3 * randn(shape));  // with ties
            const Tensor classes = randint(0, shape[axis], {shape[1 - axis]});
            check_against_general(
                [&](const Inputs& t) {
                    return softmax(t[0], {axis}) + 0.1 * logsoftmax(t[0], {axis}) +
                           logitcrossentropy(t[0], beside(classes, t[0]), {.axis = axis});
                },
                {x});
            BOOST_TEST(test::close(argmax(to(x, test::device()), axis), argmax(x, axis), 0));
            BOOST_TEST(test::close(argmin(to(x, test::device()), axis), argmin(x, axis), 0));
        }
    }
}

BOOST_AUTO_TEST_CASE(scatter_with_short_and_long_runs) {
    for (const auto& [count, width, targets] :
         {std::array<std::int64_t, 3>{1, 3, 2}, {300, 5, 2}, {200, 2, 1000}, {6000, 1, 7}}) {
        for (const std::int64_t index_width : {std::int64_t{1}, width}) {
            const Tensor index = randint(0, targets, {count, index_width});
            check_against_general(
                [&, length = targets](const Inputs& t) {
                    return cat({scatter_add(t[0], 0, beside(index, t[0]), length),
                                transpose(scatter_add(transpose(t[0]), 1, transpose(beside(index, t[0])), length))},
                               0);
                },
                {rand({count, width})});
        }
    }
}

BOOST_AUTO_TEST_CASE(every_scatter_takes_a_run_that_fills_many_pieces) {
    const Tensor index = where(rand({700}) < 0.9, 2, randint(0, 5, {700}));
    for (const ScatterOp op : {ScatterOp::add, ScatterOp::multiply, ScatterOp::max, ScatterOp::min}) {
        const auto scattered = [&](const Inputs& t) { return scatter(op, t[0], 0, beside(index, t[0]), 5); };
        check_against_general(scattered, {1 + 0.01 * randn({700, 3})});
        const Tensor integers = 2 * randint(-9, 9, {700, 3}) + 1;
        BOOST_TEST(scattered({to(integers, test::device())}).to_vector<std::int64_t>() ==
                   scattered({integers}).to_vector<std::int64_t>());
    }
}

BOOST_AUTO_TEST_CASE(a_scatter_reports_an_index_that_is_out_of_range_in_a_line_of_any_length) {
    for (const std::int64_t count : {5, 900, 3000, 6000}) {
        for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{8}, std::int64_t{1} << 32}) {
            const Tensor index = to(where(arange(count) == 3, bad, randint(0, 8, {count})), test::device());
            BOOST_TEST(test::throws<ArgumentError>([&] { scatter_add(f32(index), 0, index, 8).to_vector<float>(); },
                                                   std::to_string(bad)));
        }
    }
}

BOOST_AUTO_TEST_CASE(sorts_of_every_length_are_stable_with_nan_last) {
    const Tensor special = tensor({6}, {0.0F, -0.0F, NAN, INFINITY, -INFINITY, -NAN});
    for (const Shape& shape : {Shape{200, 7}, Shape{3, 768}, Shape{2, 2816}, Shape{2, 2817}, Shape{1, 9000}}) {
        const Tensor whole = round(20 * randn(shape));
        const Tensor odd = where(rand(shape) < 0.1, gather(special, 0, randint(0, 6, {shape[1]})), whole);
        for (const Tensor& x : {odd, f64(odd) / 3, cast<std::int64_t>(whole * 1e12), whole > 0}) {
            for (const bool descending : {false, true}) {
                BOOST_TEST_INFO_SCOPE(shape << ' ' << x.dtype() << ' ' << descending);
                const auto found = transpose(argsort(transpose(to(x, test::device())), 0, {descending}));
                // The standard library's sort of each line, with ties in their first order.
                const std::vector<double> values = x.to_vector<double>();
                std::vector<std::int64_t> expected(values.size());
                for (std::int64_t start = 0; start < x.size(); start += shape[1]) {
                    const auto line = std::span(expected).subspan(start, shape[1]);
                    std::iota(line.begin(), line.end(), 0);
                    std::ranges::sort(line, [&](std::int64_t i, std::int64_t j) {
                        const double a = values[start + (descending ? j : i)];
                        const double b = values[start + (descending ? i : j)];
                        const bool is_tie = a == b || (std::isnan(a) && std::isnan(b));
                        return is_tie ? i < j : a < b || std::isnan(b);
                    });
                }
                BOOST_TEST((found.to_vector<std::int64_t>() == expected));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(running_sums_of_one_tile_and_of_many) {
    for (const std::int64_t length : {33, 1024, 1025, 1'100'000}) {
        const Tensor counts = arange(length, on_device(DType::int64)) + 1;
        BOOST_TEST(min(2 * cumsum(counts, 0) == counts * (counts + 1)).item<bool>());
    }
    const Tensor mask = rand({3, 2500}) < 0.5;
    BOOST_TEST(test::close(cumsum(to(mask, test::device()), 1), cumsum(mask, 1), 0));
    check_against_general([](const Inputs& t) { return cumsum(t[0], 0); }, {rand({2500, 3})});
}

BOOST_AUTO_TEST_CASE(long_reductions_of_integers_and_masks) {
    for (const Shape& shape : {Shape{3, 40, 2}, Shape{2, 513, 3}, Shape{1, 270'000, 1}}) {
        const Tensor x = randint(-(std::int64_t{1} << 40), std::int64_t{1} << 40, shape);
        for (const Tensor& values : {x, cast<std::uint8_t>(randint(1, 255, shape)), x > 0}) {
            for (const Ints& axes : {Ints{1}, Ints{0, 1}}) {
                BOOST_TEST_INFO_SCOPE(shape << ' ' << values.dtype() << ' ' << axes);
                const auto reduced = [&](const Tensor& v) {
                    return cat({sum(v, axes), cast<std::int64_t>(max(v, axes)), cast<std::int64_t>(min(v, axes))}, 0)
                        .to_vector<std::int64_t>();
                };
                BOOST_TEST(reduced(to(values, test::device())) == reduced(values));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(float32_sums_keep_their_digits_at_any_length) {
    const auto is_near = [](const Tensor& x, double exact) {
        return test::holds(f64(x) / exact, std::vector<double>(x.size(), 1),
                           test::device() == Device::cpu() ? 5e-6 : 2e-7);
    };
    const std::int64_t n = 3 << 19;
    const Tensor tenths = full({n}, 0.1, on_device());
    for (const std::int64_t columns : {1, 3, 64}) {
        BOOST_TEST(is_near(sum(reshape(tenths, {-1, columns}), {0}),
                           0.1F * static_cast<double>(n) / static_cast<double>(columns)));
    }
    // One value of 2^20 among zeros, and it comes first: the mean is 2^20 / n, and the variance 2^40 / n less its
    // square.
    const Tensor spike = where(arange(n, on_device()) == 0, 0x1p20, 0 * tenths);
    const BatchNormalised result = batch_norm(reshape(spike, {n, 1}), {}, {}, 0);
    BOOST_TEST(is_near(result.mean, 2.0 / 3));
    BOOST_TEST(is_near(result.variance, 0x1p21 / 3 - 4.0 / 9));
}

BOOST_AUTO_TEST_CASE(formulas_that_an_int_cannot_count, *only_on_a_gpu()) {
    const std::int64_t rows = (1 << 25) + 4;
    BOOST_TEST(holds(sum(broadcast_to(test::values({4}, {1, 2, 3, -1}), {rows, 4}), {0}) / rows, {1, 2, 3, -1}, 2e-7));
    const Tensor wide = detail::empty({(std::int64_t{1} << 31) + 1}, DType::boolean, test::device());
    const Tensor far_apart = detail::sliced_view(wide, 0, 0, 3, 1 << 30);
    copyto(far_apart, test::values({3}, {1, 0, 1}) > 0);
    BOOST_TEST(holds(where(far_apart, 5.0, test::values({3}, {1, 2, 3})), {5, 2, 5}));
}

BOOST_AUTO_TEST_CASE(max_pools_and_padding_with_every_size_of_pack) {
    for (const std::int64_t channels : {3, 6, 8}) {
        for (const std::int64_t side : {2, 3, 4}) {
            BOOST_TEST_INFO_SCOPE(channels << " channels, side " << side);
            check_against_general(
                [&](const Inputs& t) {
                    const Tensor padded = pad(channels_last(t[0]), {0, 0, 2 * (side - 2), 0, 1, 2, 0, 1});
                    return maxpool(padded, {side, side}, {.stride = 2, .pad = 1});
                },
                {round(2 * randn({2, channels, 7, 6}))});  // with ties
        }
    }
}

BOOST_AUTO_TEST_CASE(depthwise_convolutions_with_every_size_of_pack_and_uneven_padding) {
    for (const std::int64_t channels : {3, 6, 8}) {
        for (const std::int64_t stride : {1, 2, 3}) {
            BOOST_TEST_INFO_SCOPE(channels << " channels, stride " << stride);
            check_against_general(
                [&](const Inputs& t) {
                    auto layer =
                        Conv({3, 2}, {channels, channels}, relu,
                             {.stride = stride, .pad = Ints{0, 5, 2, 1}, .dilation = {2, 1}, .groups = channels});
                    layer.weight = t[1];
                    layer.bias = t[2];
                    return layer(t[0]);
                },
                {randn({2, channels, 7, 6}), randn({channels, 1, 3, 2}), randn({channels})});
        }
    }
}

BOOST_AUTO_TEST_CASE(attention_over_many_tiles_and_wide_heads) {
    for (const auto& [queries, keys, features, value_features] :
         {std::array<std::int64_t, 4>{200, 330, 33, 70}, {70, 65, 130, 8}, {17, 300, 64, 64}}) {
        for (const bool causal : {false, true}) {
            BOOST_TEST_INFO_SCOPE(queries << " queries, " << keys << " keys, " << causal);
            check_against_general(
                [&, offset = causal ? std::max<std::int64_t>(keys - queries, 0) : 0](const Inputs& t) {
                    return dot_product_attention(t[0], t[1], t[2], {1, 0.2, Rng(1)},
                                                 {.causal = causal, .offset = offset})
                        .first;
                },
                {3 * randn({1, queries, features}), randn({1, keys, features}), randn({1, keys, value_features})});
        }
    }
}

BOOST_AUTO_TEST_CASE(attention_ignores_whatever_lies_in_keys_that_no_query_sees) {
    const Tensor queries = randn({1, 5, 4}, on_device());
    const Tensor seen = randn({1, 5, 4}, on_device());
    const auto attend = [&](const Tensor& cache) {
        const auto loss = [&](const Tensor& q) {
            return sum(square(dot_product_attention(q, cache, cache, {}, {.causal = true, .offset = 0}).first));
        };
        return gradient(loss, queries)[queries];
    };
    BOOST_TEST(test::close(attend(cat({seen, full({1, 2, 4}, NAN, on_device())}, 1)), attend(seen)));
}

BOOST_AUTO_TEST_CASE(attention_takes_memory_that_is_linear_in_its_length) {
    const std::int64_t length = 1024;
    const Tensor x = randn({1, length, 4}, on_device());
    release_cached_memory(test::device());
    const MemoryStats before = memory_stats(test::device());
    gradient([](const Tensor& t) { return sum(dot_product_attention(t, t, t, {1, 0.1}, {.causal = true}).first); }, x);
    const MemoryStats after = memory_stats(test::device());
    // All that it used is in the cache now. The scores would take four bytes each.
    BOOST_TEST(after.bytes_cached - before.bytes_cached < static_cast<std::size_t>(length * length));
}

BOOST_AUTO_TEST_CASE(a_norm_takes_squares_that_float32_cannot_hold) {
    for (const double size : {1e-25, 1e25}) {
        const Tensors model{zeros({400}, on_device())};
        const Gradients found = gradient([&](const Tensors& all) { return sum(all[0] * size); }, model);
        const double limit = std::min(size, 1.0);
        update(setup(ClipNorm(limit), model), model, found);
        BOOST_TEST(holds(f64(model[0]) / limit, std::vector(400, -0.05), 1e-6));
    }
}

BOOST_AUTO_TEST_CASE(norms_of_gradients_that_fill_several_blocks_and_tables) {
    std::vector<std::int64_t> sizes(70, 9);
    std::ranges::copy(std::array{4096, 1, 10'000, 4225}, sizes.begin() + 58);
    for (const bool global : {false, true}) {
        Tensors model;
        for (const std::int64_t size : sizes) {
            model.push_back(zeros({size}, on_device()));
        }
        // Every element's gradient is 1, so a norm is the root of a count.
        const Gradients found = gradient([](const Tensors& all) { return sum(cat(all, 0)); }, model);
        update(setup(ClipNorm(1, {.global = global}), model), model, found);
        const std::int64_t total = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
        for (const Tensor& x : model) {
            const auto count = static_cast<double>(global ? total : x.size());
            BOOST_TEST(holds(x * std::sqrt(count), std::vector(x.size(), -1.0)));
        }
    }
}

BOOST_AUTO_TEST_CASE(a_long_formula_and_many_reductions_are_split_and_replayed) {
    const Tensor x = randn({40, 30}, on_device());
    const Tensors rows = unstack(randn({24, 30}, on_device()), 0);
    const test::Program program = [&] {
        Tensor y = x;
        Tensors results;
        for (const Tensor& row : rows) {
            y = sin(y * row + 1) - y;
            results.push_back(sum(y, {std::ssize(results) / 8 % 2}));
        }
        return results;
    };
    const Tensors expected = program();
    detail::Planner planner;
    for (int run = 0; run < 3; ++run) {
        BOOST_TEST(test::identical(test::planned(planner, program), expected));
    }
}

BOOST_AUTO_TEST_SUITE_END()
