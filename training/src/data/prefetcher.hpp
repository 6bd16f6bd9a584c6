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

    Prefetcher(Make make, std::int64_t first, std::int64_t end, int workers);
    ~Prefetcher() { stop(); }
    Prefetcher(const Prefetcher&) = delete;
    Prefetcher& operator=(const Prefetcher&) = delete;

    /// Waits for the next batch, and throws whatever making it threw.
    std::vector<Tensor> take();

private:
    void work();
    void stop();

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
