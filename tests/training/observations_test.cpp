// Folds, mapped and balanced data, weighted draws, ragged batches, and the kinds of data that a loader takes.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/data_loader.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/mapobs.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/subsets.hpp>
#include <fluxnn/xtensor.hpp>

#include <set>

#include "support/check.hpp"
#include "support/epochs.hpp"

BOOST_AUTO_TEST_SUITE(observations_test)

using namespace fluxnn;
using namespace test;

namespace {

using Numbers = std::vector<double>;

struct Counting {
    std::int64_t size() const { return 7; }
    std::int64_t operator[](std::int64_t i) const { return i; }
};

Tensor integers(const Numbers& list) { return values({list.size()}, list, DType::int64); }

}  // namespace

BOOST_AUTO_TEST_CASE(folds_hold_out_each_observation_once) {
    const Tensor x = arange(7, on_device());
    const auto folds = kfolds(std::tuple{x, -x}, 3);
    BOOST_TEST(holds(std::get<0>(folds[0].second), {0, 1, 2}));
    BOOST_TEST(holds(std::get<1>(folds[1].first), {0, -1, -2, -5, -6}));
    BOOST_TEST(holds(std::get<0>(folds[2].second), {5, 6}));

    Numbers held_out;
    for (const auto& [training, validation] : kfolds(Counting(), 3, {.shuffle = true, .seed = 1})) {
        Numbers all = epoch_of(DataLoader(validation));
        held_out.insert(held_out.end(), all.begin(), all.end());
        std::ranges::copy(epoch_of(DataLoader(training)), std::back_inserter(all));
        BOOST_TEST(std::ranges::is_permutation(all, x.to_vector<double>()));
    }
    BOOST_TEST((std::ranges::is_permutation(held_out, x.to_vector<double>()) && !std::ranges::is_sorted(held_out)));
    BOOST_TEST(throws<ArgumentError>([&] { kfolds(x, 8); }, "number of observations, 7, got 8"));
    BOOST_TEST(throws<ArgumentError>([&] { kfolds(x, 1); }, "kfolds"));
    BOOST_TEST(throws<ArgumentError>([&] { folds[3]; }, "3 folds"));
}

BOOST_AUTO_TEST_CASE(a_shuffle_keeps_the_parts_together) {
    const Tensor x = arange(7, on_device());
    const auto [first, second] = shuffleobs(std::tuple{x, -x}, {.seed = 1});
    const Numbers order = first.to_vector<double>();
    BOOST_TEST((std::ranges::is_permutation(order, x.to_vector<double>()) && !std::ranges::is_sorted(order)));
    BOOST_TEST(holds(-second, order));
    BOOST_TEST(epoch_of(DataLoader(shuffleobs(Counting(), {.seed = 1}))) == order);
}

BOOST_AUTO_TEST_CASE(windows_slide_along_a_series) {
    const Tensor x = arange(8, on_device());
    BOOST_TEST(epoch_of(DataLoader(slidingwindow(x, 3, {.stride = 2}), {.batchsize = 2})) ==
               (Numbers{0, 1, 2, 2, 3, 4, 4, 5, 6}));
    const auto pairs = slidingwindow(std::tuple{x, -x}, 7);
    BOOST_TEST(pairs.size() == 2);
    BOOST_TEST(holds(std::get<1>(pairs[1]), {-1, -2, -3, -4, -5, -6, -7}));
    BOOST_TEST(throws<ArgumentError>([&] { pairs[2]; }, "none at index 2"));
    BOOST_TEST(throws<ShapeError>([&] { slidingwindow(x, 9); }, "a window of 9 does not fit in 8 rows"));
    BOOST_TEST(throws<ArgumentError>([&] { slidingwindow(x, 2, {.stride = 0}); }, "slidingwindow: stride"));
}

BOOST_AUTO_TEST_CASE(mapobs_is_lazy_and_draws_from_the_loaders_generator) {
    int calls = 0;
    const auto sums = mapobs(
        [&](const Tensor& a, const Tensor& b) {
            ++calls;
            return sum(a) + b;
        },
        std::tuple{values({2, 2}, {1, 2, 3, 4}), values({2}, {10, 20})});
    BOOST_TEST(holds(sums[1], {27}));
    BOOST_TEST(calls == 1);
    BOOST_TEST(epoch_of(DataLoader(sums, {.batchsize = 2})) == (Numbers{13, 27}));
    BOOST_TEST(throws<ArgumentError>([&] { sums[-1]; }, "none at index -1"));

    const auto pairs = mapobs([](std::int64_t i) { return std::pair{i, 2 * i}; }, Counting());
    BOOST_TEST(mapobs([](const auto& pair) { return pair.second; }, pairs)[3] == 6);

    const auto noise = mapobs([](std::int64_t, const Rng& rng) { return rand({}, {.rng = rng}); }, Counting());
    const auto negated = mapobs([](const Tensor& x) { return -x; }, noise);
    const Numbers drawn = epoch_of(DataLoader(noise, {.seed = 1}));
    BOOST_TEST(std::set(drawn.begin(), drawn.end()).size() == 7U);
    BOOST_TEST(holds(-*DataLoader(negated, {.batchsize = 7, .seed = 1, .workers = 0}).begin(), drawn, 0));
    BOOST_TEST(Rng().state().draws == 0U);
}

BOOST_AUTO_TEST_CASE(oversample_repeats_rare_observations_evenly) {
    const Tensor classes = integers({5, 5, 2, 5, 5, 2, 5, 9});
    const auto [rows, labels] = oversample(arange(8, on_device()), classes, {.seed = 1});
    const Numbers picked = rows.to_vector<double>();
    const auto times = [&](double row) { return std::ranges::count(picked, row); };
    BOOST_TEST((picked.size() == 15U && times(0) == 1 && times(7) == 5 && times(2) * times(5) == 6));
    for (std::size_t i = 0; i < picked.size(); ++i) {
        BOOST_TEST(labels.to_vector<int>()[i] == classes.to_vector<int>()[picked[i]]);
    }
    const auto [x, y] = oversample(std::tuple{arange(8), classes}, {.fraction = 0.4, .shuffle = false});
    BOOST_TEST(holds(x, {0, 1, 2, 3, 4, 5, 6, 7, 7}));
    BOOST_TEST(oversample(Counting(), integers({0, 0, 0, 0, 0, 0, 1})).first.size() == 12);
    BOOST_TEST(oversample(integers({0, 1, 0}) + (std::int64_t{1} << 60)).size() == 4);
    BOOST_TEST(oversample(xt::xarray<float>{1, 2, 3}, xt::xarray<int>{0, 0, 1}).second.size() == 4);

    BOOST_TEST(throws<ShapeError>([] { oversample(ones({2, 3}), ones({2, 3})); }, "onecold"));
    BOOST_TEST(throws<ArgumentError>([] { oversample(values({2}, {0, NAN})); }, "observation 1 has nan"));
    BOOST_TEST(throws<ArgumentError>([&] { oversample(classes, {.fraction = 2}); }, "fraction"));
}

BOOST_AUTO_TEST_CASE(a_loader_draws_in_proportion_to_its_weights) {
    const Tensor x = arange(4, on_device());
    const Tensor weights = values({4}, {1, 0, 3, 4});
    const DataLoader loader(x, {.batchsize = 3000, .seed = 1, .weights = weights, .samples = 8000});
    const Numbers first = epoch_of(loader);
    BOOST_TEST((loader.size() == 3 && std::ranges::count(first, 1) == 0));
    for (const auto& [row, expected] : {std::pair{0, 1000}, {2, 3000}, {3, 4000}}) {
        BOOST_TEST(std::abs(std::ranges::count(first, row) - expected) < 180);  // four standard deviations at most
    }
    BOOST_TEST(epoch_of(loader) != first);
    loader.seek(0, 1);
    BOOST_TEST(epoch_of(loader) == Numbers(first.begin() + 3000, first.end()));

    // Two draws miss the lightest with probability 3/8 4/5 + 4/8 3/4 = 0.675.
    const DataLoader pairs(arange(4), {.batchsize = 2, .weights = weights, .samples = 2, .replacement = false});
    int misses = 0;
    for (int epoch = 0; epoch < 1000; ++epoch) {
        const Numbers pair = epoch_of(pairs);
        BOOST_TEST((pair[0] != pair[1] && std::ranges::count(pair, 1) == 0));
        misses += std::ranges::count(pair, 0) == 0 ? 1 : 0;
    }
    BOOST_TEST(std::abs(misses - 675) < 60);

    const auto noise = mapobs([](const Tensor&, const Rng& rng) { return rand({}, {.rng = rng}); }, zeros({2}));
    const Numbers twice = epoch_of(DataLoader(noise, {.weights = tensor({2}, {1, 0})}));
    BOOST_TEST(twice[0] != twice[1]);

    BOOST_TEST(throws<ShapeError>([&] { DataLoader(x, {.weights = ones({3})}); }, "the weights"));
    BOOST_TEST(throws<ArgumentError>([&] { DataLoader(x, {.weights = weights - 1}); }, "observation 1 has -1"));
    BOOST_TEST(throws<ArgumentError>([&] { DataLoader(x, {.weights = zeros({4})}); }, "0 of the weights"));
    BOOST_TEST(throws<ArgumentError>([&] { DataLoader(x, {.weights = weights, .replacement = false}); }, "without"));
    BOOST_TEST(throws<ArgumentError>([&] { DataLoader(x, {.samples = 2}); }, ".weights"));
}

BOOST_AUTO_TEST_CASE(batchseq_pads_at_the_end_and_gives_the_lengths) {
    const std::vector<Tensor> parts{values({2, 1}, {1, 2}), values({2, 2}, {3, 4, 5, 6}), values({2, 0}, {})};
    const auto [x, lengths] = batchseq(parts, -1, -1);
    BOOST_TEST(close(x, values({3, 2, 2}, {1, -1, 2, -1, 3, 4, 5, 6, -1, -1, -1, -1})));
    BOOST_TEST(holds(lengths, {1, 2, 0}));
    BOOST_TEST((lengths.dtype() == DType::int64 && lengths.device() == device()));
    const auto loss = [](const std::vector<Tensor>& all) { return sum(square(batchseq(all, 7, 1).first)); };
    BOOST_TEST(holds(gradient(loss, parts)[parts[0]], {2, 4}));

    BOOST_TEST(throws<ShapeError>([&] { batchseq(parts); }, "sequence 1 (2, 2)"));
    BOOST_TEST(throws<ArgumentError>([] { batchseq({}); }, "at least one"));
    BOOST_TEST(throws<ArgumentError>([] { batchseq({arange(1), arange(2)}, 0.5); }, "batchseq"));
}

BOOST_AUTO_TEST_CASE(a_loader_pads_the_parts_that_are_marked) {
    const auto tagged = mapobs(
        [](std::int64_t i) {
            return std::tuple{Padded{ones({i, 2}, on_device())}, i, Padded{arange(3 - i % 3), -100}};
        },
        Counting());
    const auto [x, lengths, y, tags, tag_lengths] = *DataLoader(tagged, {.batchsize = 3, .device = device()}).begin();
    BOOST_TEST(close(x, values({3, 2, 2}, {0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1})));
    BOOST_TEST((holds(lengths, {0, 1, 2}) && holds(y, {0, 1, 2}) && holds(tag_lengths, {3, 2, 1})));
    BOOST_TEST(holds(tags, {0, 1, 2, 0, 1, -100, 0, -100, -100}));
    BOOST_TEST(tag_lengths.device() == device());

    const DataLoader misfits(std::vector{Padded{ones({1, 2})}, Padded{ones({4, 3})}}, {.batchsize = 2});
    BOOST_TEST(throws<ShapeError>([&] { misfits.begin(); }, "observation 1, which is float32(4, 3)"));
    for (const Padded& other : {Padded{ones({2, 2}), -1}, Padded{ones({2, 2}), 0, 1}}) {
        const DataLoader mixed(std::vector{Padded{ones({2, 2})}, other}, {.batchsize = 2});
        BOOST_TEST(throws<ArgumentError>([&] { mixed.begin(); }, "different values or axes"));
    }
    const DataLoader unmarked(std::vector{ones({1}), ones({2})}, {.batchsize = 2});
    BOOST_TEST(throws<ShapeError>([&] { unmarked.begin(); }, "Padded"));
}

BOOST_AUTO_TEST_CASE(xtensor_arrays_and_labelled_images_are_data) {
    const xt::xarray<float, xt::layout_type::column_major> table{{1, 2}, {3, 4}, {5, 6}};
    const xt::xarray<int> classes{7, 8, 9};
    BOOST_TEST(epoch_of(DataLoader(table, {.batchsize = 2})) == (Numbers{1, 2, 3, 4, 5, 6}));
    const auto [x, y] = *DataLoader(std::tuple{2 * table, classes}, {.batchsize = 2, .device = device()}).begin();
    BOOST_TEST(close(x, values({2, 2}, {2, 4, 6, 8})));
    BOOST_TEST((holds(y, {7, 8}) && y.dtype() == DType::int64));
    BOOST_TEST(holds(splitobs(table).second, {5, 6}));
    BOOST_TEST(epoch_of(DataLoader(std::vector{classes, classes})) == (Numbers{7, 8, 9, 7, 8, 9}));

    const LabelledImages set{zeros({3, 1, 2, 2}), integers({4, 5, 6})};
    const LabelledImages rest = splitobs(set, {.at = 0.3}).second;
    const std::tuple<Tensor, Tensor> batch = *DataLoader(rest, {.batchsize = 2}).begin();
    BOOST_TEST((std::get<0>(batch).shape() == Shape{2, 1, 2, 2} && holds(std::get<1>(batch), {5, 6})));
}

BOOST_AUTO_TEST_SUITE_END()
