#pragma once

#include <fluxnn/tensor.hpp>

#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>

namespace fluxnn::detail {

/// Makes batches `first` to `end - 1` on background threads, a few ahead, and hands them out in order.
class Prefetcher {
public:
    using Make = std::function<std::vector<Tensor>(std::int64_t batch)>;

    Prefetcher(Make make, std::int64_t first, std::int64_t end, int workers)
        : make_(std::move(make)), next_to_take_(first), next_to_make_(first), end_(end), lead_(workers + 1) {
        try {
            for (int i = 0; i < workers; ++i) {
                threads_.emplace_back([this] { work(); });
            }
        } catch (const std::system_error& error) {
            stop();
            throw DeviceError("DataLoader", std::string("cannot start a worker thread: ") + error.what());
        } catch (...) {
            stop();
            throw;
        }
    }
    ~Prefetcher() { stop(); }
    Prefetcher(const Prefetcher&) = delete;
    Prefetcher& operator=(const Prefetcher&) = delete;

    /// Waits for the next batch, and throws whatever making it threw.
    std::vector<Tensor> take() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return ready_.contains(next_to_take_); });
        auto outcome = std::move(ready_.extract(next_to_take_++).mapped());
        changed_.notify_all();
        return outcome.get();
    }

private:
    void work() {
        const ThreadLimit leave_the_cores_to_training(1);
        std::unique_lock lock(mutex_);
        while (true) {
            changed_.wait(lock, [this] { return next_to_make_ >= end_ || next_to_make_ < next_to_take_ + lead_; });
            if (next_to_make_ >= end_) {
                return;
            }
            const std::int64_t batch = next_to_make_++;
            lock.unlock();
            std::packaged_task<std::vector<Tensor>(std::int64_t)> task(std::cref(make_));
            task(batch);
            lock.lock();
            ready_.emplace(batch, task.get_future());
            changed_.notify_all();
        }
    }

    void stop() {
        {
            const std::lock_guard lock(mutex_);
            end_ = 0;
        }
        changed_.notify_all();
        for (std::thread& thread : threads_) {
            thread.join();
        }
    }

    Make make_;
    std::int64_t next_to_take_;
    std::int64_t next_to_make_;
    std::int64_t end_;
    std::int64_t lead_;
    std::map<std::int64_t, std::future<std::vector<Tensor>>> ready_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<std::thread> threads_;
};

}  // namespace fluxnn::detail
