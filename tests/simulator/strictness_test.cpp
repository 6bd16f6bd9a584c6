// The simulated GPU notices what a real one might let pass today and punish tomorrow.
#include <sys/wait.h>
#include <unistd.h>

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>

#include <csignal>

#include "simulator/fixture.hpp"
#include "simulator/probes.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;
using namespace simulator;

namespace {

/// Whether `work` ends a copy of this process by touching a closed page.
bool is_stopped(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child == 0) {
        std::signal(SIGSEGV, [](int) { _exit(1); });
        work();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

bool is_refused(float* values, Index place = 0) {
    synchronize(test::device());
    return is_stopped([&] {
        increment(test::device(), values, place);
        synchronize(test::device());
    });
}

float* allocated(std::size_t count) {
    void* memory = nullptr;
    cudaMalloc(&memory, count * sizeof(float));
    return static_cast<float*>(memory);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(strictness_test, Fixture)

BOOST_AUTO_TEST_CASE(a_kernel_may_be_given_only_its_own_cards_living_memory) {
    std::vector<float> on_the_host(1);
    BOOST_TEST(is_refused(on_the_host.data()));
    BOOST_TEST(is_refused(elements<float>(zeros({1}, {.device = Device::cuda(1)}))));
    float* freed = allocated(1);
    BOOST_TEST(!is_refused(freed));
    cudaFree(freed);
    BOOST_TEST(is_refused(freed));
}

BOOST_AUTO_TEST_CASE(an_overrun_and_the_host_meet_closed_pages) {
    float* values = allocated(1024);
    BOOST_TEST(!is_refused(values, 1023));
    BOOST_TEST(is_refused(values, 1024));
    BOOST_TEST(is_refused(values, -1));
    increment(test::device(), values, 0);
    synchronize(test::device());
    BOOST_TEST(is_stopped([&] { *static_cast<volatile float*>(values) = 1; }));
    cudaFree(values);
}

BOOST_AUTO_TEST_CASE(a_race_has_another_winner_each_time) {
    const Tensor value = zeros({}, test::on_device());
    std::set<float> winners;
    for (int i = 0; i < 10; ++i) {
        race(test::device(), elements<float>(value));
        winners.insert(value.item<float>());
    }
    BOOST_TEST(winners.size() > 5U);
}

BOOST_AUTO_TEST_CASE(serial_work_in_a_small_kernel_is_measured) {
    const Tensor x = ones({1, 100'000}, test::on_device());
    controls().serial_elements = 0;
    emit("softmax", op::Softmax{1, false}, empty_like(x), x);
    synchronize(test::device());
    BOOST_TEST(controls().serial_elements == 3 * ceil_div(100'000, 256));  // one thread block makes three passes
}

BOOST_AUTO_TEST_CASE(two_cards_work_side_by_side) {
    const Tensor first = test::values({2, 2}, {1, 2, 3, 4});
    const Tensor second = to(first, Device::cuda(1));
    const Tensors results{squared(second), squared(first) + 1, squared(second) * 2};
    BOOST_TEST(test::holds(results[0], {7, 10, 15, 22}));
    BOOST_TEST(test::holds(results[1] + to(results[2], test::device()), {22, 31, 46, 67}));
    BOOST_TEST(test::throws<DeviceError>([&] { first + second; }, "cuda:1"));
    BOOST_TEST(test::throws<DeviceError>([] { Device::cuda(2); }, "the last is 1"));
}

BOOST_AUTO_TEST_SUITE_END()
