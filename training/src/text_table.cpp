#include "text_table.hpp"

#include <algorithm>
#include <ostream>

namespace fluxnn::detail {

std::size_t width_of(const std::string& words) {
    return std::ranges::count_if(words, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void print_aligned(std::ostream& out, const std::vector<TextRow>& rows, std::size_t left) {
    std::vector<std::size_t> widths;
    for (const TextRow& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t i = 0; i < row.size(); ++i) {
            widths[i] = std::max(widths[i], width_of(row[i]));
        }
    }
    for (const TextRow& row : rows) {
        std::string line;
        for (std::size_t i = 0; i < row.size(); ++i) {
            const std::string gap(widths[i] - width_of(row[i]), ' ');
            line += (i < left ? row[i] + gap : gap + row[i]) + "  ";
        }
        out << (&row == rows.data() ? "" : "\n") << line.substr(0, line.find_last_not_of(' ') + 1);
    }
}

}  // namespace fluxnn::detail
