// How the back end tries NVIDIA's libraries, and what it makes of a plan for a graph.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/pooling.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include <cudnn.h>

#include <thread>

#include "cuda/conv_sample.hpp"
#include "general/kernels.hpp"
#include "simulator/fixture.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;
using namespace simulator;
using test::holds;
using test::throws;
using test::values;

namespace {

/// The operations of a replayed plan, less the copy of each result, which must be what the ops give one by one.
int operations_in_a_replay(const test::Program& program) {
    const Tensors expected = program();
    Planner planner;
    test::planned(planner, program);
    test::planned(planner, program);
    cudaDeviceSynchronize();
    const int before = controls().operations;
    const Tensors results = test::planned(planner, program);
    cudaDeviceSynchronize();
    const int count = controls().operations - before - static_cast<int>(results.size());
    BOOST_TEST(test::identical(results, expected));
    return count;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(libraries_test, Fixture)

BOOST_AUTO_TEST_CASE(a_failure_that_says_nothing_of_an_engine_is_not_cached) {
    for (const auto& [status, name] : {std::pair{CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, "out of memory"},
                                       {CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED, "SUBLIBRARY_LOADING_FAILED"},
                                       {CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH, "SUBLIBRARY_VERSION_MISMATCH"}}) {
        controls().cudnn_failure = status;
        BOOST_TEST(throws<DeviceError>([] { convolves(3); }, name));
    }
    controls().cudnn_failure = 0;
    BOOST_TEST(convolves(3));
    BOOST_TEST(fallbacks("(1, 1, 4)") == 0);
}

BOOST_AUTO_TEST_CASE(an_engine_that_crashes_is_named_and_can_be_left_out) {
    controls().crashing_engine = unrepeatable;
    BOOST_TEST(throws<DeviceError>([] { convolves(9); }, "FLUXNN_EXCLUDE_ENGINES=forward:5."));
    BOOST_TEST(throws<DeviceError>([] { ones({1}, test::on_device()); }, "cannot use the GPU again"));
    controls().sticky_error = cudaSuccess;
    setenv("FLUXNN_EXCLUDE_ENGINES", "filter:3,forward:5", 1);
    BOOST_TEST(convolves(9));
    unsetenv("FLUXNN_EXCLUDE_ENGINES");
    BOOST_TEST(controls().last_engine == slow);
}

BOOST_AUTO_TEST_CASE(an_engine_that_fails_in_a_graph_does_not_pass_for_fast) {
    controls().uncapturable_engine = unrepeatable;
    BOOST_TEST(convolves(150));
    BOOST_TEST(controls().last_engine == slow);
}

BOOST_AUTO_TEST_CASE(a_fused_product_takes_a_bias_that_is_aligned_to_16_bytes_only) {
    const Tensor biases = arange(7, test::on_device());
    const Tensor x = ones({1, 1}, test::on_device());
    const Tensor weight = ones({3, 1}, test::on_device());
    BOOST_TEST(holds(linear(x, weight, sliced_view(biases, 0, 0, 3)), {1, 2, 3}));
    const int calls = controls().fused_calls;
    BOOST_TEST(holds(linear(x, weight, sliced_view(biases, 0, 4, 3)), {5, 6, 7}));
    BOOST_TEST(holds(linear(x, weight, sliced_view(biases, 0, 1, 3)), {2, 3, 4}));
    BOOST_TEST(controls().fused_calls == calls + 1);
}

BOOST_AUTO_TEST_CASE(a_new_length_only_confirms_the_engine_of_similar_ones) {
    BOOST_TEST(convolves(600));
    BOOST_TEST(controls().plans_built - at_start.plans_built == 6);  // each allowed engine once
    const Controls before = controls();
    for (Index length = 601; length < 611; ++length) {
        BOOST_TEST(convolves(length));
    }
    BOOST_TEST(controls().plans_built - before.plans_built == 10);
    BOOST_TEST(controls().captures == before.captures);
    BOOST_TEST(controls().last_engine == unrepeatable);
}

BOOST_AUTO_TEST_CASE(a_librarys_relu_is_used_only_if_it_keeps_nan) {
    require_determinism(true);  // which takes the first engine that passes
    for (const bool drops : {false, true}) {
        controls().fused_relu_drops_nan = drops;
        const Index more = drops ? 1 : 0;  // each shape has a trial of its own
        std::vector<double> given{1, 5, NAN, 2, 0};
        given.resize(4 + more);
        const Tensor x = values({1, 1, 4 + more}, given);
        const Tensor bias = values({1}, {1});
        const auto both = [&] {
            return Tensors{
                sliced_view(differences(x, values({1, 1, 2}, {1, -1}), bias), 2, 0, 4),
                sliced_view(linear(reshaped(x, {4 + more, 1}), values({1, 1}, {-1}), 3 * bias, relu), 0, 0, 4)};
        };
        both();
        const int calls = controls().fused_calls;
        const Tensors results = both();
        BOOST_TEST(controls().fused_calls - calls == (drops ? 0 : 2));
        BOOST_TEST(holds(results[0], {0, NAN, NAN, 3}));
        BOOST_TEST(holds(results[1], {2, 0, NAN, 1}));
    }
}

BOOST_AUTO_TEST_CASE(a_relu_does_not_hide_a_wrong_engine_from_its_trial) {
    // The wrong engine leaves out the first weight. With one result, a trial's relu often makes that zero.
    for (Index channels = 1; channels <= 12; ++channels) {
        const Tensor x = ones({1, channels, 1}, test::on_device());
        const op::Convolve how{op::Convolve::Pass::forward, {{1, {AxisGeometry{1, 1}}}}, true};
        const Tensor y = emitted("conv", how, zeros({1, 1, 1}, test::on_device()), {x, x, values({1}, {1})});
        BOOST_TEST(holds(y, {static_cast<double>(channels) + 1}));
    }
}

BOOST_AUTO_TEST_CASE(bf16_reaches_cublas_and_reaches_cudnn_where_it_is_faster) {
    allow_bf16(true);
    const Tensor fine = values({1, 1}, {1 + 0x1p-9});  // TF32 holds it, and bfloat16 does not
    BOOST_TEST(holds(squared(fine), {1}, 0));
    BOOST_TEST(holds(linear(fine, fine, ones({1}, test::on_device())), {2}, 0));
    BOOST_TEST(holds(squared(values({1, 1}, {1 + 0x1p-9}, DType::float64)), {1 + 0x1p-8 + 0x1p-18}, 0));
    for (const bool is_faster : {true, false}) {
        controls().bf16_time = is_faster ? 0.5 : 2;
        const Index length = is_faster ? 30 : 3001;
        const Tensor x = broadcast_to(reshaped(fine, {1, 1, 1}), {1, 1, length}) + 0;
        BOOST_TEST(differences(x).to_vector<double>().back() == (is_faster ? 1 : 1 + 0x1p-9));
    }
}

BOOST_AUTO_TEST_CASE(a_trial_works_out_a_small_part_of_the_reference_and_knows_all_of_it) {
    const AxisGeometry axis{.input = 23, .output = 12, .kernel = 3, .stride = 2, .before = 1, .after = 1};
    for (const ConvPass pass : {ConvPass::forward, ConvPass::data, ConvPass::filter}) {
        const auto images = [](const Shape& shape) {
            return channels_last(zeros(shape, test::on_device(DType::float64)));
        };
        const ConvCall like{
            pass, images({4, 32, 23, 23}), images({16, 16, 3, 3}), images({4, 16, 12, 12}), {{2, {axis, axis}}, 2}};
        const auto arithmetic_in = [](const std::function<void()>& work) {
            controls().costs.emplace();
            work();
            synchronize(test::device());
            double total = 0;
            std::ranges::for_each(*controls().costs, [&](const KernelCost& cost) {
                total += cost.name.find("conv") != std::string::npos || cost.name.find("filter") != std::string::npos
                             ? cost.float64_instructions
                             : 0;
            });
            return total;
        };
        ConvCall solved = like;
        const double cheap = arithmetic_in([&] { solved = cuda::solved_like(like); });
        const Tensor expected = empty_like(solved.result());
        const double whole = arithmetic_in([&] {
            cuda::run_general(op::Convolve{pass, like.geometry}, expected, solved.inputs());
        });
        BOOST_TEST(test::close(solved.result(), expected, 1e-12));
        BOOST_TEST(min(abs(expected)).item<double>() > 0);
        BOOST_TEST(cheap > 0);
        BOOST_TEST(cheap < whole / 8);
    }
}

BOOST_AUTO_TEST_CASE(a_trial_judges_rightly_where_each_sample_has_one_pixel) {
    const auto engine_for = [](Index channels) {
        const Tensor x = ones({8, channels, 1}, test::on_device());
        const op::Convolve how{ConvPass::forward, {{1, {AxisGeometry{1, 1}}}}};
        const Tensor y = emitted("conv", how, zeros({8, 8, 1}, test::on_device()), {x, x});
        BOOST_TEST(holds(y, std::vector<double>(64, channels), 4e-3));
        return controls().last_engine;
    };
    for (const Index channels : {3208, 3216, 3240}) {
        BOOST_TEST(engine_for(channels) == unrepeatable);
    }
    BOOST_TEST(fallbacks("(8, 32") == 0);
    allow_bf16(true);
    for (const Index channels : {8, 96, 512}) {  // each in a family of its own, which searches anew
        BOOST_TEST(engine_for(channels) == tensor_core);
    }
}

BOOST_AUTO_TEST_CASE(formulas_share_a_launch_unless_a_large_one_waits_for_another) {
    const Tensor x = randn({300, 200}, test::on_device());
    const Tensor y = randn({7000}, test::on_device());
    BOOST_TEST(operations_in_a_replay([&] { return Tensors{tanh(2 * x + 1) * x}; }) == 1);
    BOOST_TEST(operations_in_a_replay([&] { return Tensors{exp(x), sum(x, {0}), 3 * y}; }) == 1);
    BOOST_TEST(operations_in_a_replay([&] { return Tensors{sqrt(sum(square(mean(x, {1}))))}; }) == 1);
    BOOST_TEST(operations_in_a_replay([&] { return Tensors{x - mean(x, {0})}; }) == 2);
}

BOOST_AUTO_TEST_CASE(weight_gradients_run_on_a_branch_whose_memory_nothing_reuses) {
    const Tensor x = randn({6, 8}, test::on_device());
    Tensors weights(4);
    std::ranges::generate(weights, [] { return randn({8, 8}, test::on_device()); });
    operations_in_a_replay([&] {
        const auto loss = [&](const Tensors& all) {
            Tensor y = x;
            for (const Tensor& weight : all) {
                y = sin(linear(y, weight));
            }
            return sum(y);
        };
        const Gradients found = gradient(loss, weights);
        return Tensors{found[weights[0]], found[weights[1]], found[weights[2]], found[weights[3]]};
    });
    BOOST_TEST(controls().branches - at_start.branches == 3);  // the last has nothing to run beside
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(missing_pooling_test, *boost::unit_test::disabled()) {
    BOOST_TEST(holds(meanpool(values({1, 1, 4}, {1, 3, 5, 9}), {2}), {2, 7}));
    BOOST_TEST(fallbacks("meanpool", "no longer has") == 1);
    BOOST_TEST(convolves(5));
}

BOOST_AUTO_TEST_CASE(other_card_test, *boost::unit_test::disabled()) {
    BOOST_TEST(!gpu_available());
    BOOST_TEST(throws<DeviceError>([] { Device::cuda(); }, "no code for its compute capability"));
    BOOST_TEST(test::mentions(gpu_description(), "CMAKE_CUDA_ARCHITECTURES"));
}

BOOST_AUTO_TEST_CASE(second_card_test, *boost::unit_test::disabled()) {
    const Device second = Device::cuda(1);
    BOOST_TEST(holds(squared(ones({2, 2}, {.device = second})), {2, 2, 2, 2}));
    Tensor last = ones({1}, {.device = second});
    const std::shared_ptr<CachingAllocator> memory = backend(second).allocator();
    last = {};
    std::thread([&] { memory->release(); }).join();  // as in a destructor, by a thread that has chosen no device
    BOOST_TEST((controls().contexts == std::set{1}));
}
