#pragma once

#include <fluxnn/ints.hpp>
#include <fluxnn/random.hpp>

#include <cstdlib>

namespace test {

/// How many random cases to try. Under FLUXNN_TEST_FEWER_CASES, as with the sanitizers, it is a tenth.
inline int cases(int usual) { return std::getenv("FLUXNN_TEST_FEWER_CASES") != nullptr ? (usual + 9) / 10 : usual; }

/// Seeded choices for property tests, the same with every standard library.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : rng_(seed) {}

    /// From `low` to `high`, both included.
    std::int64_t between(std::int64_t low, std::int64_t high) const {
        return low + static_cast<std::int64_t>(rng_.bits() % (high - low + 1));
    }
    bool flip() const { return between(0, 1) == 1; }
    template <class T>
    T pick(std::initializer_list<T> choices) const {
        return choices.begin()[between(0, std::ssize(choices) - 1)];
    }
    fluxnn::Ints list(std::int64_t count, std::int64_t low, std::int64_t high) const {
        fluxnn::Ints values;
        while (values.size() < count) {
            values.push_back(between(low, high));
        }
        return values;
    }

private:
    fluxnn::Rng rng_;
};

/// `lengths` after two leading axes.
inline fluxnn::Shape image_shape(std::int64_t first, std::int64_t second, fluxnn::Ints lengths) {
    lengths.insert(0, second);
    lengths.insert(0, first);
    return lengths;
}

}  // namespace test
