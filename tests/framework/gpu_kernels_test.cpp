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

}  // namespace

BOOST_AUTO_TEST_CASE(reductions_by_one_lane_a_warp_a_team_and_many_teams) {
    for (const Shape& shape : {Shape{300, 3, 1}, Shape{5, 131, 1}, Shape{2, 9001, 1}, Shape{3, 4, 1027},
                               Shape{1, 5000, 2}, Shape{2, 700, 37}, Shape{1, 1500, 16}}) {
        BOOST_TEST_INFO_SCOPE(shape);
        check_against_general(
            [](const Inputs& t) {
                const Tensor images = permutedims(t[0], {0, 2, 1});
                return mean(t[0], {1}) + max(t[0], {1}) * min(t[0], {1}) +
                       mean(square(group_norm(images, images.shape()[1]) + 1) * images, {2});
            },
            {randn(shape) + 2});
    }
}

BOOST_AUTO_TEST_CASE(a_variance_keeps_its_digits_far_from_zero) {
    const Tensor signs = test::values({2}, {-1, 1});
    const Tensor x = reshape(broadcast_to(unsqueeze(signs, 1), {5000, 2, 4}), {10000, 4}) + 1e6;
    const BatchNormalised result = batch_norm(x, {}, {}, 0, identity);
    BOOST_TEST(holds(result.mean, std::vector(4, 1e6)));
    BOOST_TEST(holds(result.variance, std::vector(4, 1.0)));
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
    for (const Shape& shape : {Shape{70, 3}, Shape{9, 200}, Shape{2, 3001}}) {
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

BOOST_AUTO_TEST_CASE(norms_of_gradients_that_fill_several_teams_and_tables) {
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
