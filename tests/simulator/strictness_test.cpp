// The simulated GPU notices what a real one might let pass today and punish tomorrow.
#include <sys/wait.h>
#include <unistd.h>

#include <fluxnn/fluxnn.hpp>

#include <csignal>

#include "cuda/formulas/compiler.hpp"
#include "cuda/stream.hpp"
#include "simulator/fixture.hpp"

using namespace fluxnn;
using namespace fluxnn::detail;
using namespace simulator;

namespace {

/// Why the simulated GPU stops at `work`, or nothing. It then goes on as if it had not.
std::string fault_of(const std::function<void()>& work) {
    controls().kernel_fault.clear();
    try {
        work();
        synchronize(test::device());
    } catch (const DeviceError& error) {
        BOOST_TEST(test::mentions(error.what(), "A kernel has crashed"));
    }
    cudaDeviceSynchronize();
    controls().sticky_error = cudaSuccess;
    cuda::Stream& stream = cuda::Stream::of(test::device());
    cudaMemsetAsync(stream.tickets(), 0, cuda::Stream::ticket_count * sizeof(unsigned), stream.handle());
    return controls().kernel_fault;
}

/// Of a kernel with this body, in which `x` is the memory and `i` the thread's number in its block.
std::string fault_of(const std::string& body, void* memory, Index blocks = 1) {
    const auto bytes = std::as_bytes(std::span(&memory, 1));
    cuda::KernelSource source{text("extern \"C\" __global__ void ", cuda::KernelSource::entry,
                                   "(float* x) { const int i = threadIdx.x; ", body, " }"),
                              {bytes.begin(), bytes.end()},
                              blocks};
    return fault_of([&] { cuda::launch_generated(test::device(), source); });
}

/// Memory of exactly this size, which the allocator's would not be.
struct Floats {
    void* memory = nullptr;

    explicit Floats(std::size_t count) { cudaMalloc(&memory, count * sizeof(float)); }
    ~Floats() { cudaFree(memory); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(strictness_test, Fixture)

using test::mentions;

BOOST_AUTO_TEST_CASE(a_kernel_reaches_only_its_own_cards_living_memory) {
    const Tensor of_second_card = zeros({256}, {.device = Device::cuda(1)});
    std::vector<float> of_host(256);
    synchronize(test::device());
    void* freed = Floats(256).memory;
    for (void* memory : {memory_of(of_second_card), static_cast<void*>(of_host.data()), freed}) {
        BOOST_TEST(mentions(fault_of("x[i] = 1;", memory), "outside this card's living allocations"));
    }
}

BOOST_AUTO_TEST_CASE(overruns_and_misaligned_accesses_are_found) {
    synchronize(test::device());
    const Floats x(257);
    BOOST_TEST(fault_of("x[i + 1] = 1;", x.memory) == "");
    BOOST_TEST(mentions(fault_of("x[i + 2] = 1;", x.memory), "outside"));
    BOOST_TEST(mentions(fault_of("x[i - 1] = 1;", x.memory), "outside"));
    BOOST_TEST(mentions(fault_of("if (i == 1) *(float4*)(x + i) = {};", x.memory), "misaligned"));
    BOOST_TEST(mentions(fault_of("__shared__ volatile float s[255]; s[i] = 1;", x.memory), "bounds"));
}

BOOST_AUTO_TEST_CASE(the_host_cannot_touch_device_memory) {
    const Tensor x = ones({1}, test::on_device());
    synchronize(test::device());
    const pid_t child = fork();
    if (child == 0) {
        std::signal(SIGSEGV, [](int) { _exit(1); });
        *elements<volatile float>(x) = 2;
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    BOOST_TEST((WIFEXITED(status) && WEXITSTATUS(status) == 1));
}

BOOST_AUTO_TEST_CASE(races_are_found_in_a_warp_in_a_block_and_between_blocks) {
    synchronize(test::device());
    const Floats x(512);
    const auto swap = [&](int distance, const char* barrier) {
        return fault_of(text("__shared__ float s[256]; s[i] = i; ", barrier, " x[i] = s[i ^ ", distance, "];"),
                        x.memory);
    };
    BOOST_TEST(mentions(swap(1, ""), "a race"));
    BOOST_TEST(swap(1, "__syncwarp();") == "");
    BOOST_TEST(mentions(swap(32, "__syncwarp();"), "a race"));
    BOOST_TEST(swap(32, "__syncthreads();") == "");
    BOOST_TEST(mentions(fault_of("x[i] = 1;", x.memory, 2), "another block"));
    BOOST_TEST(mentions(fault_of("((char*)x)[i / 2] = 1;", x.memory), "a race"));
    BOOST_TEST(fault_of("((char*)x)[i] = 1;", x.memory) == "");
}

BOOST_AUTO_TEST_CASE(barriers_and_shuffles_need_all_their_threads) {
    synchronize(test::device());
    const Floats x(256);
    BOOST_TEST(mentions(fault_of("if (i < 64) __syncthreads();", x.memory), "only some threads"));
    BOOST_TEST(mentions(fault_of("if (i % 2) x[i] = __shfl_xor_sync(~0U, i, 2);", x.memory), "only some threads"));
    BOOST_TEST(fault_of("if (i % 2) x[i] = __shfl_xor_sync(0xAAAAAAAA, i, 2);", x.memory) == "");
}

// A barrier that ends a `fold` is needed only if the kernel folds again, so each kernel has a count of those
// that cannot be left out.
BOOST_AUTO_TEST_CASE(each_kernel_whose_threads_cooperate_fails_without_a_barrier_or_fence) {
    struct Case {
        const char* kernel;
        int needed;
        std::function<void()> work;
    };
    const Tensor rows = randn({2, 1500}, test::on_device());
    const Tensor long_row = randn({20'000}, test::on_device());
    const Tensor tokens = randn({1, 70, 4}, test::on_device());
    const RNN rnn = to(RNN({4, 40}), test::device());
    const auto attend = [](const Tensor& x) { return sum(dot_product_attention(x, x, x).first); };
    const auto clip = [&] {
        const Tensors model{ones({3000}, test::on_device())};
        update(setup(ClipNorm(1), model), model, gradient([](const Tensors& m) { return sum(m[0]); }, model));
    };
    const Tensor index = randint(0, 9, {1500}, test::on_device(DType::int64));
    const std::vector<Case> cases{{"run_formulas", 4, [&] { sum(long_row); }},
                                  {"Softmax", 2, [&] { softmax(rows); }},
                                  {"CrossEntropy", 2, [&] { logitcrossentropy(rows, argmax(rows, 1)); }},
                                  {"ArgExtreme", 4, [&] { argmax(long_row); }},
                                  {"ScanTiles", 1, [&] { cumsum(rows, 1); }},
                                  {"SortInBlocks", 2, [&] { sort(rows); }},
                                  {"SortByDigits", 2, [&] { scatter_add(f32(index), 0, index, 9); }},
                                  {"DeviceMergeSortMergeKernel", 2, [&] { sort(slice(long_row, 0, 0, 3000)); }},
                                  {"JoinChunks", 1, clip},
                                  {"TakeRoots", 1, clip},
                                  {"UpdateChunks", 4, clip},
                                  {"AllStages", 2, [&] { rnn(tokens); }},
                                  {"PassE0", 4, [&] { attend(tokens); }},
                                  {"PassE1", 6, [&] { gradient(attend, tokens); }},
                                  {"PassE2", 8, [&] { gradient(attend, tokens); }}};
    for (const Case& tried : cases) {
        BOOST_TEST_INFO_SCOPE(tried.kernel);
        controls().weakened_kernel = tried.kernel;
        controls().left_out_barrier.reset();
        BOOST_TEST(fault_of(tried.work) == "");
        int missed = 0;
        for (int barrier = 0; barrier < 20 && missed < tried.needed; ++barrier) {
            controls().left_out_barrier = barrier;
            missed += fault_of(tried.work).starts_with("a race") ? 1 : 0;
        }
        BOOST_TEST(missed == tried.needed);
    }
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
