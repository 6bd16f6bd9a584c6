#include <fluxnn/internal/os/terminal.hpp>

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

namespace fluxnn::detail::os {
namespace {

int descriptor_of(const std::ostream* out) {
    return out == &std::cout ? STDOUT_FILENO : out == &std::cerr || out == &std::clog ? STDERR_FILENO : -1;
}

}  // namespace

bool is_terminal(const std::ostream* out) {
    const char* kind = std::getenv("TERM");
    return ::isatty(descriptor_of(out)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void write_utf8(std::ostream& out, std::string_view words) { out << words; }

std::optional<std::size_t> terminal_columns(const std::ostream* out) {
    winsize size{};
    if (is_terminal(out) && ::ioctl(descriptor_of(out), TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
        return size.ws_col;
    }
    return std::nullopt;
}

}  // namespace fluxnn::detail::os
