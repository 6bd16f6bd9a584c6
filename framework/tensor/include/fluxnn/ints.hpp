#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <utility>
#include <vector>

namespace fluxnn {

/// The most axes that a tensor can have.
inline constexpr std::int64_t max_rank = 8;

template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool>;

/// An element of a braced list: any integer type, but never a float or a bool.
struct Integer {
    /// A value past the range saturates, so that size checks refuse it instead of seeing a negative number.
    template <WholeNumber T>
    constexpr Integer(T number)
        : value(std::in_range<std::int64_t>(+number) ? static_cast<std::int64_t>(number)
                                                     : std::numeric_limits<std::int64_t>::max()) {}

    std::int64_t value;
};

/// A short list of integers: a shape, axes, or one value for each spatial axis.
class Ints {
public:
    using value_type = std::int64_t;
    static constexpr std::int64_t capacity = 2 * max_rank;

    Ints() = default;
    template <WholeNumber T>
    Ints(T value) : Ints({Integer(value)}) {}
    Ints(std::initializer_list<Integer> values) { append(values); }
    template <WholeNumber T>
    Ints(const std::vector<T>& values) {
        append(values);
    }

    static Ints filled(std::int64_t count, std::int64_t value);

    std::int64_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    /// A negative index counts from the end. One out of range is an ArgumentError.
    std::int64_t operator[](std::int64_t index) const { return values_[position(index)]; }
    std::int64_t& operator[](std::int64_t index) { return values_[position(index)]; }
    const std::int64_t* begin() const { return values_.data(); }
    const std::int64_t* end() const { return values_.data() + size_; }
    std::int64_t* begin() { return values_.data(); }
    std::int64_t* end() { return values_.data() + size_; }

    void push_back(std::int64_t value) {
        if (size_ == capacity) {
            throw_full();
        }
        values_[size_++] = value;
    }
    void insert(std::int64_t index, std::int64_t value);
    void erase(std::int64_t index);
    /// The entries from `first` on.
    Ints from(std::int64_t first) const;

    friend bool operator==(const Ints& a, const Ints& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

private:
    template <class Range>
    void append(const Range& values) {
        for (const Integer number : values) {
            push_back(number.value);
        }
    }
    std::int64_t position(std::int64_t index) const {
        if (index < -size_ || index >= size_) {
            throw_out_of_range(index);
        }
        return index < 0 ? index + size_ : index;
    }
    [[noreturn]] static void throw_full();
    [[noreturn]] void throw_out_of_range(std::int64_t index) const;

    std::array<std::int64_t, capacity> values_{};
    std::int64_t size_ = 0;
};

using Shape = Ints;

/// Prints as "(2, 3)".
std::ostream& operator<<(std::ostream& out, const Ints& values);

}  // namespace fluxnn
