// A replayed step does what a plain one does. The CPU never records, so there it checks these tests' own answers.
#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/replay.hpp>

#include <thread>

#include "support/check.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;

namespace {

using Tensors = std::vector<Tensor>;
using Arguments = std::span<const Tensor>;

Tensor plus(const Tensor& a, const Tensor& b) {
    Tensor sum = empty_like(a);
    backend_of(a).binary(sum, BinaryOp::add, a, b);
    return sum;
}

struct Fixture {
    Replayer replayer;
    Index replays_at_start = thread_counts.replays;

    Tensors run(Replayer::Step step, const Tensors& arguments = {}, Index key = 0) {
        return replayer.run(test::device(), {key}, arguments, step);
    }
    bool replayed(Index times) const {
        return thread_counts.replays - replays_at_start == (test::device() == Device::cpu() ? 0 : times);
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(replay_test, Fixture)

BOOST_AUTO_TEST_CASE(replays_read_new_arguments_and_give_fresh_results) {
    const Tensor total = zeros({2}, test::on_device());
    const auto accumulate = [&](Arguments x) {
        copyto(total, plus(total, x[0]));
        return Tensors{plus(total, total), {}};
    };
    Tensors results;
    for (const double value : {1, 2, 3, 4}) {
        const std::uint64_t version = version_of(total);
        results.push_back(run(accumulate, {test::values({2}, {value, -value}), {}})[0]);
        BOOST_TEST(version_of(total) > version);
    }
    copyto(total, test::values({2}, {100, 200}));
    results.push_back(run(accumulate, {sliced_view(test::values({4}, {1, 0, 2, 0}), 0, 0, 2, 2), {}})[0]);
    const std::vector<std::vector<double>> expected{{2, -2}, {6, -6}, {12, -12}, {20, -20}, {202, 404}};
    for (std::size_t i = 0; i < results.size(); ++i) {
        BOOST_TEST(test::holds(results[i], expected[i]));
    }
    BOOST_TEST(replayed(4));
}

BOOST_AUTO_TEST_CASE(each_shape_type_layout_key_and_switch_has_its_own_recording) {
    const Tensor x = randn({2, 3, 4}, test::on_device());
    const Tensors kinds{x, sliced_view(x, 0, 0, 1), copy_of(x, DType::float64, x.layout()),
                        with_layout(x, Layout::channels_last)};
    for (int round = 0; round < 3; ++round) {
        for (const Tensor& kind : kinds) {
            const Tensor result = run([](Arguments a) { return Tensors{plus(a[0], a[0])}; }, {kind})[0];
            BOOST_TEST(test::close(result, plus(kind, kind), 0));
            BOOST_TEST(result.layout() == kind.layout());
            BOOST_TEST(result.dtype() == kind.dtype());
        }
        for (const int choice : {1, 2, 3}) {
            allow_tf32(choice == 2);
            require_determinism(choice == 3);
            const auto constant = [&](Arguments) { return Tensors{full({}, choice, test::on_device())}; };
            BOOST_TEST(run(constant, {x}, 1)[0].item<int>() == choice);
        }
        require_determinism(false);
    }
    BOOST_TEST(replayed(14));
}

BOOST_AUTO_TEST_CASE(the_least_recently_used_recording_makes_room) {
    const auto step = [](Arguments) { return Tensors{ones({}, test::on_device())}; };
    for (Index key = 0; key <= Index{Replayer::capacity}; ++key) {
        run(step, {}, key);
        run(step, {}, 0);
    }
    BOOST_TEST(replayed(Replayer::capacity + 1));
    run(step, {}, 1);
    BOOST_TEST(replayed(Replayer::capacity + 1));
}

BOOST_AUTO_TEST_CASE(replays_draw_the_numbers_that_plain_runs_draw) {
    const Rng own(5);
    const auto draw = [&](Arguments) {
        return Tensors{rand({3}, test::on_device()), randn({3}, {.device = test::device(), .rng = own}),
                       randperm(9, {.device = test::device()})};
    };
    const auto sequence = [&](const auto& step) {
        Tensors all;
        for (const int start : {1, 2}) {
            seed(start);
            own.set_state({7, static_cast<std::uint64_t>(start)});
            for (int i = 0; i < 3; ++i) {
                std::ranges::copy(step(), std::back_inserter(all));
            }
            all.push_back(rand({1}));
        }
        return all;
    };
    const Tensors expected = sequence([&] { return draw({}); });
    const Tensors found = sequence([&] { return run(draw); });
    for (std::size_t i = 0; i < found.size(); ++i) {
        BOOST_TEST(test::close(found[i], expected[i], 0));
    }
    BOOST_TEST(replayed(5));
}

BOOST_AUTO_TEST_CASE(a_step_that_needs_the_host_is_not_replayed) {
    const Tensor on_host = zeros({1});
    const Tensor carried = zeros({1}, test::on_device());
    const auto first_draw = rand({1}, {.rng = Rng(3)}).item<double>();
    const auto upload = [](const Tensor& x) { return Tensors{copy_to_device(x, test::device())}; };
    const auto overwrite = [](Arguments x) {
        copyto(x[0], plus(x[0], ones_like(x[0])));
        return Tensors{};
    };
    const auto local_generator = [](Arguments) {
        return Tensors{rand({1}, {.device = test::device(), .rng = Rng(3)})};
    };
    for (const double value : {1, 2, 3, 4}) {
        copyto(on_host, full({1}, value));
        BOOST_TEST(test::holds(run([&](Arguments) { return upload(on_host); }, {}, 1)[0], {value}));
        BOOST_TEST(test::holds(run([&](Arguments x) { return upload(x[0]); }, {on_host}, 2)[0], {value}));
        BOOST_TEST(test::holds(run(local_generator, {}, 3)[0], {first_draw}));
        run(overwrite, {carried});
        BOOST_TEST(test::holds(carried, {value}));
        // This one uploads for the first time while it is being recorded.
        const auto late = [&](Arguments) {
            return value > 1 ? upload(on_host) : Tensors{ones({1}, test::on_device())};
        };
        BOOST_TEST(test::holds(run(late, {}, 4)[0], {value}));
    }
    BOOST_TEST(replayed(0));
}

BOOST_AUTO_TEST_CASE(an_error_while_recording_leaves_the_step_usable) {
    bool refuse = false;
    const auto step = [&](Arguments x) {
        return refuse ? throw ShapeError("step", "refused") : Tensors{plus(x[0], x[0])};
    };
    const Tensor x = test::values({1}, {4});
    run(step, {x});
    refuse = true;
    BOOST_TEST(test::throws<ShapeError>([&] { run(step, {x}); }, "refused"));
    refuse = false;
    BOOST_TEST(test::holds(run(step, {x})[0], {8}));
    BOOST_TEST(replayed(1));
}

BOOST_AUTO_TEST_CASE(a_replay_reports_a_bad_index_to_the_thread_that_ran_it) {
    const Tensor table = test::values({2}, {5, 6});
    const auto look_up = [&](Arguments index) {
        const Tensor found = empty({1}, table.dtype(), table.device());
        backend_of(table).gather(found, table, 0, index[0]);
        return Tensors{found};
    };
    const auto bad_index_throws = [&] {
        for (const double index : {0, 1}) {
            run(look_up, {test::values({1}, {index}, DType::int64)});
        }
        return test::throws<ArgumentError>([&] { run(look_up, {test::values({1}, {2}, DType::int64)}); }, "index 2");
    };
    BOOST_TEST(bad_index_throws());
    test::Outcome elsewhere(false);
    std::thread([&] { elsewhere = bad_index_throws(); }).join();
    BOOST_TEST(elsewhere);
    BOOST_TEST(test::holds(run(look_up, {test::values({1}, {1}, DType::int64)})[0], {6}));
    BOOST_TEST(replayed(3));
}

BOOST_AUTO_TEST_SUITE_END()
