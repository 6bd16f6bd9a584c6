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

/// Any built-in integer type but bool.
template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool>;

/// An element of a braced list: any integer type, but never a float or a bool.
struct Integer {
    /// Converts from any integer type. A value past int64's range saturates, so that size checks refuse it instead of
    /// seeing a negative number.
    template <WholeNumber T>
    constexpr Integer(T number)
        : value(std::in_range<std::int64_t>(+number) ? static_cast<std::int64_t>(number) : INT64_MAX) {}

    std::int64_t value;  ///< the number, as an int64
};

/// A short list of integers: a shape, axes, or one value for each spatial axis.
class Ints {
public:
    /// The type of an entry, for the standard algorithms.
    using value_type = std::int64_t;
    /// The most entries that a list holds: two for each axis. One more is an ArgumentError.
    static constexpr std::int64_t capacity = 2 * max_rank;

    /// The empty list, which as a shape is that of a single number.
    Ints() = default;
    /// The list of one integer, so that `2` may stand for `{2}`.
    template <WholeNumber T>
    Ints(T value) : Ints({Integer(value)}) {}
    /// The integers of a braced list, which may differ in type.
    Ints(std::initializer_list<Integer> values) { append(values); }
    /// A copy of a vector of integers.
    template <WholeNumber T>
    Ints(const std::vector<T>& values) {
        append(values);
    }

    /// A list of `count` entries that all equal `value`.
    static Ints filled(std::int64_t count, std::int64_t value);

    /// The number of entries, which for a shape is the rank.
    std::int64_t size() const { return size_; }
    /// Whether it has no entries.
    bool empty() const { return size_ == 0; }
    /// The entry at `index`. A negative index counts from the end, and one out of range is an ArgumentError.
    std::int64_t operator[](std::int64_t index) const { return values_[position(index)]; }
    /// The entry at `index`, to write. A negative index counts from the end, and one out of range is an ArgumentError.
    std::int64_t& operator[](std::int64_t index) { return values_[position(index)]; }
    /// Points to the first entry.
    const std::int64_t* begin() const { return values_.data(); }
    /// Points past the last entry.
    const std::int64_t* end() const { return values_.data() + size_; }
    /// Points to the first entry, for writing.
    std::int64_t* begin() { return values_.data(); }
    /// Points past the last entry, for writing.
    std::int64_t* end() { return values_.data() + size_; }

    /// Appends an entry. On a list that is full, it is an ArgumentError.
    void push_back(std::int64_t value) {
        if (size_ == capacity) {
            throw_full();
        }
        values_[size_++] = value;
    }
    /// Puts `value` before the entry at `index`, or last if that is `size()`. A negative index counts from the end.
    void insert(std::int64_t index, std::int64_t value);
    /// Removes the entry at `index`. A negative index counts from the end.
    void erase(std::int64_t index);
    /// The entries from `first` on.
    Ints from(std::int64_t first) const;

    /// Whether both have the same entries in the same order.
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

/// The length of each of a tensor's axes, as in `{32, 3, 28, 28}`.
using Shape = Ints;

/// Prints the list as "(2, 3)".
std::ostream& operator<<(std::ostream& out, const Ints& values);

}  // namespace fluxnn
