// The instructions that work on each lane's registers alone, as NVIDIA's manual of PTX defines them. Those that a card
// only approximates are exact here.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "simulator/ptx/program.hpp"

namespace ptx {
namespace {

using Bits = std::uint64_t;
using Table = std::map<std::string_view, Operation>;

template <class T>
T from_bits(Bits bits) {
    if constexpr (std::is_floating_point_v<T>) {
        return std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, Bits>>(bits));
    } else {
        return static_cast<T>(std::is_same_v<T, bool> ? bits & 1 : bits);
    }
}

template <class T>
Bits to_bits(T value) {
    if constexpr (std::is_floating_point_v<T>) {
        return std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, Bits>>(value);
    } else {
        return static_cast<Bits>(value);
    }
}

/// An instruction from a function of one lane's sources. A last parameter that is a reference is the carry.
template <class Function, class Result, class... Sources>
Operation lanewise(Result (Function::* /*call*/)(Sources...) const) {
    return [](const Operands& operands) {
        const auto compute = [&, sources = operands.sources]<std::size_t... i>(int lane, std::index_sequence<i...>) {
            const auto source = [&]<class Source>(std::size_t which) -> Source {
                if constexpr (std::is_reference_v<Source>) {
                    return (*operands.carry)[lane];
                } else {
                    return from_bits<Source>((*sources[which])[lane]);
                }
            };
            return to_bits(Function()(source.template operator()<Sources>(i)...));
        };
        if (operands.lanes == ~Mask{0}) {
            Register result;  // apart, so that the compiler can use vectors
            for (int lane = 0; lane < warp_size; ++lane) {
                result[lane] = compute(lane, std::index_sequence_for<Sources...>());
            }
            *operands.result = result;
            return;
        }
        for (Mask rest = operands.lanes; rest != 0; rest &= rest - 1) {
            const int lane = std::countr_zero(rest);
            (*operands.result)[lane] = compute(lane, std::index_sequence_for<Sources...>());
        }
    };
}

template <class Function>
Operation each(Function /*function*/) {
    return lanewise(&Function::operator());
}

Operation found_in(const Table& table, std::string_view name) {
    return table.contains(name) ? table.at(name) : nullptr;
}

template <class Body>
Operation with_type(Type type, const Body& body) {
    const bool is_signed = type.kind == 's';
    switch (type.kind == 'f' ? -type.bits : type.bits) {
        case -32: return body(float{});
        case -64: return body(double{});
        case 8: return is_signed ? body(std::int8_t{}) : body(std::uint8_t{});
        case 16: return is_signed ? body(std::int16_t{}) : body(std::uint16_t{});
        case 32: return is_signed ? body(std::int32_t{}) : body(std::uint32_t{});
        case 64: return is_signed ? body(std::int64_t{}) : body(std::uint64_t{});
        default: return nullptr;
    }
}

/// Those whose name ends in u also hold for NaN.
template <class T>
Operation comparison(const Opcode& opcode) {
    const Table table{{"eq", each([](T a, T b) { return a == b; })},
                      {"ne", each([](T a, T b) { return a < b || a > b; })},
                      {"lt", each([](T a, T b) { return a < b; })},
                      {"le", each([](T a, T b) { return a <= b; })},
                      {"gt", each([](T a, T b) { return a > b; })},
                      {"ge", each([](T a, T b) { return a >= b; })},
                      {"equ", each([](T a, T b) { return !(a < b) && !(a > b); })},
                      {"neu", each([](T a, T b) { return a != b; })},
                      {"ltu", each([](T a, T b) { return !(a >= b); })},
                      {"leu", each([](T a, T b) { return !(a > b); })},
                      {"gtu", each([](T a, T b) { return !(a <= b); })},
                      {"geu", each([](T a, T b) { return !(a < b); })},
                      {"num", each([](T a, T b) { return !std::isnan(a) && !std::isnan(b); })},
                      {"nan", each([](T a, T b) { return std::isnan(a) || std::isnan(b); })}};
    return opcode.modifiers.size() == 2 ? found_in(table, opcode.modifiers[0]) : nullptr;
}

template <class T>
T flushed(T x) {
    return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x;
}

template <class T>
Operation floating(const Opcode& opcode) {
    static const Table flushing{
        {"ex2", each([](T a) { return flushed(std::exp2(flushed(a))); })},
        {"lg2", each([](T a) { return std::log2(flushed(a)); })},
        // In float64 it gives only the upper word.
        {"rcp",
         each([](T a) { return to_bits(flushed(1 / flushed(a))) >> 8 * (sizeof(T) - 4) << 8 * (sizeof(T) - 4); })}};
    static const Table table{{"add", each([](T a, T b) { return a + b; })},
                             {"sub", each([](T a, T b) { return a - b; })},
                             {"mul", each([](T a, T b) { return a * b; })},
                             {"div", each([](T a, T b) { return a / b; })},
                             {"fma", each([](T a, T b, T c) { return std::fma(a, b, c); })},
                             {"neg", each([](T a) { return -a; })},
                             {"abs", each([](T a) { return std::abs(a); })},
                             {"min", each([](T a, T b) { return std::fmin(a, b); })},
                             {"max", each([](T a, T b) { return std::fmax(a, b); })},
                             {"copysign", each([](T a, T b) { return std::copysign(b, a); })},
                             {"rcp", each([](T a) { return 1 / a; })},
                             {"sqrt", each([](T a) { return std::sqrt(a); })},
                             {"ex2", each([](T a) { return std::exp2(a); })}};
    return opcode.has("sat") || opcode.has("NaN") ? nullptr
                                                  : found_in(opcode.has("ftz") ? flushing : table, opcode.name);
}

/// Additions of 32-bit words that take in a carry or leave one. A subtraction's is a borrow.
template <bool takes, bool leaves>
Operation carrying(const Opcode& opcode) {
    using Word = std::uint32_t;
    static constexpr auto finish = [](Bits total, Bits& carry, int sign) {
        total += takes ? sign * carry : 0;
        carry = leaves ? total >> 32 & 1 : carry;
        return total;
    };
    const Table table{
        {"add", each([](Word a, Word b, Bits& carry) { return finish(Bits{a} + b, carry, 1); })},
        {"sub", each([](Word a, Word b, Bits& carry) { return finish(Bits{a} - b, carry, -1); })},
        {"lo", each([](Word a, Word b, Word c, Bits& carry) { return finish(Bits{a * b} + c, carry, 1); })},
        {"hi", each([](Word a, Word b, Word c, Bits& carry) { return finish((Bits{a} * b >> 32) + c, carry, 1); })}};
    const std::string_view name = opcode.name.starts_with("mad") ? opcode.modifiers[0] : opcode.name.substr(0, 3);
    return opcode.type.bits == 32 && opcode.type.kind == 'u' ? found_in(table, name) : nullptr;
}

/// Each byte of the result is one of the eight of a and b, or that byte's sign.
Bits permuted(std::uint32_t a, std::uint32_t b, std::uint32_t choices) {
    Bits result = 0;
    for (int place = 0; place < 4; ++place, choices >>= 4) {
        const auto byte = static_cast<std::int8_t>((Bits{b} << 32 | a) >> 8 * (choices & 7));
        result |= Bits{static_cast<std::uint8_t>((choices & 8) != 0 ? byte >> 7 : byte)} << 8 * place;
    }
    return result;
}

Bits low_bits(std::uint32_t count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }

/// Results that only wrap around are worked out in 64 bits, of which readers take what they need.
template <class T>
Operation integer(const Opcode& opcode) {
    using Count = std::uint32_t;
    static constexpr Count bits = 8 * sizeof(T);
    __extension__ using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
    static const Table table{
        {"add", each([](Bits a, Bits b) { return a + b; })},
        {"sub", each([](Bits a, Bits b) { return a - b; })},
        {"mul", each([](T a, T b) { return to_bits(a) * to_bits(b); })},
        {"mad", each([](T a, T b, Bits c) { return to_bits(a) * to_bits(b) + c; })},
        {"div", each([](T a, T b) { return b == 0 ? T(-1) : T(Wide{a} / b); })},
        {"rem", each([](T a, T b) { return b == 0 ? a : T(Wide{a} % b); })},
        {"neg", each([](Bits a) { return -a; })},
        {"abs", each([](T a) { return a > 0 ? to_bits(a) : -to_bits(a); })},
        {"min", each([](T a, T b) { return std::min(a, b); })},
        {"max", each([](T a, T b) { return std::max(a, b); })},
        {"shl", each([](Bits a, Count n) { return n >= bits ? 0 : a << n; })},
        {"shr", each([](T a, Count n) { return n < bits ? T(a >> n) : T(a >> (bits - 1) >> 1); })},
        {"clz", each([](std::make_unsigned_t<T> a) { return std::countl_zero(a); })},
        {"prmt", each([](Count a, Count b, Count choices) { return permuted(a, b, choices); })},
        {"pack", each([](T low, T high) { return to_bits(low) | to_bits(high) << bits % 64; })},
        {"bmsk", each([](Count first, Count length) { return first >= 32 ? 0 : low_bits(length) << first; })},
        {"bfe", each([](T a, Count first, Count length) {
             const Count spare = bits - std::min(length, bits - first);
             return length == 0 ? T(0) : T(T(to_bits(a) >> first << spare) >> spare);
         })},
        {"bfi", each([](Bits field, Bits into, Count first, Count length) {
             const Bits mask = low_bits(length) << first;
             return (into & ~mask) | (field << first & mask);
         })}};
    if (opcode.has("hi")) {
        return opcode.name == "mul" ? each([](T a, T b) { return T(Wide{a} * b >> bits); }) : nullptr;
    }
    return opcode.has("sat") ? nullptr : found_in(table, opcode.name);
}

/// A float that becomes an integer saturates, and NaN becomes 0.
template <class To, class From>
To converted(From x) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        constexpr To least = std::numeric_limits<To>::min();
        constexpr To most = std::numeric_limits<To>::max();
        return std::isnan(x) ? 0 : x <= From(least) ? least : x >= From(most) ? most : static_cast<To>(x);
    } else {
        return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): it is a number
    }
}

template <class To, class From>
Operation conversion(const Opcode& opcode) {
    if constexpr (std::is_floating_point_v<From>) {
        const Table table{{"rni", each([](From x) { return converted<To>(std::nearbyint(x)); })},
                          {"rzi", each([](From x) { return converted<To>(std::trunc(x)); })},
                          {"rmi", each([](From x) { return converted<To>(std::floor(x)); })},
                          {"rpi", each([](From x) { return converted<To>(std::ceil(x)); })},
                          {"sat", each([](From x) { return converted<To>(x > 0 ? std::min(x, From(1)) : 0); })}};
        if (table.contains(opcode.modifiers[0])) {
            return table.at(opcode.modifiers[0]);
        }
    }
    return opcode.has("sat") || opcode.has("ftz") ? nullptr : each([](From x) { return converted<To>(x); });
}

}  // namespace

Operation operation_for(const Opcode& opcode) {
    static const Table of_any_type{{"mov", each([](Bits a) { return a; })},
                                   {"cvta", each([](Bits a) { return a; })},  // all spaces share their addresses here
                                   {"and", each([](Bits a, Bits b) { return a & b; })},
                                   {"or", each([](Bits a, Bits b) { return a | b; })},
                                   {"xor", each([](Bits a, Bits b) { return a ^ b; })},
                                   {"not", each([](Bits a) { return ~a; })},
                                   {"selp", each([](Bits a, Bits b, bool first) { return first ? a : b; })}};
    if (of_any_type.contains(opcode.name)) {
        return of_any_type.at(opcode.name);
    }
    if (opcode.name == "addc" || opcode.name == "subc" || opcode.name == "madc") {
        return opcode.has("cc") ? carrying<true, true>(opcode) : carrying<true, false>(opcode);
    }
    if (opcode.has("cc")) {
        return carrying<false, true>(opcode);
    }
    return with_type(opcode.type, [&]<class T>(T) {
        if (opcode.name == "cvt") {
            return with_type(opcode.source, [&]<class From>(From) { return conversion<T, From>(opcode); });
        }
        if (opcode.name == "setp") {
            return comparison<T>(opcode);
        }
        if constexpr (std::is_floating_point_v<T>) {
            return floating<T>(opcode);
        } else {
            return integer<T>(opcode);
        }
    });
}

}  // namespace ptx
