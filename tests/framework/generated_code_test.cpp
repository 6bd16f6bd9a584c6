// Generated code gives the interpreter's bits, for every function, way of reading an operand and length of row.
#include <fluxnn/fluxnn.hpp>

#include <fstream>

#include "support/dice.hpp"
#include "support/plans.hpp"
#include "support/systems.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(generated_code_test, *test::only_on_the_cpu())

using namespace fluxnn;
using namespace test;

namespace {

void check_against_interpreter(const Program& program) {
    const Reorder reorder(Reorder::never);
    detail::Planner planner;
    const Tensors found = planned(planner, program);
    const detail::Scoped interpreted(detail::context.overrides.interprets, true);
    BOOST_TEST(identical(found, program()));
}

/// The protection of each mapping that has no file and may be executed.
std::vector<std::string> anonymous_code_pages() {
    std::vector<std::string> found;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        const std::string protection = line.substr(line.find(' ') + 1, 3);
        if (protection[2] == 'x' && line.find_first_of("/[") == std::string::npos) {
            found.push_back(protection);
        }
    }
    return found;
}

boost::unit_test::precondition where_code_is_generated() {
    return boost::unit_test::precondition([](boost::unit_test::test_unit_id) {
#ifdef FLUXNN_XBYAK
        return (hwy::SupportedTargets() & HWY_AVX2) != 0;
#else
        return false;
#endif
    });
}

}  // namespace

BOOST_AUTO_TEST_CASE(every_function_on_every_kind_of_value, *where_code_is_generated()) {
    const std::vector<double> special{0,    -0.0, 1,     -1,   0.5,  -2.5,     1e-30,     1e-42, 9.3,
                                      88.7, -103, 709.7, -745, 3e38, HUGE_VAL, -HUGE_VAL, NAN};
    on_every_target([&](DType dtype) {
        const Tensor x = cat({values({std::ssize(special)}, special, dtype), 4 * randn({46}, {dtype})}, 0);
        const Tensor y = unsqueeze(x, 1);
        for (const TensorFunction& f : std::vector<TensorFunction>{abs, sign, relu, sqrt, exp, log, log1p, tanh,
                                                                   sigmoid, erf, gelu_erf, floor, ceil, round}) {
            check_against_interpreter([&] {
                return Tensors{1 / f(-x), gradient([&](const Tensor& v) { return sum(f(v) * x); }, x)[x]};
            });
        }
        check_against_interpreter([&] {
            return Tensors{1 / maximum(x, y),  1 / minimum(x, y),   x / y - x * y,
                           where(x < y, x, y), where(x != y, x, 2), (x <= y) & (x == x)};
        });
    });
}

BOOST_AUTO_TEST_CASE(rows_of_every_length_with_every_kind_of_operand, *where_code_is_generated()) {
    on_every_target([](DType dtype) {
        for (const std::int64_t length : {1, 2, 3, 5, 8, 15, 16, 31, 63, 100, 1500, 2500}) {
            BOOST_TEST_INFO_SCOPE("rows of " << length);
            const Tensor wide = randn({3, 5, 2 * length + 1}, {dtype});
            const Tensors others{randn({3, 5, 1}, {dtype}), randn({length}, {dtype}), randn({3, 1, length}, {dtype}),
                                 randn({5, length}, {dtype})};
            check_against_interpreter([&] {
                const Tensor y = (slice(wide, 2, 1, length + 1) - others[0]) * others[1] + others[2] / others[3];
                return Tensors{cat({y, tanh(y)}, 2), sum(y * y, {2}), max(y, {0, 1})};
            });
        }
    });
}

BOOST_AUTO_TEST_CASE(more_operands_and_values_than_there_are_registers, *where_code_is_generated()) {
    on_every_target([](DType dtype) {
        for (int number = 0; number < 20; ++number) {
            const Tensors inputs = unstack(randn({24, 3, 77}, {dtype}));
            check_against_interpreter([&] {
                const Dice dice(number);
                Tensors pool = inputs;
                const auto any = [&] { return pool[dice.between(0, std::ssize(pool) - 1)]; };
                for (int i = 0; i < 40; ++i) {
                    const Tensors three{any(), any(), any()};
                    const std::int64_t kind = dice.between(0, 3);
                    pool.push_back(kind == 0   ? three[0] * three[1]
                                   : kind == 1 ? sigmoid(three[0] - three[1])
                                   : kind == 2 ? maximum(three[0], three[1])
                                               : where(three[0] < three[1], three[2], three[0]));
                }
                Tensor total = pool.back();
                std::for_each(pool.rbegin(), pool.rend(), [&](const Tensor& x) { total = total + x; });
                return Tensors{total, any(), any()};
            });
        }
    });
}

BOOST_AUTO_TEST_CASE(no_page_is_writable_and_executable, *where_code_is_generated() * only_with_proc()) {
    const Tensor x = ones({9});
    check_against_interpreter([&] { return Tensors{x * x + x}; });
    const std::vector<std::string> pages = anonymous_code_pages();
    BOOST_TEST(!pages.empty());
    BOOST_TEST(std::ranges::count(pages, "r-x") == std::ssize(pages));
}

BOOST_AUTO_TEST_SUITE_END()
