#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <array>
#include <cstring>

namespace fluxnn::detail {
namespace {

/// Table i holds what a byte adds to the remainder once i more bytes have followed it.
constexpr auto crc_tables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> tables{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
        std::uint32_t remainder = byte;
        for (auto& table : tables) {
            for (int bit = 0; bit < 8; ++bit) {
                remainder = remainder >> 1 ^ (remainder & 1) * 0x82F63B78;
            }
            table[byte] = remainder;
        }
    }
    return tables;
}();

std::uint64_t take_word(std::string_view& bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    bytes.remove_prefix(sizeof word);
    return word;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] std::uint32_t take_words_by_instruction(std::string_view& bytes, std::uint64_t remainder) {
    while (bytes.size() >= 8) {
        remainder = __builtin_ia32_crc32di(remainder, take_word(bytes));
    }
    return static_cast<std::uint32_t>(remainder);
}
#endif

}  // namespace

void append_little_endian(std::string& bytes, std::uint64_t value, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
        bytes += static_cast<char>(value >> (8 * i));
    }
}

HostBytes::HostBytes(std::string_view caller, const Tensor& x) {
    check_readable(caller, x);
    values_ = dense(x.device() == Device::cpu() ? x : copy_to_device(x, Device::cpu()));
}

std::string_view HostBytes::view() const {
    return {elements<char>(values_), static_cast<std::size_t>(byte_count(values_))};
}

std::uint32_t crc32c(std::string_view bytes, std::uint32_t before) {
    std::uint32_t remainder = ~before;
#ifdef __x86_64__
    // Short inputs take the tables, so that both ways are in use on every machine.
    if (bytes.size() >= 256 && __builtin_cpu_supports("sse4.2")) {
        remainder = take_words_by_instruction(bytes, remainder);
    }
#endif
    while (bytes.size() >= 8) {
        const std::uint64_t word = take_word(bytes) ^ remainder;
        remainder = 0;
        for (std::size_t i = 0; i < 8; ++i) {
            remainder ^= crc_tables[7 - i][word >> (8 * i) & 0xFF];
        }
    }
    for (const unsigned char byte : bytes) {
        remainder = crc_tables[0][(remainder ^ byte) & 0xFF] ^ remainder >> 8;
    }
    return ~remainder;
}

}  // namespace fluxnn::detail
