#include "csv/totals.hpp"

#include <charconv>
#include <cmath>

#include "csv/numbers.hpp"
#include "text/encoding.hpp"

namespace fluxnn::detail {
namespace {

std::optional<double> cell_value(const CsvCells& cells, std::size_t row, std::size_t column) {
    const auto plain =
        plain_number(cells.cell(row, column), cells.given_decimal.value_or(cells.shown_decimal.value_or('.')));
    double value = 0;
    if (!plain || std::from_chars(plain->data(), plain->data() + plain->size(), value).ec != std::errc()) {
        return std::nullopt;
    }
    return value;
}

bool is_sum_of_column(const CsvCells& cells, std::size_t column, double last) {
    constexpr double rounding = 1e-9;
    double sum = 0;
    double sizes = 0;
    std::size_t terms = 0;
    for (std::size_t row = 0; row + 1 < cells.rows(); ++row) {
        const double value = cell_value(cells, row, column).value_or(0);
        sum += value;
        sizes += std::abs(value);
        terms += value != 0 ? 1 : 0;
        if (!cells.kinds[column].has_signs && sum > last * (1 + rounding)) {
            return false;
        }
    }
    // Fewer terms add up by chance too often: 1, 2, 3.
    return terms >= 3 && std::abs(sum - last) <= rounding * sizes;
}

/// A word such as Total, which the column does not have elsewhere.
bool is_labelled_total(const CsvCells& cells, std::size_t column) {
    const std::string_view cell = cells.cell(cells.rows() - 1, column);
    const std::string label = lower_case(cell.substr(0, cell.find(':')));
    if (label != "total" && label != "totals" && label != "grand total" && label != "sum") {
        return false;
    }
    for (std::size_t row = 0; row + 1 < cells.rows(); ++row) {
        if (cells.cell(row, column) == cell) {
            return false;
        }
    }
    return true;
}

}  // namespace

bool ends_with_totals(const CsvCells& cells) {
    bool is_labelled = false;
    std::vector<std::pair<std::size_t, double>> numbers;
    for (std::size_t column = 0; column < cells.names.size(); ++column) {
        is_labelled = is_labelled || is_labelled_total(cells, column);
        if (const std::optional<double> last = cell_value(cells, cells.rows() - 1, column)) {
            numbers.emplace_back(column, *last);
        }
    }
    if (cells.rows() < 2 || numbers.empty()) {
        return false;
    }
    std::size_t others = 0;
    for (const auto& [column, last] : numbers) {
        if (!is_labelled && !is_sum_of_column(cells, column, last) && 2 * ++others >= numbers.size()) {
            return false;
        }
    }
    return true;
}

}  // namespace fluxnn::detail
