// Epochs, validation and their history, and splits that keep the classes' proportions.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(history_test)

using namespace fluxnn;
using namespace test;

namespace {

std::string listed(const std::vector<History::Point>& points) {
    return detail::comma_list(points, [](const History::Point& p) { return detail::text(p.step, ':', p.value); });
}

}  // namespace

BOOST_AUTO_TEST_CASE(train_validates_after_each_epoch) {
    const Tensor x = values({1}, {10});
    const auto loss = [](const Tensor& m, const Tensors& batch) { return sum(m * batch[0]); };
    const std::vector<Tensors> batches(2, {ones({1}, on_device())});
    std::ostringstream out;
    const TrainSummary summary = train(loss, x, batches, setup(Descent(), x),
                                       {.schedule = [](std::int64_t step) { return static_cast<double>(step); },
                                        .progress = {.out = &out},
                                        .epochs = 2,
                                        .validation =
                                            [&] {
                                                return Scores{{"loss", x.item<double>()}};
                                            }});
    BOOST_TEST(listed(summary.history["loss"]) == "1:10, 2:10, 3:9, 4:7");
    BOOST_TEST(listed(summary.history["validation loss"]) == "2:9, 4:4");
    BOOST_TEST((summary.loss == 8 && summary.steps == 4 && summary.samples == 4));
    BOOST_TEST(mentions(out.str(), "epoch 2/2  2/2  loss 8.000  validation loss 4.000"));
    BOOST_TEST(throws<ArgumentError>([&] { train(loss, x, batches, setup(Descent(), x), {.epochs = 0}); }, "epochs"));
    BOOST_TEST(throws<ArgumentError>([&] { summary.history["lost"]; }, "only loss, validation loss"));
}

BOOST_AUTO_TEST_CASE(a_history_is_drawn_with_its_names_as_text) {
    History history;
    history.add("a<b&c", 1, 4);
    history.add("a<b&c", 2, NAN);
    history.add("a<b&c", 11, 2);
    history.add("flat", 1, 0);
    history.add("nothing", 1, HUGE_VAL);
    const std::string plot = detail::text(history);
    BOOST_TEST(mentions(plot, "a<b&c (1 not finite)\n      4 |⠉"));
    BOOST_TEST(mentions(plot, "⣀\n         step 1"));
    const TemporaryFolder folder;
    write_svg(folder.path() / "run.svg", history);
    const std::string svg = read_text(folder.path() / "run.svg");
    BOOST_TEST(mentions(svg, ">a&lt;b&amp;c (1 not finite)<"));
    BOOST_TEST(mentions(svg, "points='0,0 600,180 '"));
    BOOST_TEST(throws<ArgumentError>([&] { history.add("\x1b[2J", 1, 0); }, "control"));
}

BOOST_AUTO_TEST_CASE(a_very_long_series_keeps_means) {
    History history;
    const std::string name = "x";
    for (int step = 0; step < (1 << 20) + 4; ++step) {
        history.add(name, step, step);
    }
    BOOST_TEST(history[name].size() == (1U << 19) + 2);
    BOOST_TEST((history[name][0].value == 0.5 && history[name].back().value == (1 << 20) + 2.5));
}

BOOST_AUTO_TEST_CASE(strata_keep_their_proportions) {
    const Tensor rows = arange(30);
    const Tensor classes = cast<std::int64_t>(rows >= 20) + cast<std::int64_t>(rows >= 25);  // 20, 5 and 5
    const auto counts = [&](const Tensor& part) { return bincount(index_select(classes, 0, part)); };
    for (const bool shuffle : {false, true}) {
        const auto [first, second] = splitobs(rows, {.at = 0.8, .shuffle = shuffle, .stratify = classes});
        BOOST_TEST(holds(counts(first), {16, 4, 4}));
        BOOST_TEST(close(sort(cat({first, second}, 0)), rows, 0));
        Tensors held_out;
        for (const auto& [training, validation] : kfolds(rows, 5, {.shuffle = shuffle, .stratify = classes})) {
            BOOST_TEST(holds(counts(validation), {4, 1, 1}));
            BOOST_TEST(close(sort(cat({training, validation}, 0)), rows, 0));
            held_out.push_back(validation);
        }
        BOOST_TEST(close(sort(cat(held_out, 0)), rows, 0));
    }
    BOOST_TEST(throws<ShapeError>([&] { splitobs(rows, {.stratify = arange(3)}); }, "one class for each of the 30"));
}

BOOST_AUTO_TEST_SUITE_END()
