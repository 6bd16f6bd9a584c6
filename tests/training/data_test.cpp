#include <fluxnn/data_loader.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "support/check.hpp"
#include "support/epochs.hpp"

BOOST_AUTO_TEST_SUITE(data_test)

using namespace fluxnn;
using namespace test;

namespace {

using Numbers = std::vector<double>;

struct Squares {
    std::int64_t size() const { return 100; }
    Tensor operator[](std::int64_t i) const { return tensor({2}, {i, i * i}); }
};

}  // namespace

BOOST_AUTO_TEST_CASE(batches_slice_axis_0_of_every_tensor) {
    const Tensor x = values({5, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
    std::vector<Tensor> seen;
    for (const auto& [a, b] : DataLoader(std::tuple{x, arange(5)}, {.batchsize = 2, .device = device()})) {
        seen.insert(seen.end(), {a, b});
    }
    BOOST_TEST_REQUIRE(seen.size() == 6U);
    BOOST_TEST(holds(seen[2], {4, 5, 6, 7}));
    BOOST_TEST(close(seen[5], values({1}, {4}, DType::int64)));
    BOOST_TEST(seen[5].device() == device());
    BOOST_TEST(DataLoader(x, {.batchsize = 2, .partial = false}).size() == 2);
    BOOST_TEST(epoch_of(DataLoader(x, {.batchsize = 3, .partial = false})) == (Numbers{0, 1, 2, 3, 4, 5}));
    BOOST_TEST(epoch_of(DataLoader(zeros({0, 3}), {.shuffle = true})).empty());
    static_assert(std::ranges::input_range<DataLoader<Tensor>>);
}

BOOST_AUTO_TEST_CASE(batches_do_not_depend_on_layout_or_strides) {
    const Tensor x = rand({7, 3, 4}, on_device());
    const DataLoaderOptions options{.batchsize = 3, .shuffle = true, .seed = 1};
    const Numbers expected = epoch_of(DataLoader(x, options));
    const Tensor strided = detail::sliced_view(zeros({7, 3, 8}, on_device()), 2, 0, 4, 2);
    copyto(strided, x);
    BOOST_TEST(epoch_of(DataLoader(strided, options)) == expected);
    BOOST_TEST(epoch_of(DataLoader(detail::with_layout(x, Layout::channels_last), options)) == expected);
}

BOOST_AUTO_TEST_CASE(order_is_a_function_of_seed_and_epoch) {
    const Tensor x = arange(50, on_device());
    const DataLoader loader(x, {.batchsize = 8, .shuffle = true, .seed = 3});
    const Numbers first = epoch_of(loader);
    const Numbers second = epoch_of(loader);
    BOOST_TEST((loader.position() == DataPosition{2, 0}));
    BOOST_TEST(first != second);
    BOOST_TEST(std::ranges::is_permutation(second, x.to_vector<double>()));
    BOOST_TEST(epoch_of(DataLoader(x, {.batchsize = 8, .shuffle = true, .seed = 4})) != first);
    BOOST_TEST(Rng().state().draws == 0U);

    loader.seek(0);
    BOOST_TEST((*loader.begin()).shape() == Shape{8});
    BOOST_TEST((loader.position() == DataPosition{1, 0}));
    BOOST_TEST(epoch_of(loader) == second);
    loader.seek(1, 2);
    BOOST_TEST(epoch_of(loader) == Numbers(second.begin() + 16, second.end()));

    const Numbers drawn = epoch_of(DataLoader(x, {.shuffle = true}));
    BOOST_TEST(epoch_of(DataLoader(x, {.shuffle = true})) != drawn);
    seed(0);
    BOOST_TEST(epoch_of(DataLoader(x, {.shuffle = true})) == drawn);
}

BOOST_AUTO_TEST_CASE(the_position_names_what_comes_next_however_a_loop_ends) {
    const DataLoader loader(arange(8), {.batchsize = 2});
    for ([[maybe_unused]] const Tensor& batch : loader) {
        BOOST_TEST((loader.position() == DataPosition{0, 1}));
        BOOST_TEST(loader.batches_in_next_loop() == 4);
        break;
    }
    BOOST_TEST((loader.position() == DataPosition{1, 0}));
    loader.seek(5, 3);
    BOOST_TEST(loader.batches_in_next_loop() == 1);
    for ([[maybe_unused]] const Tensor& batch : loader) {
        loader.seek(2, 1);
        break;
    }
    BOOST_TEST((loader.position() == DataPosition{2, 1}));

    const DataLoader ragged(std::vector{zeros({2}), zeros({2}), zeros({2}), zeros({3})}, {.batchsize = 2});
    BOOST_TEST(throws<ShapeError>([&] { epoch_of(ragged); }));
    BOOST_TEST((ragged.position() == DataPosition{1, 0}));
}

BOOST_AUTO_TEST_CASE(bad_loaders_are_refused) {
    BOOST_TEST(throws<ShapeError>([] { DataLoader(std::tuple{zeros({3, 2}), zeros({4})}); }, "(3, 2) and (4)"));
    BOOST_TEST(throws<ShapeError>([] { DataLoader(zeros({})); }, "no axes"));
    BOOST_TEST(throws<ArgumentError>([] { DataLoader(zeros({3}), {.batchsize = 0}); }, "batchsize"));
    BOOST_TEST(throws<ArgumentError>([] { DataLoader(zeros({3})).seek(0, 4); }, "3 batches"));
    const DataLoader ragged(std::vector{zeros({2}), zeros({3})}, {.batchsize = 2});
    BOOST_TEST(throws<ShapeError>([&] { ragged.begin(); }, "observation 1, which is float32(3)"));
}

BOOST_AUTO_TEST_CASE(splitobs_keeps_observations_together) {
    const Tensor x = arange(10, on_device());
    const auto [head, tail] = splitobs(x, {.at = 0.8});
    BOOST_TEST(head.size() == 8);
    BOOST_TEST(holds(tail, {8, 9}));
    const auto [train, held_out] = splitobs(std::tuple{x, x}, {.at = 0.5, .shuffle = true});
    BOOST_TEST(close(std::get<0>(train), std::get<1>(train)));
    Numbers all = std::get<0>(train).to_vector<double>();
    std::ranges::copy(std::get<1>(held_out).to_vector<double>(), std::back_inserter(all));
    BOOST_TEST((std::ranges::is_permutation(all, x.to_vector<double>()) && !std::ranges::is_sorted(all)));
    const auto [most, rest] = splitobs(Squares(), {.at = 0.9});
    BOOST_TEST(most.size() == 90);
    BOOST_TEST(holds(*DataLoader(rest).begin(), {90, 8100}));
    BOOST_TEST(throws<ArgumentError>([&] { splitobs(x, {.at = 80}); }, "fraction"));
}

BOOST_AUTO_TEST_SUITE_END()
