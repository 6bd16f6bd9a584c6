#include <fluxnn/arithmetic.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/metrics.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(confusion_test)

using namespace fluxnn;
using namespace test;
using detail::text;

namespace {

Tensor classes(const std::vector<double>& list) { return values({list.size()}, list, DType::int64); }

}  // namespace

BOOST_AUTO_TEST_CASE(batches_add_up_and_print_as_a_table) {
    ConfusionMatrix confusion({"chat", "âne", "oiseau"});
    confusion.add(values({3, 3}, {9, 0, 0, 0, 9, 0, 0, 9, 0}), classes({0, 0, 1}));
    confusion.add(values({1, 1, 3}, {9, 0, 0}), values({1, 1, 3}, {0, 0, 1}), {.axis = -1});
    confusion.add(classes({0}), classes({0}));
    BOOST_TEST(close(confusion.counts(), values({3, 3}, {2, 1, 0, 0, 1, 0, 1, 0, 0})));
    BOOST_TEST(holds(confusion.recall(), {2.0 / 3, 1, 0}));
    BOOST_TEST(holds(confusion.precision(), {2.0 / 3, 0.5, NAN}));
    BOOST_TEST(confusion.accuracy() == 0.6);
    BOOST_TEST(text(confusion) ==
               "true \\ predicted   chat    âne  oiseau  recall\n"
               "chat                  2      1       0   66.7%\n"
               "âne                   0      1       0  100.0%\n"
               "oiseau                1      0       0    0.0%\n"
               "precision         66.7%  50.0%       -");
    BOOST_TEST(mentions(text(ConfusionMatrix({std::string(70, 'a'), "b"})), " 0  1  recall\n0 aaa"));
    BOOST_TEST(
        holds(ConfusionMatrix(2).add(values({2, 1}, {3, -1}) > 0, values({2, 1}, {0, 0})).counts(), {1, 1, 0, 0}));
}

BOOST_AUTO_TEST_CASE(a_bad_batch_counts_nothing) {
    ConfusionMatrix confusion(2);
    const Tensor target = classes({0, 1});
    BOOST_TEST(throws<ArgumentError>([&] { confusion.add(values({2, 2}, {1, 0, NAN, 0}), target); }, "sample 1"));
    BOOST_TEST(throws<ArgumentError>([&] { confusion.add(classes({0, 2}), target); }, "class 2"));
    BOOST_TEST(throws<ArgumentError>([&] { confusion.add(target, values({2}, {0, 0.5})); }, "class 0.5"));
    BOOST_TEST(throws<ShapeError>([&] { confusion.add(zeros({2, 3}), target); }, "scores for 2 classes"));
    BOOST_TEST(throws<ShapeError>([&] { confusion.add(zeros({2}), target); }, "pass logits > 0"));
    BOOST_TEST(throws<ShapeError>([&] { confusion.add(classes({0}), target); }, "the target"));
    BOOST_TEST(holds(confusion.counts(), {0, 0, 0, 0}));
    BOOST_TEST(throws<ArgumentError>([] { ConfusionMatrix(1 << 30); }, "2 to 10000 classes"));
}

BOOST_AUTO_TEST_SUITE_END()
