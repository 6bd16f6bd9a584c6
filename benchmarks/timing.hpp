#pragma once

#include <fluxnn/device.hpp>

#include <algorithm>
#include <array>
#include <chrono>

namespace bench {

/// The median of seven timings of `work`, which take about `seconds` in all. The peers measure in the same way.
template <class Work>
double median_ms(const Work& work, double seconds, fluxnn::Device device = {}) {
    const auto timed = [&](long count) {
        const auto start = std::chrono::steady_clock::now();
        for (long i = 0; i < count; ++i) {
            work();
        }
        fluxnn::synchronize(device);
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
               static_cast<double>(count);
    };
    timed(3);
    const long count = std::max(1L, static_cast<long>(seconds / 7 / timed(2)));
    std::array<double, 7> times{};
    std::ranges::generate(times, [&] { return timed(count); });
    std::ranges::sort(times);
    return 1e3 * times[3];
}

}  // namespace bench
