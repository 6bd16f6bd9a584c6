#include "csv/cells.hpp"

#include <algorithm>
#include <array>

namespace fluxnn::detail {
namespace {

/// Moves the parts of a number from the front of `rest` to the end of `plain`.
struct NumberScanner {
    bool skip(std::string_view token) {
        const bool found = rest.starts_with(token);
        rest.remove_prefix(found ? token.size() : 0);
        return found;
    }
    void sign() {
        if (skip("-") || skip("\u2212")) {
            plain += '-';
        } else {
            skip("+");
        }
    }
    std::size_t digits() {
        const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
        const std::size_t count = std::ranges::find_if_not(rest, is_digit) - rest.begin();
        plain += rest.substr(0, count);
        rest.remove_prefix(count);
        return count;
    }
    /// False if a separator is not followed by three digits.
    bool groups(char decimal) {
        for (const std::string_view separator : {decimal == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"}) {
            if (rest.starts_with(separator)) {
                while (skip(separator)) {
                    if (digits() != 3) {
                        return false;
                    }
                }
                break;
            }
        }
        return true;
    }

    std::string_view rest;
    std::string plain{};
};

}  // namespace

std::optional<std::string> plain_number(std::string_view cell, char decimal) {
    NumberScanner number{cell};
    number.sign();
    const bool leading_zero = number.rest.starts_with('0');
    std::size_t digits = number.digits();
    if (digits == 0 && number.rest.size() <= 8) {
        if (const std::string word = lower_case(number.rest); word == "inf" || word == "infinity") {
            return number.plain + word;
        }
    }
    if (digits >= 1 && digits <= 3 && !leading_zero && !number.rest.starts_with(decimal) && !number.groups(decimal)) {
        return std::nullopt;
    }
    if (number.skip({&decimal, 1})) {
        number.plain += '.';
        digits += number.digits();
    }
    if (number.skip("e") || number.skip("E")) {
        number.plain += 'e';
        number.sign();
        digits = std::min(digits, number.digits());
    }
    return digits > 0 && number.rest.empty() ? std::optional(std::move(number.plain)) : std::nullopt;
}

bool is_number(std::string_view cell) { return plain_number(cell, '.') || plain_number(cell, ','); }

bool is_missing_label(std::string_view cell) {
    constexpr auto words =
        std::to_array<std::string_view>({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "?", "."});
    return cell.size() <= 4 && std::ranges::find(words, lower_case(cell)) != words.end();
}

bool is_missing(std::string_view cell) {
    constexpr auto words = std::to_array<std::string_view>({"none", "missing", "-"});
    return is_missing_label(cell) || (cell.size() <= 7 && std::ranges::find(words, lower_case(cell)) != words.end());
}

}  // namespace fluxnn::detail
