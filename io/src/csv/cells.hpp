// What the files of the CSV reader share: records, numbers as people write them, and the cells of a table.
#pragma once

#include <fluxnn/csv.hpp>
#include <fluxnn/internal/input.hpp>

namespace fluxnn::detail {

inline constexpr std::size_t max_csv_columns = 1 << 20;

struct Record {
    std::int64_t line = 0;  ///< where it starts, counting from 1
    std::vector<std::string> fields;
    bool has_quotes = false;
    bool has_stray_quote = false;  ///< inside an unquoted field, where it is an ordinary character
    std::string_view fault{};      ///< what is wrong with the last field, if anything

    /// The number of fields up to the last that is not empty.
    std::size_t extent() const;
};

class RecordReader {
public:
    RecordReader(std::string_view words, char delimiter) : rest_(words), delimiter_(delimiter) {}

    /// False at the end of the text.
    bool read(Record& record);
    void skip_lines(std::int64_t count);

private:
    bool at_field_end() const;
    void read_quoted(Record& record);

    std::string_view rest_;
    char delimiter_;
    std::int64_t line_ = 1;
};

/// The cell as `std::from_chars` reads it, if it is a number with this decimal mark. The other of '.' and ',', a space
/// or an apostrophe may separate groups of three digits.
std::optional<std::string> plain_number(std::string_view cell, char decimal);

/// With either decimal mark.
bool is_number(std::string_view cell);

/// Empty, or a word such as NA.
bool is_missing_label(std::string_view cell);
/// Among numbers, a word that could be a label stands for a gap too, such as "none".
bool is_missing(std::string_view cell);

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
    std::optional<bool> has_header{};  ///< absent if the first row could as well be data, and is then taken for one
};

/// Works out from the first records what the options leave open.
CsvLayout find_layout(const Input& input, std::string_view words, const CsvOptions& options);

/// The first of the last few rows that is labelled as a total, or has the sums of the numbers above it.
std::optional<std::size_t> find_totals(const CsvCells& cells);

}  // namespace fluxnn::detail
