#include <fluxnn/arithmetic.hpp>
#include <fluxnn/augment.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include <numbers>

#include "support/gradients.hpp"
#include "support/plans.hpp"

BOOST_AUTO_TEST_SUITE(augment_test)

using namespace fluxnn;
using namespace test;

namespace {

constexpr int batch = 4000;
constexpr double chance = 0.03;  // four standard deviations of a share of the batch

/// A batch of one image.
Tensor copies(const Shape& image, const std::vector<double>& cells, DType dtype = DType::float32) {
    Shape shape = image;
    shape.insert(0, batch);
    return broadcast_to(values(image, cells, dtype), shape);
}

double share(const Tensor& holds) { return mean(f64(holds)).item<double>(); }

double share_equal_to(const Tensor& images, const std::vector<double>& cells) {
    return share(min(flatten(images) == values({cells.size()}, cells, images.dtype()), 1));
}

Tensor all_of_them(const Tensor& x, const Rng& rng) {
    const Tensor cut = random_crop(x, {3, 2}, {.pad = 1, .pad_mode = PadMode::reflect, .rng = rng});
    const Tensor turned = random_rotation(random_flip(cut, {.rng = rng}), 1, {.rng = rng});
    return mixup(turned, turned, {.rng = rng}).second;
}

}  // namespace

#define REFUSES(Kind, call, part) BOOST_TEST(throws<Kind>([&] { call; }, part))

BOOST_AUTO_TEST_CASE(every_window_is_as_likely) {
    const Tensor x = copies({1, 2, 2}, {1, 2, 3, 4}, DType::uint8);
    const Tensor y = random_crop(x, 2, {.pad = {1, 0, 0, 1}, .rng = Rng(1)});
    double total = 0;
    for (const std::vector<double>& window : {std::vector{0., 0., 1., 2.}, {0, 0, 2, 0}, {1, 2, 3, 4}, {2, 0, 4, 0}}) {
        BOOST_TEST(std::abs(share_equal_to(y, window) - 0.25) < chance);
        total += share_equal_to(y, window);
    }
    BOOST_TEST(std::abs(total - 1) < 1e-12);
}

BOOST_AUTO_TEST_CASE(a_share_of_the_images_is_mirrored) {
    const Tensor x = copies({1, 2, 2}, {1, 2, 3, 4});
    const Tensor y = random_flip(x, {.p = 0.2, .rng = Rng(1)});
    BOOST_TEST(std::abs(share_equal_to(y, {2, 1, 4, 3}) - 0.2) < chance);
    BOOST_TEST(std::abs(share_equal_to(y, {1, 2, 3, 4}) - 0.8) < chance);
    BOOST_TEST(share_equal_to(random_flip(x, {.axis = 2, .p = 1}), {3, 4, 1, 2}) == 1);
}

BOOST_AUTO_TEST_CASE(angles_are_uniform_within_the_limit) {
    // On a ramp that rises downwards, the cell right of the centre shows the sine of the angle.
    const Tensor y = random_rotation(copies({1, 3, 3}, {-1, -1, -1, 0, 0, 0, 1, 1, 1}), 0.8, {.rng = Rng(1)});
    const Tensor angles = asin(selectdim(flatten(y), 1, 5));
    BOOST_TEST(max(abs(angles)).item<double>() < 0.8001);
    for (const double below : {-0.4, 0.0, 0.4}) {
        BOOST_TEST(std::abs(share(angles < below) - (below + 0.8) / 1.6) < chance);
    }
}

BOOST_AUTO_TEST_CASE(mixup_blends_both_tensors_by_a_beta_share) {
    using Distribution = double (*)(double);
    const std::vector<std::pair<double, Distribution>> cases{
        {0.5, [](double t) { return 2 * std::asin(std::sqrt(t)) / std::numbers::pi; }},
        {1, [](double t) { return t; }},
        {2, [](double t) { return t * t * (3 - 2 * t); }},
        {1e-4, [](double) { return 0.5; }}};
    // In a blend of numbers and of their squares, the excess of the one over the other's square tells the share.
    const Tensor own = arange(batch, on_device(DType::float64));
    for (const auto& [alpha, distribution] : cases) {
        const auto [first, second] = mixup(own, square(own), {.alpha = alpha, .rng = Rng(1)});
        const Tensor moved = square(first - own);
        const Tensor kept = where(moved < 1e-4, 1, 1 - moved / (second - square(first) + moved));
        for (const double below : {0.1, 0.4, 0.7}) {
            BOOST_TEST(std::abs(share(kept < below) - distribution(below)) < chance);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_plan_draws_afresh_what_plain_calls_draw) {
    const Tensor x = randn({8, 2, 3, 3}, on_device());
    const Rng plain(5);
    const Rng recorded(5);
    detail::Planner planner;
    for (int step = 0; step < 4; ++step) {
        const auto program = [&] {
            const detail::Scoped pure(detail::context.forbids_reads, true);
            return Inputs{all_of_them(x, recorded)};
        };
        BOOST_TEST(identical(planned(planner, program), {all_of_them(x, plain)}));
    }
    BOOST_TEST(!close(all_of_them(x, plain), all_of_them(x, plain)));
    BOOST_TEST(close(all_of_them(x, Rng(1)), f32(all_of_them(channels_last(f64(cpu(x))), Rng(1))), 1e-5));
    BOOST_TEST(
        differentiates([](const Inputs& in) { return all_of_them(in[0], Rng(1)); }, random_inputs({{2, 1, 3, 3}})));
    BOOST_TEST(all_of_them(slice(x, 0, 0, 0), plain).shape() == (Shape{0, 2, 3, 2}));
}

BOOST_AUTO_TEST_CASE(bad_input_is_refused_by_name) {
    const Tensor x = zeros({2, 1, 3, 3}, on_device());
    REFUSES(ShapeError, random_crop(x, 6, {.pad = 1}), "random_crop: a window of (6, 6) does not fit");
    REFUSES(ArgumentError, random_crop(x, {1, 1, 1}), "random_crop: size takes one integer");
    REFUSES(ShapeError, random_flip(flatten(x)), "random_flip: expected a batch");
    REFUSES(ShapeError, random_crop(selectdim(x, 0, 0), 2), "For one image use unsqueeze(x, 0)");
    REFUSES(ArgumentError, random_flip(x, {.axis = -4}), "axis 0 is the batch");
    REFUSES(ArgumentError, random_flip(x, {.p = 2}), "p must be between 0 and 1");
    REFUSES(ArgumentError, random_rotation(x, -1), "random_rotation: the limit");
    REFUSES(ArgumentError, random_rotation(x, 30), "in radians");
    REFUSES(ArgumentError, random_rotation(x > 0, 1), "random_rotation: expected float32");
    REFUSES(ArgumentError, mixup(x, arange(2, on_device(DType::int64))), "onehotbatch");
    REFUSES(ShapeError, mixup(x, slice(x, 0, 1)), "as many observations as targets");
    REFUSES(ArgumentError, mixup(x, x, {.alpha = 0}), "mixup: alpha");
}

BOOST_AUTO_TEST_CASE(a_nearest_quarter_turn_takes_no_cell_twice) {
    // As Pillow's Image.rotate(90, NEAREST) gives.
    const Tensor x = values({1, 1, 3, 4}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
    const std::vector<double> expected{4, 8, 12, 0, 3, 7, 11, 0, 2, 6, 10, 0};
    const RotateOptions nearest{.method = Interpolation::nearest};
    BOOST_TEST(holds(imrotate(x, std::numbers::pi / 2, nearest), expected));
    BOOST_TEST(holds(imrotate(x, values({1}, {std::numbers::pi / 2}), nearest), expected));
}

BOOST_AUTO_TEST_SUITE_END()
