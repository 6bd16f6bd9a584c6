#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>
#include <optional>
#include <string>

namespace fluxnn {

/// How `read_csv` reads a file. What is left out is worked out from the file. Where that is ambiguous, a FileError
/// names the option to set.
struct CsvOptions {
    std::optional<char> delimiter{};           ///< between cells. Comma, semicolon, tab and bar are recognised
    std::optional<char> decimal{};             ///< the decimal mark: '.' or ','
    std::optional<bool> header{};              ///< whether the first row names the columns
    std::optional<std::int64_t> skip_lines{};  ///< how many lines lie above the table
    std::string encoding{};                    ///< an iconv name. By default, UTF-8 or what a byte-order mark says
    std::optional<bool> totals{};              ///< whether the table ends with totals, which are then left out
};

/// A column of a Table: its name, or its position, which counts from 0, or from the end if negative.
struct Column {
    /// The column with this name in the header, given as a literal.
    Column(const char* text) : name(text) {}
    /// The column with this name in the header.
    Column(std::string text) : name(std::move(text)) {}
    /// The column at this position, which counts from 0, or from the end if negative.
    template <WholeNumber T>
    Column(T position) : index(Integer(position).value) {}

    std::string name;                   ///< the column's name, if it was given by name
    std::optional<std::int64_t> index;  ///< the column's position, if it was given by position
};

/// How `Table::numbers` turns cells into a tensor.
struct NumberOptions {
    DType dtype = DType::float32;     ///< of the result: float32, float64 or int64
    std::optional<double> missing{};  ///< stands for a missing value, which is otherwise a FileError
};

/// How `Table::labels` turns cells into classes.
struct LabelOptions {
    /// Fixes the classes and their order, as for a second file. Any other label is then a FileError.
    std::vector<std::string> classes{};
    /// Accepts as classes of their own an empty cell, and labels that look alike, such as cat, Cat and "cat.".
    bool verbatim = false;
    /// The index, such as -1, for a cell that is empty or says NA, NaN, null or the like. It then makes no class. With
    /// `verbatim`, only an empty cell counts in a column of text.
    std::optional<std::int64_t> missing{};
};

/// A column as classes: row i has the label `classes[indices[i]]`.
struct Labels {
    Tensor indices;                    ///< int64 (rows): each row's position in `classes`
    std::vector<std::string> classes;  ///< the text of each class
};

namespace detail {
struct CsvCells;
}

/// The cells of a CSV file. An error in one is reported, with its line and column, when its column is asked for.
/// Nothing shows whether a table of nothing but text has a header. Without `.header`, its columns can be asked for by
/// name, which settles that, and all else is a FileError.
class Table {
public:
    /// For fluxnn's own use. To get a table, call `read_csv`.
    explicit Table(std::shared_ptr<const detail::CsvCells> cells) : cells_(std::move(cells)) {}

    /// The number of rows of data, without the header.
    std::int64_t rows() const;
    /// The names in the header. Without one they are empty.
    const std::vector<std::string>& columns() const;
    /// The column's position. A name matches exactly or, failing that, in another case.
    std::int64_t find(const Column& column) const;
    /// Whether at least half of the column's values, missing ones aside, are numbers.
    bool is_numeric(const Column& column) const;

    /// These columns as a tensor (rows, columns), which is float32 by default. With no list, all columns.
    Tensor numbers(const std::vector<Column>& selection = {}, const NumberOptions& options = {}) const;
    /// The column as int64 classes. These are sorted: by value if all are numbers, else by their bytes.
    Labels labels(const Column& column, const LabelOptions& options = {}) const;
    /// The column's cells, without their quotes and the spaces around them.
    std::vector<std::string> strings(const Column& column) const;

private:
    std::shared_ptr<const detail::CsvCells> cells_;
};

/// Reads a table of up to 2 GiB, as spreadsheets and scripts save them.
Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});

}  // namespace fluxnn
