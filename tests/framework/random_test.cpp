

#include <cmath>
#include <numeric>

#include "support/check.hpp"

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

BOOST_AUTO_TEST_SUITE(random_test)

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

BOOST_AUTO_TEST_SUITE_END()
