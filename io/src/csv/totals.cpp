#include <algorithm>
#include <cmath>

#include "csv/cells.hpp"

namespace fluxnn::detail {
namespace {

/// The place value of the last digit of a number with decimals. 0 for any other, which was not rounded.
double last_place(std::string_view cell) {
    const std::size_t mark = cell.find_last_not_of("0123456789");
    const bool has_decimals = mark != std::string_view::npos && (cell[mark] == '.' || cell[mark] == ',');
    return has_decimals ? std::pow(10, -static_cast<double>(cell.size() - mark - 1)) : 0;
}

bool is_sum_of_column(const CsvCells& cells, std::size_t row, std::size_t column, double value) {
    constexpr double most_rounding = 0.005;
    double sum = 0;
    double sizes = 0;
    double terms = 0;
    for (std::size_t above = 0; above < row; ++above) {
        const double term = cells.number_in(cells.cell(above, column)).value_or(0);
        sum += term;
        sizes += std::abs(term);
        terms += term != 0 ? 1 : 0;
        if (!cells.kinds[column].has_signs && sum > value * (1 + most_rounding)) {
            return false;
        }
    }
    // A spreadsheet adds its numbers before it rounds them.
    const double rounding =
        std::min(last_place(cells.cell(row, column)) * std::sqrt(terms), most_rounding * std::abs(value));
    // Fewer terms add up by chance too often: 1, 2, 3.
    return terms >= 3 && std::abs(sum - value) <= rounding + 1e-9 * sizes;
}

/// Whether a cell starts with a word such as Total, and none above it does.
bool is_labelled_total(const CsvCells& cells, std::size_t row, std::size_t column) {
    const auto says_total = [&](std::size_t at) {
        const std::string label = lower_case(cells.cell(at, column));
        const std::string word = label.substr(0, label.find_first_of(" :"));
        return word == "total" || word == "totals" || word == "sum" || label.starts_with("grand total");
    };
    std::size_t above = 0;
    while (says_total(row) && above < row && !says_total(above)) {
        ++above;
    }
    return above == row;
}

/// `is_last` also takes a row without a label, if its numbers are mostly sums.
bool holds_totals(const CsvCells& cells, std::size_t row, bool is_last) {
    std::vector<std::pair<std::size_t, double>> numbers;
    for (std::size_t column = 0; column < cells.names.size(); ++column) {
        if (const std::optional<double> value = cells.number_in(cells.cell(row, column))) {
            numbers.emplace_back(column, *value);
        }
    }
    if (numbers.empty()) {
        return false;
    }
    const std::size_t label_columns = numbers.front().first;
    for (std::size_t column = 0; column < label_columns; ++column) {
        if (is_labelled_total(cells, row, column)) {
            return true;
        }
    }
    // After a label in any language, half will do, since some columns may have means.
    std::size_t others_allowed = (numbers.size() - (label_columns > 0 ? 0 : 1)) / 2;
    return is_last && std::ranges::all_of(numbers, [&](const auto& number) {
               return is_sum_of_column(cells, row, number.first, number.second) || others_allowed-- > 0;
           });
}

}  // namespace

std::optional<std::size_t> find_totals(const CsvCells& cells) {
    constexpr std::size_t most_rows = 3;  // such as totals, means and counts
    for (std::size_t row = std::max(cells.rows(), most_rows + 1) - most_rows; row < cells.rows(); ++row) {
        if (holds_totals(cells, row, row + 1 == cells.rows())) {
            return row;
        }
    }
    return std::nullopt;
}

}  // namespace fluxnn::detail
