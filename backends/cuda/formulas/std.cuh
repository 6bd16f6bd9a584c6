// All of <cmath>, <cstdint> and <type_traits> that generated kernels use. NVRTC comes without a standard library.
#pragma once

namespace std {

using int64_t = long long;
using uint64_t = unsigned long long;
using uint32_t = unsigned;
using uint8_t = unsigned char;

using ::atan, ::atan2, ::ceil, ::cos, ::erf, ::erfc, ::exp, ::expm1, ::floor, ::fmod, ::lgamma, ::log, ::log1p, ::pow,
    ::rint, ::sin, ::sqrt, ::tan, ::tanh;

template <class T>
inline constexpr bool is_floating_point_v = T(1) / T(2) > T(0);
template <class T>
inline constexpr bool is_signed_v = T(-1) < T(0);

template <bool condition, class Yes, class No>
struct conditional {
    using type = Yes;
};
template <class Yes, class No>
struct conditional<false, Yes, No> {
    using type = No;
};
template <bool condition, class Yes, class No>
using conditional_t = typename conditional<condition, Yes, No>::type;

}  // namespace std
