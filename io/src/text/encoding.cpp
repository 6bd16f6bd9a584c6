#include <fluxnn/internal/input.hpp>
#include <fluxnn/text_file.hpp>

#include <iconv.h>

#include <algorithm>
#include <array>
#include <memory>

namespace fluxnn::detail {
namespace {

using namespace std::string_view_literals;

struct Decoded {
    std::string text;  ///< as far as the bytes were valid
    bool is_whole;
};

Decoded decode(std::string_view bytes, const std::string& encoding) {
    iconv_t opened = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<std::intptr_t>(opened) == -1) {
        if (errno == ENOMEM) {
            throw std::bad_alloc();
        }
        throw ArgumentError("encoding", "this system's iconv does not know " + quote(encoding));
    }
    const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(opened, iconv_close);
    Decoded result{{}, true};
    char* next = const_cast<char*>(bytes.data());
    std::size_t left = bytes.size();
    const auto convert = [&](char** source) {
        std::array<char, 1 << 14> piece;
        char* end = piece.data();
        std::size_t room = piece.size();
        // A call that stops after some letters may only have run out of room. The next one tells.
        result.is_whole =
            iconv(opened, source, &left, &end, &room) != static_cast<std::size_t>(-1) || end != piece.data();
        result.text.append(piece.data(), end);
    };
    while (left > 0 && result.is_whole) {
        convert(&next);
    }
    if (result.is_whole) {
        convert(nullptr);  // gives the last letter, which some encodings hold back in case an accent follows
    }
    return result;
}

/// What the byte-order mark says, or else UTF-8.
std::string marked_encoding(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
        return "UTF-32";
    }
    return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : "UTF-8";
}

bool is_ascii(std::string_view bytes) {
    return std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
}

std::size_t line_at_end(std::string_view words) { return std::ranges::count(words, '\n') + 1; }

}  // namespace

std::string read_text(const Input& input, const std::string& encoding) {
    std::string words = input.read(0, input.size());
    if (const std::string name = encoding.empty() ? marked_encoding(words) : encoding;
        name != "UTF-8" || !is_ascii(words)) {
        Decoded decoded = decode(words, name);
        if (!decoded.is_whole) {
            input.fail("line ", line_at_end(decoded.text), " is not ", name,
                       " text. Save it as UTF-8, or name its encoding, as in .encoding = \"windows-1252\".");
        }
        words = std::move(decoded.text);
    }
    if (const std::size_t zero = words.find('\0'); zero != std::string::npos) {
        input.fail(
            "line ", line_at_end(std::string_view(words).substr(0, zero)),
            " has a NUL byte, so this is not a text file, or it needs an encoding such as .encoding = \"UTF-16LE\"");
    }
    std::size_t start = 0;
    while (words.compare(start, 3, "\xEF\xBB\xBF") == 0) {
        start += 3;
    }
    words.erase(0, start);
    return words;
}

}  // namespace fluxnn::detail

std::string fluxnn::read_text(const std::filesystem::path& path, const TextOptions& options) {
    std::string text =
        detail::read_file(path, [&](const detail::Input& input) { return read_text(input, options.encoding); });
    std::size_t kept = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] != '\r' || text[i + 1] != '\n') {
            text[kept++] = text[i] == '\r' ? '\n' : text[i];
        }
    }
    text.resize(kept);
    return text;
}
