#include <fluxnn/dtype.hpp>
#include <fluxnn/error.hpp>
#include <fluxnn/internal/text.hpp>

#include <bit>
#include <cmath>

namespace fluxnn {

std::ostream& operator<<(std::ostream& out, DType dtype) {
    constexpr std::array names{"float32", "float64", "int64", "uint8", "bool"};
    return out << names.at(static_cast<std::size_t>(dtype));
}

std::int64_t Scalar::exact_integer(DType dtype) const {
    const bool whole = is_integer_ || (std::trunc(real_) == real_ && std::abs(real_) < 0x1p63);
    const std::int64_t value = is_integer_ || !whole ? integer_ : static_cast<std::int64_t>(real_);
    const std::int64_t largest = dtype == DType::uint8 ? 255 : 1;
    if (!whole || (dtype != DType::int64 && (value < 0 || value > largest))) {
        throw ArgumentError(detail::text(dtype), detail::text("cannot hold the number ", real_,
                                                              ". Convert the tensor first, as in cast<float>(x)."));
    }
    return value;
}

bool operator==(const Scalar& a, const Scalar& b) {
    // From 2^53 on, several integers round to one double.
    return std::bit_cast<std::int64_t>(a.real_) == std::bit_cast<std::int64_t>(b.real_) &&
           (std::abs(a.real_) < 0x1p53 || a.integer_ == b.integer_);
}

}  // namespace fluxnn
