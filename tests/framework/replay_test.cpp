// On a GPU, a plan that is replayed as a graph does what its ops do one by one.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/shapes.hpp>

#include <thread>

#include "support/plans.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;

namespace {

using Tensors = std::vector<Tensor>;

struct Replaying {
    Planner planner;

    Tensors run(const test::Program& program) { return test::planned(planner, program); }
    /// Of the latest plan.
    test::Outcome replayed(int times) const { return test::mentions(text(planner), text("graph ", times, " times")); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(replay_test, Replaying)

BOOST_AUTO_TEST_CASE(replays_read_new_tensors_and_numbers_and_give_fresh_results) {
    const Tensor total = zeros({2}, test::on_device());
    Tensors batches;
    Tensors results;
    for (const double value : {1, 2, 3, 4}) {
        const Tensor x = batches.emplace_back(test::values({2}, {value, -value}));
        const std::uint64_t version = version_of(total);
        results.push_back(run([&] {
            copyto(total, total + x);
            return Tensors{total * (10 * value)};
        })[0]);
        BOOST_TEST(version_of(total) > version);
    }
    BOOST_TEST(test::holds(cat(results, 0), {10, -10, 60, -60, 180, -180, 400, -400}));
    BOOST_TEST(replayed(3));
}

BOOST_AUTO_TEST_CASE(a_tensor_that_moves_may_be_written_and_viewed) {
    const Tensor all = arange(48, test::on_device());
    for (int first = 0; first < 48; first += 8) {
        const Tensor x = slice(all, 0, first, first + 8);
        run([&] {
            copyto(x, 2 * x);
            return Tensors{};
        });
    }
    BOOST_TEST(test::close(all, 2 * arange(48, test::on_device()), 0));
    BOOST_TEST(replayed(5));
    // One view is written and another read, so no stand-in will do.
    for (int first = 0; first < 48; first += 8) {
        const Tensor x = slice(all, 0, first, first + 8);
        const Tensor last = run([&] {
            copyto(x, zeros_like(x));
            return Tensors{slice(x, 0, 7) + 1};
        })[0];
        BOOST_TEST(test::holds(last, {1}));
    }
    BOOST_TEST(replayed(0));
}

BOOST_AUTO_TEST_CASE(each_shape_type_layout_and_switch_has_its_own_graph) {
    const Tensor x = randn({2, 3, 4}, test::on_device());
    const Tensors kinds{x, slice(x, 0, 0, 1), f64(x), channels_last(x)};
    for (int round = 0; round < 3; ++round) {
        for (const Tensor& kind : kinds) {
            const Tensor result = run([&] { return Tensors{kind + kind}; })[0];
            BOOST_TEST(test::close(result, kind + kind, 0));
            BOOST_TEST((result.layout() == kind.layout() && result.dtype() == kind.dtype()));
            BOOST_TEST(replayed(round));
        }
        for (const int choice : {1, 2}) {
            allow_tf32(choice == 1);
            require_determinism(choice == 2);
            run([&] { return Tensors{x + x}; });
            BOOST_TEST(replayed(round));
        }
        require_determinism(false);
    }
}

BOOST_AUTO_TEST_CASE(replays_draw_the_numbers_that_plain_runs_draw) {
    const Rng own(5);
    const test::Program draw = [&] {
        return Tensors{rand({3}, test::on_device()), randn({3}, {.device = test::device(), .rng = own}),
                       randperm(9, {.device = test::device()}), rand({1}, {.device = test::device(), .rng = Rng(3)})};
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
    const Tensors expected = sequence(draw);
    BOOST_TEST(test::identical(sequence([&] { return run(draw); }), expected));
    BOOST_TEST(replayed(5));
}

BOOST_AUTO_TEST_CASE(what_the_host_uploads_in_a_step_is_read_each_time) {
    for (const double value : {1, 2, 3, 4}) {
        BOOST_TEST(
            test::holds(run([&] { return Tensors{to(full({1}, value), test::device()) + 10}; })[0], {value + 10}));
    }
    BOOST_TEST(replayed(3));
}

BOOST_AUTO_TEST_CASE(an_error_while_recording_leaves_the_step_usable) {
    bool refuse = false;
    const Tensor x = test::values({1}, {4});
    const test::Program step = [&] { return refuse ? throw ShapeError("step", "refused") : Tensors{x + x}; };
    run(step);
    refuse = true;
    BOOST_TEST(test::throws<ShapeError>([&] { run(step); }, "refused"));
    refuse = false;
    BOOST_TEST(test::holds(run(step)[0], {8}));
    BOOST_TEST(replayed(1));
}

BOOST_AUTO_TEST_CASE(a_replay_reports_a_bad_index_to_the_thread_that_ran_it) {
    const Tensor table = test::values({2}, {5, 6});
    const auto look_up = [&](double place) {
        const Tensor index = test::values({1}, {place}, DType::int64);
        return run([&] { return Tensors{gather(table, 0, index)}; })[0];
    };
    const auto bad_index_throws = [&] {
        look_up(0);
        look_up(1);
        return test::throws<ArgumentError>([&] { look_up(2); }, "index 2");
    };
    BOOST_TEST(bad_index_throws());
    test::Outcome elsewhere(false);
    std::thread([&] { elsewhere = bad_index_throws(); }).join();
    BOOST_TEST(elsewhere);
    BOOST_TEST(test::holds(look_up(1), {6}));
    BOOST_TEST(replayed(3));
}

BOOST_AUTO_TEST_SUITE_END()
