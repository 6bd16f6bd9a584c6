// What only a whole process can show: its start and end, forks, its threads and its limits. Usage: program CASE
#include <fluxnn/fluxnn.hpp>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>

using namespace fluxnn;

namespace {

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define FLUXNN_SANITIZED
#endif
#endif

/// Reaches every piece of the library's global state, on several threads.
bool everything_works() {
    const Chain model{Conv({3, 3}, {8, 8}, gelu), Dropout(0.1), GlobalMeanPool(), flatten, Dense({8, 2})};
    const auto loss = [](const Chain& m, const Tensor& x) { return sum(square(m(x))); };
    const TrainSummary pass = train(loss, model, DataLoader(rand({128, 8, 16, 16}), {.batchsize = 64, .shuffle = true}),
                                    setup(Adam(), model), {.progress = {.style = ProgressStyle::none}});
    std::ostringstream printed;
    printed << model;
    const Tensor wide = f64(ones({256, 256}));
    return pass.steps == 2 && printed.str().find("gelu") != std::string::npos &&
           mean(matmul(wide, wide)).item<double>() == 256;
}

/// Made before the library's statics, so destroyed after them.
struct Application {
    bool active = false;
    ~Application() {
        if (active && !everything_works()) {
            std::_Exit(EXIT_FAILURE);
        }
    }
} application;

bool works_before_main() noexcept {
    const auto* const wanted = std::getenv("FLUXNN_TEST_BEFORE_MAIN");
    return wanted != nullptr && everything_works();
}
const bool worked_before_main = works_before_main();

bool before_and_after_main() {
    application.active = true;
    return worked_before_main && everything_works();
}

/// Whether `check` holds in a child.
bool in_child(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(30);
        _exit(check() ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0;
}

bool forks() {
    return everything_works() && in_child([] { return everything_works() && in_child(everything_works); }) &&
           everything_works();
}

bool fork_beside_busy_threads() {
    const auto draw = [] { return rand({4}).size() == 4; };
    bool all = draw();
    std::atomic<bool> done = false;
    std::thread busy([&] {
        while (!done) {
            Rng().advance();
            memory_stats();
        }
    });
    for (int i = 0; i < 100 && all; ++i) {
        all = in_child(draw);
    }
    done = true;
    busy.join();
    return all;
}

bool fork_inside_a_loop() {
    struct Counting {
        std::int64_t size() const { return 100; }
        std::int64_t operator[](std::int64_t i) const { return i; }
    };
    const DataLoader loader(Counting(), {.workers = 2});
    std::optional batch = loader.begin();
    const auto finish = [&] {
        int total = 0;
        for (; *batch != loader.end(); ++*batch) {
            total += (**batch).item<int>();
        }
        batch.reset();
        return total == 4950;
    };
    return in_child(finish) && finish();
}

std::ptrdiff_t threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

bool small_work() {
    const std::ptrdiff_t before = threads();
    const Dense layer({32, 32});
    layer(randn({32, 32}));
    f64(layer)(randn({32, 32}, {.dtype = DType::float64}));
    orthogonal({128, 128});
    const bool none_started = threads() == before;
    randn({1000, 1000});
    return none_started && threads() == before + 2;
}

bool large_products_are_right() {
    const Tensor a = f64(ones({3, 300, 200}));
    const Tensor q = f64(orthogonal({300, 300}));
    return min(matmul(a, transpose(a))).item<double>() == 200 &&
           std::abs(sum(matmul(q, transpose(q))).item<double>() - 300) < 1e-3;
}

bool thread_limit() { return thread_count() == 2 && large_products_are_right(); }

void keep_to_one_core() {
    cpu_set_t cores{};
    CPU_SET(sched_getcpu(), &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

bool affinity() {
    keep_to_one_core();
    return thread_count() == 1;
}

/// Most threads get no turn, so the caller does their shares.
bool many_threads_on_one_core() {
    keep_to_one_core();
    return thread_count() == 64 && large_products_are_right() && everything_works();
}

void skip(std::string_view reason) {
    std::cout << "skipped: " << reason << '\n';
    constexpr int skipped = 77;
    std::exit(skipped);
}

void skip_if_sanitized() {
#ifdef FLUXNN_SANITIZED
    skip("a sanitizer ends the process when memory runs out");
#endif
}

/// As under `ulimit -v`, with too little left for a thread's stack.
bool no_room_for_threads() {
    skip_if_sanitized();
    const Tensor x = (ThreadLimit(1), ones({1 << 20}));
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * getpagesize() + (200 << 10);
    const rlimit limit{bytes, bytes};
    const std::ptrdiff_t before = threads();
    return setrlimit(RLIMIT_AS, &limit) == 0 && sum(x).item<double>() == 1 << 20 && threads() == before;
}

/// As under systemd's MemoryDenyWriteExecute.
bool no_executable_memory() {
    std::array<sock_filter, 6> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
                                       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                                       BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{filter.size(), filter.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
        skip("this system has no seccomp filters");
    }
    const Tensor x = full({300, 300}, 3);
    return mean(x * x + 1).item<double>() == 10 && everything_works();
}

bool runs_out(const std::function<void()>& call) {
    try {
        call();
    } catch (const DeviceError& error) {
        return std::string_view(error.what()).find("out of memory") != std::string_view::npos;
    }
    return false;
}

bool out_of_memory() {
    skip_if_sanitized();
    const Tensor huge = broadcast_to(zeros({1}), {std::int64_t{1} << 47});
    return runs_out([&] { huge.to_vector<float>(); }) && runs_out([&] { huge.to_vector<int>(); }) &&
           runs_out([&] { DataLoader(huge).begin(); }) && runs_out([&] { splitobs(huge, {.shuffle = true}); }) &&
           runs_out([&] {
               std::ostringstream() << Dense(reshape(huge, {1, -1}), Tensor());
           });
}

}  // namespace

int main(int argc, char** argv) {
    const std::map<std::string, bool (*)()> cases{{"before_and_after_main", before_and_after_main},
                                                  {"fork", forks},
                                                  {"fork_beside_busy_threads", fork_beside_busy_threads},
                                                  {"fork_inside_a_loop", fork_inside_a_loop},
                                                  {"small_work", small_work},
                                                  {"thread_limit", thread_limit},
                                                  {"affinity", affinity},
                                                  {"many_threads_on_one_core", many_threads_on_one_core},
                                                  {"no_room_for_threads", no_room_for_threads},
                                                  {"no_executable_memory", no_executable_memory},
                                                  {"out_of_memory", out_of_memory}};
    try {
        return argc == 2 && cases.at(argv[1])() ? EXIT_SUCCESS : EXIT_FAILURE;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return EXIT_FAILURE;
    }
}
