#include <fluxnn/error.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/ints.hpp>

namespace fluxnn {

Ints Ints::filled(std::int64_t count, std::int64_t value) {
    Ints result;
    for (std::int64_t i = 0; i < count; ++i) {
        result.push_back(value);
    }
    return result;
}

void Ints::insert(std::int64_t index, std::int64_t value) {
    const std::int64_t at = index == size_ ? index : position(index);
    push_back(value);
    std::rotate(begin() + at, end() - 1, end());
}

void Ints::erase(std::int64_t index) {
    const std::int64_t at = position(index);
    std::rotate(begin() + at, begin() + at + 1, end());
    --size_;
}

Ints Ints::from(std::int64_t first) const {
    Ints result;
    for (std::int64_t i = first; i < size_; ++i) {
        result.push_back((*this)[i]);
    }
    return result;
}

void Ints::throw_full() { throw ArgumentError("Ints", detail::text("a list holds at most ", capacity, " integers")); }

void Ints::throw_out_of_range(std::int64_t index) const {
    throw ArgumentError("Ints", detail::text("index ", index, " is out of range for ", *this));
}

std::ostream& operator<<(std::ostream& out, const Ints& values) {
    out << '(';
    for (std::int64_t i = 0; i < values.size(); ++i) {
        out << (i == 0 ? "" : ", ") << std::to_string(values[i]);
    }
    return out << ')';
}

}  // namespace fluxnn
