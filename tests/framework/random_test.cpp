

#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/backend.hpp>

#include <cmath>
#include <map>
#include <numeric>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(random_test)

using namespace fluxnn;
using namespace test;

namespace {

double moment(const Tensor& x, int power) {
    const std::vector<double> all = x.to_vector<double>();
    return std::accumulate(all.begin(), all.end(), 0.0,
                           [&](double total, double value) { return total + std::pow(value, power); }) /
           static_cast<double>(all.size());
}

}  // namespace

// The first known answer of Random123's philox4x32-10: a zero counter and key give 6627e8d5 e169c58d ...
BOOST_AUTO_TEST_CASE(the_generator_is_philox) {
    const std::uint64_t bits = Rng(0).bits();
    BOOST_TEST(bits == 0xe169c58d6627e8d5);
}

BOOST_AUTO_TEST_CASE(draws_depend_only_on_the_seed_and_their_order) {
    seed(5);
    const Tensor first = randn({100'000}, on_device());
    const Tensor second = randn({100'000}, on_device());
    const ThreadLimit one(1);
    const Rng own(5);
    BOOST_TEST(close(randn({100'000}, {.rng = own}), first));
    BOOST_TEST(close(randn({100'000}, {.rng = own}), second));
    BOOST_TEST(!close(first, second));
}

BOOST_AUTO_TEST_CASE(distributions_have_their_moments) {
    const Shape many{200'000};
    BOOST_TEST(std::abs(moment(rand(many, on_device()), 2) - 1.0 / 3) < 0.005);
    BOOST_TEST(std::abs(moment(randn(many, on_device()), 1)) < 0.01);
    BOOST_TEST(std::abs(moment(randn(many, on_device(DType::float64)), 4) - 3) < 0.1);
    BOOST_TEST(std::abs(moment(randint(-1, 2, many, {.device = device()}), 2) - 2.0 / 3) < 0.005);
    std::vector<int> order = randperm(1000, {.device = device()}).to_vector<int>();
    BOOST_TEST(!std::ranges::is_sorted(order));
    std::ranges::sort(order);
    BOOST_TEST(order == arange(1000).to_vector<int>());
}

BOOST_AUTO_TEST_CASE(every_permutation_is_as_likely) {
    constexpr int draws = 4800;
    std::map<std::vector<int>, int> counts;
    for (int i = 0; i < draws; ++i) {
        ++counts[randperm(4).to_vector<int>()];
    }
    double chi_squared = 0;
    for (const auto& [order, count] : counts) {
        chi_squared += std::pow(count - draws / 24.0, 2) / (draws / 24.0);
    }
    BOOST_TEST(counts.size() == 24U);
    BOOST_TEST(chi_squared < 49.7);  // the 99.9th percentile for 23 degrees of freedom
}

BOOST_AUTO_TEST_CASE(the_parallel_shuffle_equals_the_chain_of_swaps) {
    for (const int count : {0, 1, 2, 3, 17, 5000}) {
        const Tensor swapped = randperm(count, {.rng = Rng(count)});
        const detail::UseGeneralPath general;
        BOOST_TEST(close(randperm(count, {.device = device(), .rng = Rng(count)}), swapped, 0));
    }
}

BOOST_AUTO_TEST_CASE(no_use_of_a_seed_repeats_the_numbers_of_another) {
    constexpr int n = 4000;
    const auto places = [](const Tensor& order) { return argsort(order, 0); };
    const auto split = [](int count) {
        const auto [first, rest] = splitobs(arange(count), {.shuffle = true, .seed = 42});
        return cat({first, rest}, 0);
    };
    const auto batch = [](const auto& data, bool shuffle) {
        return *DataLoader(data, {.batchsize = n, .shuffle = shuffle, .seed = 42}).begin();
    };
    struct Noise {
        std::int64_t size() const { return n; }
        Tensor get(std::int64_t /*index*/, const Rng& rng) const { return rand({}, {.rng = rng}); }
    };
    Tensor slopes;
    seed(42);
    gradient([&](const Tensor& x) { return sum(slopes = rrelu(x)); }, -ones({n}));
    Tensors uses{rand({n}, {.rng = Rng(42)}), Dropout(0.5, {.active = true, .rng = Rng(42)})(ones({n})), slopes,
                 batch(Noise(), false)};
    for (const Tensor& order : {randperm(n, {.rng = Rng(42)}), split(n), batch(arange(n), true)}) {
        uses.insert(uses.end(), {order, places(order)});
    }
    uses.push_back(slice(places(split(n + 1)), 0, 0, n));
    const auto correlation = [](const Tensor& a, const Tensor& b) {
        const auto standard = [](const Tensor& x) { return (x - mean(x)) / sqrt(var(x)); };
        return std::abs(mean(standard(f64(a)) * standard(f64(b))).item<double>());
    };
    // Its standard deviation is 1 / sqrt(n), or 0.016.
    for (std::size_t i = 0; i < uses.size(); ++i) {
        for (std::size_t j = 0; j < i; ++j) {
            BOOST_TEST(correlation(uses[i], uses[j]) < 0.07, "uses " << j << " and " << i);
        }
    }
    BOOST_TEST(correlation(sample_categorical(zeros({n, 2}), {.rng = Rng(42)}),
                           onecold(rand({n, 2}, {.rng = Rng(42)}))) < 0.07);
}

BOOST_AUTO_TEST_SUITE_END()
