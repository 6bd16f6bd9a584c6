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

/// Philox4x32-10 (Salmon et al., 2011), keyed by the seed, on the counter (block, draw).
FLUXNN_SHARED RandomBits philox(std::uint64_t seed, std::uint64_t draw, std::uint64_t block) {
    using Word = std::uint32_t;
    std::array<Word, 4> words{Word(block), Word(block >> 32), Word(draw), Word(draw >> 32)};
    std::array<Word, 2> key{Word(seed), Word(seed >> 32)};
    for (int round = 0; round < 10; ++round) {
        const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
        const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
        words = {Word(second >> 32) ^ words[1] ^ key[0], Word(second), Word(first >> 32) ^ words[3] ^ key[1],
                 Word(first)};
        key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
    }
    return {words};
}

}  // namespace fluxnn::detail
