#pragma once

#include <fluxnn/csv.hpp>
#include <fluxnn/internal/input.hpp>

namespace fluxnn::detail {

/// What the cells of one column are.
struct ColumnKind {
    bool is_numeric() const { return numbers >= words; }

    std::size_t numbers = 0;
    std::size_t words = 0;
    bool has_signs = false;  ///< some number does not start with a digit
    /// The first rows whose numbers can only have a decimal point, and only a decimal comma.
    std::optional<std::size_t> point_row;
    std::optional<std::size_t> comma_row;
};

/// A table's cells as text.
struct CsvCells {
    std::size_t rows() const { return lines.size(); }
    std::string_view cell(std::size_t row, std::size_t column) const {
        const std::size_t index = row * names.size() + column;
        return std::string_view(contents).substr(starts[index], starts[index + 1] - starts[index]);
    }
    /// Its value, if it is a number with the decimal mark of the whole file.
    std::optional<double> number_in(std::string_view cell) const;
    [[noreturn]] void fail(std::size_t row, std::size_t column, std::string_view cause) const;

    std::string file;
    std::vector<std::string> names;
    std::optional<std::int64_t> assumed_header;  ///< the line of names that could as well be data
    std::vector<ColumnKind> kinds;
    std::vector<std::int64_t> lines;  ///< where each row starts
    std::string contents;
    std::vector<std::size_t> starts{0};
    std::optional<char> given_decimal;
    std::optional<char> shown_decimal;  ///< the mark of every number in the file that can have only one
    char delimiter = ',';
};

/// Where the table lies in a file.
struct CsvLayout {
    char delimiter = ',';
    std::size_t columns = 0;
    std::int64_t first_line = 1;
    bool has_header = false;
    bool header_is_assumed = false;  ///< the first row could as well be data
};

/// Works out from the first records what the options leave open.
CsvLayout find_layout(const Input& input, std::string_view words, const CsvOptions& options);

/// The first of the last few rows that is labelled as a total, or has the sums of the numbers above it.
std::optional<std::size_t> find_totals(const CsvCells& cells);

Table read_csv(const Input& input, const CsvOptions& options);

}  // namespace fluxnn::detail
