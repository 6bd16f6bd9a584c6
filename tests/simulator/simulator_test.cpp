// What only a simulated GPU can be made to do on demand: pick among engines, fail, fill up, and lack its libraries.
#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/context.hpp>

#include <latch>
#include <thread>

#include "cuda/stream.hpp"
#include "simulator/fixture.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;
using namespace simulator;

BOOST_FIXTURE_TEST_SUITE(simulator_test, Fixture)

BOOST_AUTO_TEST_CASE(the_fastest_engine_that_is_right_and_allowed_is_chosen_once) {
    for (int round = 0; round < 2; ++round) {
        for (const auto& [tf32, repeatable, engine] : {std::tuple{false, false, simulator::unrepeatable},
                                                       {true, false, simulator::tensor_core},
                                                       {false, true, simulator::slow},
                                                       {true, true, simulator::slow}}) {
            allow_tf32(tf32);
            require_determinism(repeatable);
            BOOST_TEST(convolves(20));
            BOOST_TEST(controls().last_engine == engine);
            squared(ones({2, 2}, test::on_device()));
            BOOST_TEST(controls().last_product_bits == (tf32 ? tf32_bits : float32_bits));
        }
    }
    BOOST_TEST(controls().engine_searches - at_start.engine_searches == 4);
    BOOST_TEST(controls().uneven_convolutions == 0);
    BOOST_TEST(Rng().state().draws == 0U);
}

BOOST_AUTO_TEST_CASE(our_kernels_serve_where_cudnn_has_no_plan_or_is_wrong) {
    const Index calls = context.cudnn_calls;
    controls().has_engines = false;
    BOOST_TEST(convolves(21));
    controls().pooling_is_wrong = true;
    const Tensor x = test::values({1, 1, 2}, {3, 6});
    const Tensor y = empty_like(x);
    backend_of(x).run(
        {"meanpool", op::Pool{{{1, {AxisGeometry{2, 2, 3, 1, 1, 1, 1}}}, PoolKind::mean_with_padding}}, y, x});
    BOOST_TEST(test::holds(y, {3, 3}));
    BOOST_TEST(context.cudnn_calls == calls);
    BOOST_TEST(convolves(21));
    BOOST_TEST(fallbacks("conv of float32 (1, 1, 22) by (1, 1, 2)", "no engine") == 2);  // with its padding
    BOOST_TEST(fallbacks("meanpool of float32 (1, 1, 2)", "wrong in a trial") == 1);
}

BOOST_AUTO_TEST_CASE(cudnn_gets_no_window_that_reaches_past_an_int) {
    const Index calls = context.cudnn_calls;
    const Tensor x = test::values({1, 1, 2}, {3, 6});
    const Tensor y = empty_like(x);
    // The first window lies in the padding, and the second starts on the input.
    const AxisGeometry far{2, 2, 2, max_window_value, 1, max_window_value, 0};
    backend_of(x).run(
        {"conv", op::Convolve{ConvPass::forward, {{1, {far}}}}, y, {x, test::values({1, 1, 2}, {1, 10})}});
    BOOST_TEST(test::holds(y, {0, 63}));
    const Tensor mean = zeros({1, 1, 1}, test::on_device());
    backend_of(x).run(
        {"meanpool", op::Pool{{{1, {AxisGeometry{2, 1, 2, max_window_value}}}, PoolKind::mean_with_padding}}, mean, x});
    BOOST_TEST(test::holds(mean, {4.5}));
    BOOST_TEST(context.cudnn_calls == calls);
}

BOOST_AUTO_TEST_CASE(a_failed_call_is_named_and_the_next_one_works) {
    BOOST_TEST(convolves(22));
    for (const char* call :
         {"cudaLaunchKernel", "cudaMemcpyAsync", "cudaStreamSynchronize", "cudnnBackendExecute", "Gemm"}) {
        controls().failing_call = call;
        BOOST_TEST(test::throws<DeviceError>([] { convolves(22), squared(ones({2, 2}, test::on_device())); }, call));
        BOOST_TEST(convolves(22));
    }
    controls().failing_call = "cudnnBackendExecute";
    BOOST_TEST(test::throws<DeviceError>([] { convolves(22); }, "CUDNN_STATUS_EXECUTION_FAILED"));
}

BOOST_AUTO_TEST_CASE(choosing_a_plan_leaves_a_fault_for_the_next_wait) {
    const Tensor x = ones({1, 1, 23}, test::on_device());
    emit("check", op::CheckFinite{}, {}, full({}, std::numeric_limits<double>::infinity(), test::on_device()));
    const Tensor y = differences(x);
    BOOST_TEST(test::throws<ArgumentError>([&] { y.to_vector<float>(); }, "not finite"));
    BOOST_TEST(y.to_vector<float>().back() == 1);
}

BOOST_AUTO_TEST_CASE(running_out_of_memory_releases_the_cache_and_then_throws) {
    const Tensor kept = ones({2}, test::on_device());
    release_cached_memory(test::device());
    controls().free_bytes = 1'500'000;
    ones({250'000}, test::on_device());
    BOOST_TEST(ones({300'000}, test::on_device()).to_vector<float>().back() == 1);
    BOOST_TEST(
        test::throws<DeviceError>([] { ones({1 << 20}, test::on_device()); }, "out of memory: 4194304 more bytes"));
    BOOST_TEST(test::holds(kept, {1, 1}));
}

BOOST_AUTO_TEST_CASE(cuda_and_the_libraries_get_the_caches_memory_too) {
    const auto fill_the_cache = [] {
        controls().free_bytes = simulator::Controls().free_bytes;
        empty({512 << 20}, DType::uint8, test::device());  // too large to be taken for a workspace
        controls().free_bytes = 1 << 20;
    };
    controls().own_bytes = 8 << 20;
    const Tensor x = ones({2, 2}, test::on_device());
    fill_the_cache();
    BOOST_TEST(test::holds(ones({1}, test::on_device()), {1}));

    std::jthread([&] {  // the first other thread, which has no handles yet
        cuda::Stream& stream = cuda::Stream::of(test::device());
        fill_the_cache();
        BOOST_CHECK_NO_THROW(stream.cublas_handle());
        BOOST_TEST(memory_stats(test::device()).bytes_cached == 0U);
        fill_the_cache();
        BOOST_CHECK_NO_THROW(stream.cudnn_handle());
        BOOST_TEST(memory_stats(test::device()).bytes_cached == 0U);
    })
        .join();

    controls().free_bytes = simulator::Controls().free_bytes;
    BOOST_TEST(test::holds(squared(x), {2, 2, 2, 2}));  // which leaves a workspace in the cache
    fill_the_cache();
    BOOST_TEST(test::holds(squared(x), {2, 2, 2, 2}));

    Planner planner;
    const auto step = [&] { return Tensors{copy_of(x, x.dtype(), x.layout())}; };
    test::planned(planner, step);
    fill_the_cache();
    BOOST_TEST(test::holds(test::planned(planner, step)[0], {1, 1, 1, 1}));
    BOOST_TEST(controls().living_graphs == at_start.living_graphs + 1);
}

BOOST_AUTO_TEST_CASE(a_step_whose_capture_is_interrupted_runs_without_one) {
    Planner planner;
    const Tensor total = zeros({1}, test::on_device());
    controls().during_capture = [] { std::thread(cudaDeviceSynchronize).join(); };
    const auto step = [&] {
        emit("add", op::Binary{BinaryOp::add}, total, {total, ones({1}, test::on_device())});
        return Tensors{};
    };
    for (int i = 0; i < 5; ++i) {
        test::planned(planner, step);
    }
    BOOST_TEST(test::holds(total, {5}));
    BOOST_TEST(controls().captures == at_start.captures + 2);
    BOOST_TEST(controls().living_graphs == at_start.living_graphs);
}

BOOST_AUTO_TEST_CASE(a_step_whose_recording_does_not_fit_runs_without_one) {
    Planner planner;
    const auto step = [] { return Tensors{ones({250'000}, test::on_device())}; };
    release_cached_memory(test::device());
    controls().free_bytes = 1'500'000;
    for (int i = 0; i < 4; ++i) {
        BOOST_TEST(test::planned(planner, step)[0].to_vector<float>().back() == 1);
    }
    BOOST_TEST(controls().living_graphs == at_start.living_graphs);
}

BOOST_AUTO_TEST_CASE(a_replayed_step_neither_waits_nor_allocates) {
    const Tensor weight = test::values({1, 1, 2}, {1, -1});
    const auto step = [&](const Tensor& x) {
        rand_like(x);
        return Tensors{squared(reshaped(differences(x, weight), {2, 2}))};
    };
    Tensors batches(3);
    std::ranges::generate(batches, [] { return test::values({1, 1, 4}, {4, 3, 2, 1}); });
    std::size_t runs = 0;
    std::size_t free_bytes = 0;
    {
        Planner planner;
        const auto run = [&] { return test::planned(planner, [&] { return step(batches.at(runs++)); })[0]; };
        run();
        const int captures = controls().captures;
        run();
        const simulator::Controls before = controls();
        const Tensor result = run();
        BOOST_TEST(controls().waits == before.waits);
        BOOST_TEST(controls().free_bytes == before.free_bytes);
        BOOST_TEST(controls().kernel_launches - before.kernel_launches == 2);  // the copies in and out
        BOOST_TEST(controls().captures == captures + 1);
        BOOST_TEST(test::holds(result, {2, 2, 2, 2}));
        free_bytes = controls().free_bytes;
    }
    BOOST_TEST(controls().living_graphs == at_start.living_graphs);
    BOOST_TEST(controls().free_bytes > free_bytes);
}

BOOST_AUTO_TEST_CASE(another_thread_may_work_and_free_memory_during_a_capture) {
    Planner planner;
    bool convolved = false;
    controls().during_capture = [&, own = std::this_thread::get_id()] {
        if (std::this_thread::get_id() != own) {
            return;  // the other thread times its engines in graphs
        }
        std::thread([&] {
            convolved = convolves(24);
            release_cached_memory(test::device());
        }).join();
    };
    const auto step = [] { return Tensors{ones({1}, test::on_device())}; };
    test::planned(planner, step);
    BOOST_TEST(test::holds(test::planned(planner, step)[0], {1}));
    BOOST_TEST(controls().living_graphs == at_start.living_graphs + 1);
    BOOST_TEST(convolved);
}

BOOST_AUTO_TEST_CASE(uploads_wait_only_when_the_pinned_memory_is_full) {
    const Tensor source = ones({1 << 20});
    const Tensor destination = empty({1 << 20}, DType::float32, test::device());
    synchronize(test::device());
    const int waits = controls().waits;
    for (int i = 1; i <= 70; ++i) {
        backend_of(destination).upload(destination, memory_of(source));
        BOOST_TEST((i > 62 || controls().waits == waits));
    }
    BOOST_TEST(controls().waits > waits);
    BOOST_TEST(destination.to_vector<float>().back() == 1);
}

BOOST_AUTO_TEST_CASE(one_thread_too_many_is_refused_and_ended_threads_make_room) {
    constexpr int others = 63;
    synchronize(test::device());
    for (int round = 0; round < 2; ++round) {
        std::latch all_tried(others);
        std::atomic<int> refused = 0;
        std::vector<std::jthread> threads(others);
        for (std::jthread& thread : threads) {
            thread = std::jthread([&] {
                refused += test::throws<DeviceError>([] {}, "at most 63 living threads") ? 1 : 0;
                all_tried.arrive_and_wait();
            });
        }
        threads.clear();
        BOOST_TEST(refused == 1);
    }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(missing_library_test, *boost::unit_test::disabled()) {
    BOOST_TEST(!gpu_available());
    for (const auto& [file, name] : {std::pair{"libcuda.so.1", "NVIDIA driver: missing"},
                                     {"libnvrtc.so", "NVRTC: missing (libnvrtc.so"},
                                     {"libcublas.so", "cuBLAS: missing"},
                                     {"libcudnn.so", " cuDNN: missing (libcudnn.so"}}) {
        const bool named = test::throws<DeviceError>([] { Device::cuda(); }, name);
        BOOST_TEST(named == simulator::is_missing(file));
    }
    if (simulator::is_missing("libcudnn_heuristic") && !simulator::is_missing("libcudnn.so")) {
        BOOST_TEST(test::throws<DeviceError>([] { Device::cuda(); }, "libcudnn_heuristic.so.9"));
    }
    if (simulator::is_missing("libnvrtc-builtins")) {
        BOOST_TEST(test::throws<DeviceError>([] { Device::cuda(); }, "a part of NVRTC: missing (libnvrtc-builtins"));
    }
    BOOST_TEST(test::holds(squared(test::values({2, 2}, {1, 2, 3, 4})), {7, 10, 15, 22}));
}
