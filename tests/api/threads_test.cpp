// What threads may share, and what each one keeps to itself. Only the main thread asserts.
#include <fluxnn/fluxnn.hpp>

#include <atomic>
#include <set>
#include <sstream>
#include <thread>

#include "support/check.hpp"
#include "support/epochs.hpp"
#include "support/files.hpp"
#include "support/systems.hpp"

BOOST_AUTO_TEST_SUITE(threads_test)

using namespace fluxnn;
using namespace test;

namespace {

/// std::latch misses wake-ups with MinGW's g++ 12.
class Latch {
public:
    explicit Latch(int count) : left_(count) {}
    void arrive_and_wait() {
        for (--left_; left_ > 0;) {
            std::this_thread::yield();
        }
    }

private:
    std::atomic<int> left_;
};

constexpr int team = 3;
using Numbers = std::vector<double>;
template <class T>
using Each = std::array<T, team>;

/// Starts `work(0)` to `work(count - 1)` together, a thread each, and throws on the first error that one met.
void on_threads(int count, const std::function<void(int)>& work) {
    Latch start(count);
    std::vector<std::exception_ptr> errors(count);
    std::vector<std::thread> threads(count);
    for (int i = 0; i < count; ++i) {
        threads[i] = std::thread([&, i] {
            start.arrive_and_wait();
            try {
                work(i);
            } catch (...) {
                errors[i] = std::current_exception();
            }
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
    for (const std::exception_ptr& error : errors) {
        if (error) {
            std::rethrow_exception(error);
        }
    }
}

/// Takes (N, 2, 8, 8), and draws its masks from a generator of its own.
Chain network() {
    const Chain model{Conv({3, 3}, {2, 16}, relu, {.pad = SamePad()}),
                      BatchNorm(16, relu),
                      Conv({3, 3}, {16, 16}, {.pad = SamePad()}),
                      MaxPool({2, 2}),
                      [](const Tensor& x) {
                          return reshape(x, {x.shape()[0], 4, 64});
                      },
                      GRU({64, 4}),
                      Dropout(0.5, {.rng = Rng(1)}),
                      flatten,
                      Dense({16, 3})};
    return to(model, device());
}

Tensor images() { return randn({2, 2, 8, 8}, on_device()); }

Tensor all_of(ModelRef model) {
    Tensors parts;
    for (const NamedTensor& entry : named_tensors(model)) {
        parts.push_back(reshape(entry.value, {-1}));
    }
    return cat(parts, 0);
}

/// The gradients of host ops that are large enough to be divided among threads.
Tensor large_gradients(DType dtype) {
    const TensorOptions options{.dtype = dtype, .rng = Rng(1)};
    const Tensor x = randn({4, 16, 12, 12}, options);
    const Tensors weights{randn({16, 16, 3, 3}, options), randn({576, 256}, options)};
    const auto f = [&](const Tensors& w) {
        return sum(sin(matmul(flatten(maxpool(conv(x, w[0], {.pad = 1}), {2, 2})), w[1])));
    };
    const Gradients grads = gradient(f, weights);
    return all_of(Tensors{grads[weights[0]], grads[weights[1]]});
}

struct Squares {
    std::int64_t broken = -1;
    std::shared_ptr<std::atomic<int>> reads = std::make_shared<std::atomic<int>>(0);

    std::int64_t size() const { return 100; }
    std::pair<Tensor, int> operator[](std::int64_t i) const {
        ++*reads;
        if (i == broken) {
            throw FileError("square.bin", "unreadable");
        }
        return {tensor({2}, {i, i * i}), static_cast<int>(i % 2)};
    }
};

struct Noise {
    std::size_t size() const { return 12; }
    Tensor get(std::int64_t /*index*/, const Rng& rng) const { return rand({1}, {.rng = rng}); }
};

/// Tells whether it is read on the thread that made it, and by how many threads its ops may run.
struct Whereabouts {
    std::thread::id maker = std::this_thread::get_id();

    std::size_t size() const { return 1; }
    Tensor operator[](std::int64_t /*index*/) const {
        return tensor({2}, {std::this_thread::get_id() == maker, thread_count()});
    }
};

}  // namespace

BOOST_AUTO_TEST_CASE(threads_share_a_model_for_inference) {
    // The two precisions take different kernels.
    for (const Chain& model : {network(), f64(network())}) {
        const Tensor before = all_of(model);
        Each<Tensor> inputs;
        std::ranges::generate(inputs, [&] { return cast(images(), before.dtype()); });
        Each<Tensors> outputs;
        on_threads(team, [&](int i) {
            for (int round = 0; round < 4; ++round) {
                outputs[i].push_back(model(inputs[i]));
            }
        });
        for (int i = 0; i < team; ++i) {
            BOOST_TEST(close(stack(outputs[i]), stack(Tensors(4, model(inputs[i])))));
        }
        BOOST_TEST(close(all_of(model), before, 0));
    }
}

BOOST_AUTO_TEST_CASE(threads_inspect_copy_and_save_one_model) {
    const Chain model = network();
    const TemporaryFolder folder;
    Each<std::ostringstream> summaries;
    Each<Chain> copies;
    on_threads(team, [&](int i) {
        summary(summaries[i], model, {100 + i, 2, 8, 8});
        copies[i] = deepcopy(model);
        save(folder.path() / "model", model);
    });
    for (int i = 0; i < team; ++i) {
        BOOST_TEST(mentions(summaries[i].str(), "# (" + std::to_string(100 + i) + ", 3) "));
        BOOST_TEST(close(all_of(copies[i]), all_of(model), 0));
    }
    const Chain loaded = network();
    load(folder.path() / "model", loaded);
    BOOST_TEST(close(all_of(loaded), all_of(model), 0));
    BOOST_TEST(file_count(folder.path()) == 1);
}

BOOST_AUTO_TEST_CASE(threads_train_separate_models) {
    const std::vector batches(6, std::tuple{images(), randint(0, 3, {2}, {.device = device()})});
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); };
    const auto fit = [&](const Chain& model) {
        train(loss, model, batches, setup(Momentum(), model), {.progress = {.style = ProgressStyle::none}});
    };
    const Chain alone = network();
    const Tensor start = all_of(alone);
    const Each<Chain> models{deepcopy(alone), deepcopy(alone), deepcopy(alone)};
    on_threads(team, [&](int i) { fit(models[i]); });
    fit(alone);
    BOOST_TEST(!close(all_of(alone), start));
    for (const Chain& model : models) {
        BOOST_TEST(close(all_of(model), all_of(alone), device() == Device::cpu() ? 0 : 1e-4));
    }
}

BOOST_AUTO_TEST_CASE(each_thread_has_its_own_tape) {
    const Tensor w = values({2}, {1, 2});
    Latch all_recording(team);
    Each<Tensor> slopes;
    on_threads(team, [&](int i) {
        const auto f = [&](const Tensor& t) {
            all_recording.arrive_and_wait();
            return sum(t * t) * (i + 1);
        };
        slopes[i] = gradient(f, w)[w];
    });
    for (int i = 0; i < team; ++i) {
        BOOST_TEST(holds(slopes[i], {2.0 * (i + 1), 4.0 * (i + 1)}));
    }
}

BOOST_AUTO_TEST_CASE(a_tape_its_mode_and_a_profiler_do_not_reach_other_threads) {
    const Tensor w = values({}, {3});
    const Dropout drops_all(1);
    const Profiler profiler;
    Tensor elsewhere;
    const Tensor three = values({}, {3});
    const auto f = [&](const Dropout& layer, const Tensor& t) {
        on_threads(1, [&](int) { elsewhere = layer(abs(three)); });
        return t * elsewhere + layer(t);
    };
    const auto [value, grads] = withgradient(f, drops_all, w);
    BOOST_TEST(holds(value, {9}));
    BOOST_TEST(holds(grads[w], {3}));
    BOOST_TEST(std::ranges::count(profiler.rows(), "abs", &Profiler::Row::op) == 0);
}

BOOST_AUTO_TEST_CASE(a_step_forbids_reads_on_its_own_thread_only) {
    const Tensor w = values({}, {3});
    const Tensor on_host = full({}, 7);
    double read = 0;
    const auto loss = [&](const Tensor& t) {
        on_threads(1, [&](int) { read = on_host.item<double>(); });
        return t * t;
    };
    BOOST_TEST(holds(TrainStep(loss, w, setup(Descent(), w))(), {9}));
    BOOST_TEST(read == 7);
}

BOOST_AUTO_TEST_CASE(a_thread_limit_nests_and_holds_for_its_own_thread) {
    const auto on_a_new_thread = [] {
        int count = 0;
        on_threads(1, [&](int) { count = thread_count(); });
        return count;
    };
    const int usual = thread_count();
    const int usual_elsewhere = on_a_new_thread();
    {
        const ThreadLimit one(1);
        {
            const ThreadLimit cannot_raise_it(1000);
            BOOST_TEST(thread_count() == 1);
        }
        BOOST_TEST(thread_count() == 1);
        BOOST_TEST(on_a_new_thread() == usual_elsewhere);
    }
    BOOST_TEST(thread_count() == usual);
}

BOOST_AUTO_TEST_CASE(under_a_limit_of_one_no_op_starts_a_thread, *test::only_with_proc()) {
    std::ptrdiff_t started = 0;
    on_threads(1, [&](int) {
        const ThreadLimit one(1);
        const std::ptrdiff_t before = file_count("/proc/self/task");
        large_gradients(DType::float32);
        large_gradients(DType::float64);
        started = file_count("/proc/self/task") - before;
    });
    // The helpers of threads that have ended may still be leaving.
    BOOST_TEST(started <= 0);
}

BOOST_AUTO_TEST_CASE(the_same_seed_and_thread_count_give_the_same_bits) {
    Each<Tensor> results;
    on_threads(team, [&](int i) { results[i] = large_gradients(DType::float32); });
    for (int i = 1; i < team; ++i) {
        BOOST_TEST(sum(results[i] != results[0]).item<int>() == 0);
    }
}

BOOST_AUTO_TEST_CASE(threads_take_each_draw_of_the_default_generator_once) {
    constexpr int draws = 50;
    const auto next = [] { return rand({}, on_device(DType::float64)).item<double>(); };
    Each<std::multiset<double>> drawn;
    on_threads(team, [&](int i) { std::generate_n(std::inserter(drawn[i], drawn[i].end()), draws, next); });
    BOOST_TEST(Rng().state().draws == std::uint64_t{team * draws});
    std::multiset<double> together;
    for (std::multiset<double>& part : drawn) {
        together.merge(part);
    }
    seed(0);
    std::multiset<double> alone;
    std::generate_n(std::inserter(alone, alone.end()), team * draws, next);
    BOOST_TEST(together == alone);
}

BOOST_AUTO_TEST_CASE(the_allocator_serves_and_takes_back_from_any_thread) {
    const std::size_t before = memory_stats().bytes_in_use;
    constexpr int rounds = 200;
    Each<Tensors> kept;
    on_threads(team, [&](int i) {
        for (int round = 0; round < rounds; ++round) {
            kept[i].push_back(full({1 + round % 7 * 16}, i) + 1);
            if (round % 50 == 0) {
                release_cached_memory();
            }
        }
    });
    std::set<std::uint64_t> identities;
    for (int i = 0; i < team; ++i) {
        BOOST_TEST(sum(cat(kept[i], 0) != i + 1).item<int>() == 0);
        std::ranges::transform(kept[i], std::inserter(identities, identities.end()), &Tensor::id);
    }
    BOOST_TEST(std::ssize(identities) == team * rounds);
    on_threads(team, [&](int i) { kept[(i + 1) % team].clear(); });
    BOOST_TEST(memory_stats().bytes_in_use == before);
}

BOOST_AUTO_TEST_CASE(threads_see_each_others_results_and_never_each_others_memory) {
    const Tensor first = full({1000}, 1, on_device());
    Tensor second;
    on_threads(1, [&](int) { second = first + deepcopy(first); });
    const Tensor in_the_temporarys_place = full({1000}, 7, on_device());
    synchronize(device());
    BOOST_TEST(holds(second, std::vector(1000, 2.0)));
    BOOST_TEST(holds(in_the_temporarys_place, std::vector(1000, 7.0)));
}

BOOST_AUTO_TEST_CASE(any_thread_may_log) {
    const TemporaryFolder folder;
    const auto log_size = [&](const char* run, int threads) {
        const TensorBoardLogger logger(folder.path() / run);
        on_threads(threads, [&](int) {
            for (int step = 0; step < 20 * team / threads; ++step) {
                logger.scalar("loss", 0.5, step);
            }
        });
        return std::filesystem::directory_iterator(folder.path() / run)->file_size();
    };
    BOOST_TEST(log_size("together", team) == log_size("alone", 1));
}

BOOST_AUTO_TEST_CASE(a_dataset_is_stacked_and_read_only_a_little_ahead) {
    const Squares squares;
    const DataLoader loader(squares, {.batchsize = 3, .device = device()});
    {
        const auto next = loader.begin();
        const auto [x, y] = *next;
        BOOST_TEST(close(x, values({3, 2}, {0, 0, 1, 1, 2, 4})));
        BOOST_TEST(close(y, values({3}, {0, 1, 0}, DType::int64)));
        while (*squares.reads < 9) {  // the next two batches arrive without being asked for
            std::this_thread::yield();
        }
    }
    BOOST_TEST(*squares.reads == 9);
}

BOOST_AUTO_TEST_CASE(workers_read_in_the_background_on_one_core_each) {
    BOOST_TEST(holds(*DataLoader(Whereabouts()).begin(), {0, 1}));
    BOOST_TEST(holds(*DataLoader(Whereabouts(), {.workers = 0}).begin(), {1, 1.0 * thread_count()}));
}

BOOST_AUTO_TEST_CASE(a_datasets_error_reaches_the_loop_at_its_batch) {
    for (const int workers : {0, 1, 3}) {
        int batches = 0;
        const auto loop = [&] {
            for ([[maybe_unused]] const auto& batch :
                 DataLoader(Squares{.broken = 45}, {.batchsize = 10, .workers = workers})) {
                ++batches;
            }
        };
        BOOST_TEST(throws<FileError>(loop, "square.bin: unreadable"));
        BOOST_TEST(batches == 4);
    }
}

BOOST_AUTO_TEST_CASE(random_datasets_repeat_whatever_the_threads) {
    const DataLoader alone(Noise(), {.batchsize = 2, .seed = 5, .workers = 0});
    const Numbers first = epoch_of(alone);
    const Numbers second = epoch_of(alone);
    BOOST_TEST((first[0] != first[1] && first[0] != second[0]));
    const DataLoader threaded(Noise(), {.batchsize = 2, .seed = 5, .workers = 4});
    threaded.seek(1, 1);
    BOOST_TEST(epoch_of(threaded) == Numbers(second.begin() + 2, second.end()));
}

BOOST_AUTO_TEST_CASE(a_branch_on_another_thread_is_refused_where_its_gradient_would_be_lost) {
    const Tensor w = values({}, {3});
    const auto with_branch = [&](bool is_used, bool is_detached) {
        return gradient(
            [&](const Tensor& t) {
                Tensor branch;
                on_threads(1, [&](int) { branch = 2 * t; });
                return is_used ? t * t + (is_detached ? ignore_derivatives(branch) : branch) : t * t;
            },
            w)[w];
    };
    BOOST_TEST(throws<ArgumentError>([&] { with_branch(true, false); }, "thread"));
    BOOST_TEST(holds(with_branch(false, false), {6}));
    const Tensor box = values({}, {0});
    const auto through_a_box = [&](const Tensor& t) {
        on_threads(1, [&](int) { copyto(box, 2 * t); });
        return t + box;
    };
    BOOST_TEST(throws<ArgumentError>([&] { gradient(through_a_box, w); }, "thread"));
    BOOST_TEST(holds(with_branch(true, true), {6}));
}

BOOST_AUTO_TEST_SUITE_END()
