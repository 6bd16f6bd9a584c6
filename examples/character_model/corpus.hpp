// A text file as numbered characters.
#pragma once

#include <fluxnn/text_file.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace character_model {

/// Calls `visit` with each character of valid UTF-8. Control characters, which could upset a terminal, become spaces.
template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
    while (!text.empty()) {
        const auto first = static_cast<unsigned char>(text[0]);
        const std::string_view character = text.substr(0, first < 0x80 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4);
        const bool is_control = character < " " || (character >= "\x7F" && character < "\u00A0");
        visit(is_control && character != "\n" && character != "\t" ? " " : character);
        text.remove_prefix(character.size());
    }
}

struct Corpus {
    /// Past this many different characters, the rarest share one number.
    static constexpr std::size_t largest_alphabet = 1000;

    explicit Corpus(std::string_view text) {
        std::unordered_map<std::string_view, std::int64_t> counts;
        for_each_character(text, [&](std::string_view character) { ++counts[character]; });
        std::vector<std::pair<std::int64_t, std::string_view>> by_count;
        by_count.reserve(counts.size());
        for (const auto& [character, count] : counts) {
            by_count.emplace_back(-count, character);
        }
        std::ranges::sort(by_count);
        std::unordered_map<std::string_view, std::uint16_t> numbers;
        for (const auto& [count, character] : by_count) {
            if (alphabet.size() < largest_alphabet) {
                alphabet.emplace_back(character);
            } else {
                alphabet.back() = "\uFFFD";
            }
            numbers[character] = static_cast<std::uint16_t>(alphabet.size() - 1);
        }
        for_each_character(text, [&](std::string_view character) { characters.push_back(numbers[character]); });
    }

    /// The entropy of a character given the one before, in bits: the best that any table of pairs can do on this text,
    /// even one that has seen all of it.
    double bigram_entropy() const {
        std::vector<double> singles(alphabet.size());
        std::vector<double> pairs(alphabet.size() * alphabet.size());
        for (std::size_t i = 1; i < characters.size(); ++i) {
            ++singles[characters[i - 1]];
            ++pairs[characters[i - 1] * alphabet.size() + characters[i]];
        }
        double bits = 0;
        for (std::size_t i = 0; i < pairs.size(); ++i) {
            bits += pairs[i] > 0 ? pairs[i] * std::log2(singles[i / alphabet.size()] / pairs[i]) : 0;
        }
        return bits / static_cast<double>(characters.size() - 1);
    }

    std::vector<std::string> alphabet;      ///< the most frequent first
    std::vector<std::uint16_t> characters;  ///< places in the alphabet
};

}  // namespace character_model
