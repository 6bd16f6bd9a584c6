#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>
#include <optional>
#include <string>

namespace fluxnn {

/// What is left out is worked out from the file. Where that is ambiguous, a FileError names the option to set.
struct CsvOptions {
    std::optional<char> delimiter{};           ///< recognises comma, semicolon, tab and bar
    std::optional<char> decimal{};             ///< '.' or ','
    std::optional<bool> header{};              ///< whether the first row names the columns
    std::optional<std::int64_t> skip_lines{};  ///< the lines above the table
    std::string encoding{};                    ///< an iconv name. By default, UTF-8 or what a byte-order mark says
    std::optional<bool> totals{};              ///< whether the table ends with totals, which are then left out
};

/// A column of a Table: its name, or its position, which counts from 0, or from the end if negative.
struct Column {
    Column(const char* text) : name(text) {}
    Column(std::string text) : name(std::move(text)) {}
    template <WholeNumber T>
    Column(T position) : index(Integer(position).value) {}

    std::string name;
    std::optional<std::int64_t> index;
};

struct NumberOptions {
    DType dtype = DType::float32;     ///< or float64 or int64
    std::optional<double> missing{};  ///< stands for a missing value, which is otherwise a FileError
};

struct LabelOptions {
    /// Fixes the classes and their order, as for a second file. Any other label is then a FileError.
    std::vector<std::string> classes{};
    /// Accepts as classes of their own an empty cell, and labels that look alike, such as cat, Cat and "cat.".
    bool verbatim = false;
    /// The index, such as -1, for a cell that is empty or says NA, NaN, null or the like. It then makes no class. With
    /// `verbatim`, only an empty cell counts in a column of text.
    std::optional<std::int64_t> missing{};
};

/// Row i has the label `classes[indices[i]]`.
struct Labels {
    Tensor indices;
    std::vector<std::string> classes;
};

namespace detail {
struct CsvCells;
}

/// The cells of a CSV file. An error in one is reported, with its line and column, when its column is asked for.
/// Nothing shows whether a table of nothing but text has a header. Without `.header`, its columns can be asked for by
/// name, which settles that, and all else is a FileError.
class Table {
public:
    explicit Table(std::shared_ptr<const detail::CsvCells> cells) : cells_(std::move(cells)) {}

    std::int64_t rows() const;
    /// The names in the header. Without one they are empty.
    const std::vector<std::string>& columns() const;
    /// The column's position. A name matches exactly or, failing that, in another case.
    std::int64_t find(const Column& column) const;
    /// Whether at least half of the column's values, missing ones aside, are numbers.
    bool is_numeric(const Column& column) const;

    /// A tensor of shape (rows, columns). With no list, all columns.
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
