#pragma once

#include <fluxnn/internal/shared_code.hpp>

#include <array>

namespace fluxnn::detail {

struct RandomBits {
    std::array<std::uint32_t, 4> words;

    FLUXNN_SHARED std::uint64_t wide(Index half) const {
        return std::uint64_t{words[2 * half + 1]} << 32 | words[2 * half];
    }
};

FLUXNN_SHARED double unit_interval(std::uint64_t bits) {
    return static_cast<double>(static_cast<Index>(bits >> 11)) * 0x1p-53;
}

inline constexpr int philox_rounds = 10;
inline constexpr std::uint32_t philox_first_factor = 0xD2511F53;
inline constexpr std::uint32_t philox_second_factor = 0xCD9E8D57;

FLUXNN_SHARED std::array<std::uint32_t, 2> philox_key(std::uint64_t seed, std::uint32_t round) {
    return {static_cast<std::uint32_t>(seed) + round * 0x9E3779B9,
            static_cast<std::uint32_t>(seed >> 32) + round * 0xBB67AE85};
}

/// Philox4x32-10 (Salmon et al., 2011), keyed by the seed, on the counter (block, draw).
FLUXNN_SHARED RandomBits philox(std::uint64_t seed, std::uint64_t draw, std::uint64_t block) {
    using Word = std::uint32_t;
    std::array<Word, 4> words{static_cast<Word>(block), static_cast<Word>(block >> 32), static_cast<Word>(draw),
                              static_cast<Word>(draw >> 32)};
    for (int round = 0; round < philox_rounds; ++round) {
        const std::array<Word, 2> key = philox_key(seed, round);
        const std::uint64_t first = std::uint64_t{philox_first_factor} * words[0];
        const std::uint64_t second = std::uint64_t{philox_second_factor} * words[2];
        words = {static_cast<Word>(second >> 32) ^ words[1] ^ key[0], static_cast<Word>(second),
                 static_cast<Word>(first >> 32) ^ words[3] ^ key[1], static_cast<Word>(first)};
    }
    return {words};
}

}  // namespace fluxnn::detail
