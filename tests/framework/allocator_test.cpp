// The cache's policy, on a system that hands out addresses and no memory.
#include <fluxnn/internal/allocator.hpp>

#include "support/check.hpp"
#include "support/dice.hpp"

BOOST_AUTO_TEST_SUITE(allocator_test)

using namespace fluxnn;
using detail::Block;
using detail::CachingAllocator;

namespace {

constexpr std::size_t mib = 1 << 20;

struct Cache {
    /// Each block lives until two more have been made, like a layer's output. The first `kept` live to the end.
    void step(const std::vector<std::size_t>& sizes, std::size_t kept = 0) {
        std::vector<Block> blocks;
        for (const std::size_t size : sizes) {
            blocks.push_back(allocator.allocate(size));
            const MemoryStats now = allocator.stats();
            most_held = std::max(most_held, now.bytes_in_use + now.bytes_cached);
            if (blocks.size() > kept + 2) {
                allocator.recycle(blocks[kept]);
                blocks.erase(blocks.begin() + static_cast<std::ptrdiff_t>(kept));
            }
        }
        for (const Block& block : blocks) {
            allocator.recycle(block);
        }
    }

    static void* address(Device /*device*/, std::size_t /*bytes*/) { return const_cast<std::size_t*>(&mib); }

    CachingAllocator allocator{Device::shape_only(), {address, [](Device /*device*/, void* /*pointer*/) {}}};
    std::size_t most_held = 0;
};

}  // namespace

BOOST_AUTO_TEST_CASE(with_changing_shapes_the_cache_stays_near_the_peak) {
    const test::Dice dice(1);
    const auto sizes = [](std::size_t n) {
        return std::vector{n * mib, n * mib / 2, n * mib / 4, n * mib, n * mib / 8};
    };
    Cache largest;
    largest.step(sizes(200));
    const std::size_t peak = largest.allocator.stats().peak_bytes_in_use;
    Cache growing;
    Cache at_random;
    for (std::size_t n = 1; n <= 200; ++n) {
        growing.step(sizes(n));
        at_random.step(sizes(dice.between(1, 200)));
    }
    BOOST_TEST(growing.most_held < 2 * peak);
    BOOST_TEST(at_random.most_held < 2 * peak);
}

BOOST_AUTO_TEST_CASE(any_repeated_step_settles) {
    for (int number = 0; number < 200; ++number) {
        const test::Dice dice(number);
        std::vector<std::size_t> sizes(dice.between(1, 60));
        for (std::size_t& size : sizes) {
            size = dice.between(1, 16) << dice.between(10, 24);
        }
        const std::size_t kept = dice.between(0, std::ssize(sizes));
        Cache cache;
        const auto fetched_after = [&](int steps) {
            for (int i = 0; i < steps; ++i) {
                cache.step(sizes, kept);
            }
            return cache.allocator.stats().system_allocations;
        };
        const auto warm = fetched_after(8);
        BOOST_TEST(fetched_after(20) == warm, "step " << number);
    }
}

BOOST_AUTO_TEST_SUITE_END()
