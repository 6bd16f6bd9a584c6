// What PyTorch's cases leave out of indexing, dividing and resampling: integers, empty tensors, and refusals.
#include <fluxnn/activations.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/indexing.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/resampling.hpp>

#include <numbers>

#include "support/gradients.hpp"

BOOST_AUTO_TEST_SUITE(indexing_test)

using namespace fluxnn;
using namespace test;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor row(const std::vector<double>& list, DType dtype = DType::float32) { return values({list.size()}, list, dtype); }
Tensor whole(const std::vector<double>& list) { return row(list, DType::int64); }
Tensor blank(const Shape& shape) { return zeros(shape, on_device()); }

}  // namespace

#define REFUSES(Kind, call, part) BOOST_TEST(throws<Kind>([&] { call; }, part))

BOOST_AUTO_TEST_CASE(divisions_round_down_or_towards_zero) {
    for (const DType dtype : {DType::int64, DType::float32, DType::float64}) {
        const Tensor a = row({7, -7, 7, -7, 6, 0}, dtype);
        const Tensor b = row({2, 2, -2, -2, -3, -5}, dtype);
        BOOST_TEST(holds(floor_divide(a, b), {3, -4, -4, 3, -2, 0}, 0));
        BOOST_TEST(holds(remainder(a, b), {1, 1, -1, -1, 0, 0}, 0));
        BOOST_TEST(holds(trunc_divide(a, b), {3, -3, -3, 3, -2, 0}, 0));
        BOOST_TEST(holds(fmod(a, b), {1, -1, 1, -1, 0, 0}, 0));
        BOOST_TEST(holds(fmod(9, b + 0), {1, 1, 1, 1, 0, 4}, 0));
    }
    BOOST_TEST(holds(floor_divide(row({255, 254}, DType::uint8), 255), {1, 0}, 0));
    BOOST_TEST(
        holds(floor_divide(row({1, -1, 1}, DType::float64), row({0.1, 0, -inf}, DType::float64)), {9, -inf, -1}));
    constexpr std::int64_t least = std::numeric_limits<std::int64_t>::min();
    const Tensor lowest = full({}, least, on_device(DType::int64));
    BOOST_TEST(floor_divide(lowest, 3).item<std::int64_t>() == least / 3 - 1);
    BOOST_TEST(trunc_divide(lowest, -1).item<std::int64_t>() == least);
    BOOST_TEST(fmod(lowest, -1).item<std::int64_t>() == 0);
    REFUSES(ArgumentError, remainder(whole({1}), 0), "remainder: an integer was divided by 0");
    REFUSES(ArgumentError, floor_divide(whole({1}), whole({1, 0})), "divided by 0");
    REFUSES(ArgumentError, whole({1}) / 2, "expected float32 or float64");
    BOOST_TEST(holds(isinf(row({inf, -inf, not_a_number, 1})), {1, 1, 0, 0}));
    BOOST_TEST(holds(isinf(whole({1})), {0}));
}

BOOST_AUTO_TEST_CASE(a_scatter_starts_from_its_neutral_value) {
    const Tensor index = whole({2, 0, 2, 2});
    for (const DType dtype : {DType::float32, DType::int64}) {
        const Tensor x = row({-4, 5, 2, -5}, dtype);
        const double highest = dtype == DType::int64 ? 0x1p63 : inf;
        const auto by = [&](ScatterOp op) { return scatter(op, x, 0, index, 3); };
        BOOST_TEST(holds(by(ScatterOp::add), {5, 0, -7}));
        BOOST_TEST(holds(scatter_add(x, 0, index, 3), {5, 0, -7}));
        BOOST_TEST(holds(by(ScatterOp::mean), {5, 0, dtype == DType::int64 ? -3 : -7.0 / 3}));
        BOOST_TEST(holds(by(ScatterOp::multiply), {5, 1, 40}));
        BOOST_TEST(holds(by(ScatterOp::max), {5, -highest, 2}));
        BOOST_TEST(holds(by(ScatterOp::min), {5, highest, -5}));
        BOOST_TEST(holds(by(ScatterOp::replace), {5, 0, -5}));
        BOOST_TEST(by(ScatterOp::mean).dtype() == dtype);
    }
    BOOST_TEST(holds(scatter(ScatterOp::mean, row({250, 1, 252, 254}, DType::uint8), 0, index, 3), {1, 0, 252}));
    BOOST_TEST(holds(scatter(ScatterOp::max, row({0, 0, 1, 0}, DType::boolean), 0, index, 3), {0, 0, 1}));
    BOOST_TEST(holds(scatter(ScatterOp::max, row({1, 2, not_a_number, 3}), 0, index, 3), {2, -inf, not_a_number}));
    BOOST_TEST(holds(scatter(ScatterOp::multiply, blank({0, 2}), 0, whole({}), 1), {1, 1}));
    BOOST_TEST(holds(scatter_into(ScatterOp::mean, row({1, 2}), row({}), 0, whole({})), {1, 2}));
}

BOOST_AUTO_TEST_CASE(a_list_scatters_whole_slices) {
    const Tensor index = whole({2, 0, 2});
    for (int code = 0; code <= static_cast<int>(ScatterOp::replace); ++code) {
        const auto op = static_cast<ScatterOp>(code);
        const Function by_list = [&](const Inputs& x) { return scatter_into(op, x[0], x[1], -1, index); };
        const Inputs x = random_inputs({{2, 4}, {2, 3}});
        BOOST_TEST(close(by_list(x), scatter_into(op, x[0], x[1], 1, broadcast_to(index, {2, 3})), 0));
        BOOST_TEST(differentiates(by_list, x));
    }
}

BOOST_AUTO_TEST_CASE(integers_masks_and_empty_tensors_pass) {
    BOOST_TEST(holds(prod(row({200, 2}, DType::uint8)), {400}));
    BOOST_TEST(holds(prod(blank({0, 2}), 0), {1, 1}));
    BOOST_TEST(holds(tril(ones({2, 2}, on_device(DType::boolean))), {1, 0, 1, 1}));
    BOOST_TEST(holds(triu(ones({1, 2}, on_device()), std::numeric_limits<std::int64_t>::max()), {0, 0}));
    BOOST_TEST(holds(slice_scatter(whole({1, 2, 3}), 9, 0, 0, to_end, 2), {9, 2, 9}));
    BOOST_TEST(holds(slice_scatter(whole({1, 2}), 9, 0, 2), {1, 2}));
    BOOST_TEST(index_select(blank({3, 2}), 0, whole({})).shape() == (Shape{0, 2}));
    BOOST_TEST(index_select(blank({3, 2}), 0, values({}, {1}, DType::int64)).shape() == Shape{2});
    BOOST_TEST(repeat(blank({3, 2}), {0, 2}).shape() == (Shape{0, 4}));
    BOOST_TEST(holds(topk(row({1, 5, not_a_number, 5}), 3).second, {2, 1, 3}));
    BOOST_TEST(topk(blank({2, 3}), 0).first.shape() == (Shape{2, 0}));
    BOOST_TEST(grid_sample(blank({0, 2, 3, 3}), blank({0, 4, 5, 2})).shape() == (Shape{0, 2, 4, 5}));
    BOOST_TEST(unfold(blank({0, 2, 3}), {2}).shape() == (Shape{0, 4, 2}));
}

BOOST_AUTO_TEST_CASE(results_have_their_own_memory) {
    const Tensor x = row({1});
    for (const Tensor& y : {repeat(x, 1), repeat(x, 3), prod(x), slice_scatter(x, x, 0, 0)}) {
        copyto(y, zeros_like(y));
    }
    BOOST_TEST(holds(x, {1}));
}

BOOST_AUTO_TEST_CASE(a_product_with_unfolded_windows_is_a_convolution) {
    for (const Ints& kernel : {Ints{3}, Ints{2, 1, 3}}) {
        Shape image = Ints::filled(2 + kernel.size(), 4);
        Shape taps = kernel;
        taps.insert(0, 4);
        taps.insert(0, 3);
        const Inputs x = random_inputs({image, taps});
        const Tensor expected = conv(x[0], x[1], {.stride = 2, .pad = CausalPad()});
        const Tensor columns = unfold(x[0], kernel, {.stride = 2, .pad = CausalPad()});
        BOOST_TEST(close(reshape(matmul(flatten(x[1]), columns), expected.shape()), expected, 1e-12));
    }
}

BOOST_AUTO_TEST_CASE(sampling_keeps_far_points_and_infinite_cells_apart) {
    const Tensor line = values({1, 1, 3}, {inf, 2, 4});
    const Tensor points = values({1, 4, 1}, {0.5, -1e30, 1e30, not_a_number});
    BOOST_TEST(holds(grid_sample(line, points), {3, 0, 0, not_a_number}));
    const Tensor labels = values({1, 1, 2, 2}, {1, 2, 3, 4}, DType::int64);
    BOOST_TEST(holds(imrotate(labels, std::numbers::pi / 2, {.method = Interpolation::nearest}), {2, 4, 1, 3}, 0));
    BOOST_TEST(holds(imrotate(f64(labels), std::numbers::pi), {4, 3, 2, 1}, 0));
}

BOOST_AUTO_TEST_CASE(bad_input_is_refused_by_name) {
    const Tensor x = blank({3, 2});
    const Tensor image = blank({1, 1, 3, 3});
    REFUSES(ArgumentError, index_select(x, 0, whole({3})), "index 3 is out of range");
    REFUSES(ArgumentError, index_select(x, 0, row({0})), "index_select: expected the index to be int64");
    REFUSES(ShapeError, slice_scatter(x, blank({3}), 0, 1), "slice_scatter");
    REFUSES(ArgumentError, slice_scatter(x, whole({1}), 0, 1), "slice_scatter: cannot mix");
    for (const ScatterOp op : {ScatterOp::add, ScatterOp::max, ScatterOp::replace}) {
        REFUSES(ArgumentError, scatter(op, x, 0, whole({0, -1, 1}), 2), "index -1 is out of range");
    }
    REFUSES(ShapeError, scatter(ScatterOp::add, x, 0, whole({0}), 2), "each of the 3 slices");
    REFUSES(ArgumentError, scatter(ScatterOp::add, x > 0, 0, whole({0, 0, 0}), 2), "scatter: expected numbers");
    REFUSES(ShapeError, scatter_into(ScatterOp::add, x, blank({1, 1}), 0, whole({0})), "on axis 0 only");
    REFUSES(ArgumentError, repeat(x, 2), "a count for each axis");
    REFUSES(ArgumentError, repeat(x, {1, -1}), "repeat: a count must be at least 0");
    REFUSES(ShapeError, repeat(x, {1 << 30, 1 << 30}), "repeat: shape");
    REFUSES(ShapeError, triu(row({1})), "triu: expected at least 2 axes");
    REFUSES(ShapeError, topk(x, 3), "topk: cannot take 3");
    REFUSES(ShapeError, glu(x, 0), "glu: expected an even length");
    REFUSES(ArgumentError, normalise(x, 0, {.eps = -1}), "normalise: eps");
    REFUSES(ArgumentError, asin(whole({1})), "asin: expected float32");
    REFUSES(ShapeError, unfold(image, {4, 1}), "unfold: the kernel spans 4");
    REFUSES(ShapeError, fold(blank({1, 4, 3}), {3, 3}, {2, 2}), "fold: expected the columns to have shape (1, 4, 4)");
    REFUSES(ShapeError, fold(blank({1, 5, 4}), {3, 3}, {2, 2}), "(N, C * 4, windows)");
    REFUSES(ShapeError, grid_sample(image, blank({1, 2, 3, 3})), "grid_sample: expected a grid");
    REFUSES(ArgumentError, grid_sample(image, f64(blank({1, 3, 3, 2}))), "grid_sample: cannot mix");
    REFUSES(ShapeError, affine_grid(blank({1, 3, 3}), image.shape()), "expected theta to have shape (1, 2, 3)");
    REFUSES(ShapeError, imrotate(blank({1, 3, 3}), 1), "imrotate: expected 4 axes");
    REFUSES(ArgumentError, imrotate(image, inf), "the angle must be finite");
    REFUSES(ArgumentError, imrotate(cast<std::uint8_t>(image), 1), "imrotate: expected float32");
}

BOOST_AUTO_TEST_CASE(a_mask_is_no_index) {
    const Tensor x = values({2}, {1, 2});
    BOOST_TEST(throws<ArgumentError>([&] { index_select(x, 0, x > 1); }, "where(mask, a, b)"));
}

BOOST_AUTO_TEST_SUITE_END()
