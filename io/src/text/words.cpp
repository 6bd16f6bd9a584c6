#include <fluxnn/internal/input.hpp>

#include <nlohmann/json.hpp>

namespace fluxnn::detail {

// JSON's writer refuses any other bytes. iconv would too, but fluxnn::runtime does without it.
bool is_utf8(std::string_view bytes) {
    try {
        return !nlohmann::json(bytes).dump().empty();
    } catch (const nlohmann::json::type_error&) {
        return false;
    }
}

std::string lower_case(std::string_view words) {
    std::string result(words);
    for (char& letter : result) {
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    return result;
}

std::string quote(std::string_view words, std::size_t max_bytes) {
    std::size_t shown = std::min(words.size(), max_bytes);
    while (shown > 0 && shown < words.size() && (words[shown] & 0xC0) == 0x80) {
        --shown;  // not in the middle of a UTF-8 character
    }
    const bool is_text = is_utf8(words.substr(0, shown));
    std::string result = "\"";
    for (const unsigned char letter : words.substr(0, shown)) {
        if (letter < 0x20 || letter == 0x7F || (letter > 0x7F && !is_text)) {
            constexpr std::string_view digits = "0123456789abcdef";
            result += {'\\', 'x', digits[letter / 16], digits[letter % 16]};
        } else {
            result += static_cast<char>(letter);
        }
    }
    return result + (shown < words.size() ? "...\"" : "\"");
}

}  // namespace fluxnn::detail
