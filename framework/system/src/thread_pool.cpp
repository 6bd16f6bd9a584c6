#include "thread_pool.hpp"

#include <fluxnn/internal/flush_denormals.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/os/fork.hpp>
#include <fluxnn/internal/parallel.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "sleeping_thread.hpp"

namespace fluxnn::detail {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

void pause_core() {
#ifdef __SSE__
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

/// Polls `is_done` for at most `patience`, and gives the core to any other thread that wants it meanwhile.
template <class Condition>
bool spin_until(const Condition& is_done, microseconds patience) {
    const auto poll = [&] {
        for (int i = 0; i < 128; ++i) {
            if (is_done()) {
                return true;
            }
            pause_core();
        }
        return false;
    };
    if (poll()) {
        return true;
    }
    for (const auto deadline = Clock::now() + patience; Clock::now() < deadline;) {
        std::this_thread::yield();
        if (poll()) {
            return true;
        }
    }
    return false;
}

/// One thread's shares of an op.
struct Task {
    FunctionRef<void(int)> body;
    int first;
    int step;
    int shares;
    cpu::FloatMode mode;  ///< the caller's, so that a result does not depend on which thread computes it

    void run() const {
        for (int share = first; share < shares; share += step) {
            body(share);
        }
    }
};

/// A thread, and the cache line through which it is offered tasks.
class alignas(64) Worker {
public:
    Worker() : thread_([this] { serve(); }) {}
    ~Worker() { state_ = closing; }

    void offer(const Task& task) {
        task_ = task;
        if (state_.exchange(offered) == asleep) {
            thread_.wake();
        }
    }

    void run_here_unless_started() {
        if (state_ == offered && change(offered, idle)) {
            task_->run();
        }
    }

    /// A long wait may mean that the thread has lost its core. Sleeping frees this one for it.
    void wait() {
        if (!spin_until([&] { return state_ != running; }, microseconds(200)) && change(running, awaited)) {
            // Not state_.wait, which misses wake-ups with MinGW's g++ 12.
            std::unique_lock lock(mutex_);
            finished_.wait(lock, [this] { return state_ != awaited; });
        }
    }

private:
    enum State : int { idle, asleep, offered, running, awaited, closing };

    bool change(int from, int to) { return state_.compare_exchange_strong(from, to); }

    void serve() {
        const WorkerLimit no_nested_threads(1);
        while (state_ != closing) {
            // Waking takes tens of microseconds, so it stays awake through the gaps within a training step.
            if (!spin_until([&] { return state_ != idle; }, microseconds(2000)) && change(idle, asleep)) {
                return;
            }
            if (change(offered, running)) {
                cpu::set_float_mode(task_->mode);
                task_->run();
                if (state_.exchange(idle) == awaited) {
                    const std::lock_guard lock(mutex_);
                    finished_.notify_one();
                }
            }
        }
    }

    std::atomic<int> state_ = asleep;
    std::optional<Task> task_;
    std::mutex mutex_;
    std::condition_variable finished_;
    os::SleepingThread thread_;
};

/// The workers of one caller at a time. Callers that run at once get a team each.
class alignas(64) ThreadBlock {
public:
    bool try_lock() {
        if (taken_.test() || taken_.test_and_set(std::memory_order_acquire)) {
            return false;
        }
        if (forks_ != os::fork_count()) {
            // A fork leaves the threads behind, so there are none to join.
            for (auto& worker : workers_) {
                static_cast<void>(worker.release());  // NOLINT(bugprone-unused-return-value)
            }
            workers_.clear();
            forks_ = os::fork_count();
        }
        return true;
    }

    void unlock() { taken_.clear(std::memory_order_release); }

    void run(int shares, int threads, FunctionRef<void(int)> body) {
        const int others = hire(threads - 1);
        const auto task_of = [&, mode = cpu::float_mode()](int thread) {
            return Task{body, thread, others + 1, shares, mode};
        };
        for (int i = 0; i < others; ++i) {
            workers_[i]->offer(task_of(i + 1));
        }
        task_of(0).run();
        for (int i = others - 1; i >= 0; --i) {
            workers_[i]->run_here_unless_started();
        }
        for (int i = 0; i < others; ++i) {
            workers_[i]->wait();
        }
    }

    void dismiss() { workers_ = std::vector<std::unique_ptr<Worker>>(); }

private:
    /// Gives how many of `count` workers there are. Under a limit on memory or threads, that may be fewer.
    int hire(int count) {
        if (std::ssize(workers_) < count && Clock::now() >= next_attempt_) {
            try {
                while (std::ssize(workers_) < count) {
                    workers_.push_back(std::make_unique<Worker>());
                }
            } catch (const std::exception&) {
                next_attempt_ = Clock::now() + std::chrono::seconds(1);
            }
        }
        return std::min(count, static_cast<int>(workers_.size()));
    }

    std::atomic_flag taken_;
    std::vector<std::unique_ptr<Worker>> workers_;
    std::uint64_t forks_ = 0;
    Clock::time_point next_attempt_;
};

using Teams = std::array<ThreadBlock, 64>;

Teams& teams() {
    static const Lasting<Teams> all;
    /// No thread may outlive its code when a plug-in is unloaded. The teams stay locked, so later ops run alone.
    static const struct Closing {
        ~Closing() {
            for (ThreadBlock& team : *all) {
                if (team.try_lock() && os::SleepingThread::is_joined) {
                    team.dismiss();
                }
            }
        }
    } closing;
    return *all;
}

}  // namespace

void run_on_pool(int shares, int threads, FunctionRef<void(int)> body) noexcept {
    thread_local std::size_t usual = 0;  // the team whose caches hold this thread's data
    for (std::size_t tried = 0; threads > 1 && tried < teams().size(); ++tried) {
        if (ThreadBlock& team = teams()[usual]; team.try_lock()) {
            team.run(shares, std::min(shares, threads), body);
            team.unlock();
            return;
        }
        usual = (usual + 1) % teams().size();
    }
    for (int share = 0; share < shares; ++share) {
        body(share);
    }
}

}  // namespace fluxnn::detail
