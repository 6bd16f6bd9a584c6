#include <fluxnn/internal/os/terminal.hpp>

#include <algorithm>
#include <array>
#include <iostream>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {
namespace {

const std::array usual_buffers{std::cout.rdbuf(), std::cerr.rdbuf(), std::clog.rdbuf()};

/// Null for any other stream than the standard ones, and for one that the program captures.
HANDLE console_of(const std::ostream* out) {
    if (out == nullptr || std::ranges::find(usual_buffers, out->rdbuf()) == usual_buffers.end()) {
        return nullptr;
    }
    return ::GetStdHandle(out->rdbuf() == usual_buffers[0] ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

}  // namespace

// A console knows colours and cursor movements once it has been asked to.
bool is_terminal(const std::ostream* out) {
    DWORD mode = 0;
    return ::GetConsoleMode(console_of(out), &mode) != 0 &&
           ::SetConsoleMode(console_of(out), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

void write_utf8(std::ostream& out, std::string_view words) {
    if (DWORD mode = 0; ::GetConsoleMode(console_of(&out), &mode) == 0) {
        out << words;
        return;
    }
    const auto size = static_cast<int>(words.size());
    std::wstring wide(words.size(), L'\0');
    const int length = ::MultiByteToWideChar(CP_UTF8, 0, words.data(), size, wide.data(), size);
    out.flush();
    ::WriteConsoleW(console_of(&out), wide.data(), length, nullptr, nullptr);
}

std::optional<std::size_t> terminal_columns(const std::ostream* out) {
    CONSOLE_SCREEN_BUFFER_INFO screen{};
    if (is_terminal(out) && ::GetConsoleScreenBufferInfo(console_of(out), &screen) != 0) {
        return screen.srWindow.Right - screen.srWindow.Left + 1;
    }
    return std::nullopt;
}

}  // namespace fluxnn::detail::os
