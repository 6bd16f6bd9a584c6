#include "csv/cells.hpp"

#include <utility>

namespace fluxnn {
namespace detail {
namespace {

void check_options(const CsvOptions& options) {
    if (const char delimiter = options.delimiter.value_or(',');
        delimiter == '"' || delimiter == '\n' || delimiter == '\r' || (delimiter & 0x80) != 0) {
        throw ArgumentError("read_csv", "the delimiter must be an ASCII character other than a quote or a line end");
    }
    if (options.decimal.value_or('.') != '.' && options.decimal != ',') {
        throw ArgumentError("read_csv", "the decimal mark must be '.' or ','");
    }
    if (options.skip_lines.value_or(0) < 0) {
        throw ArgumentError("read_csv", text("cannot skip ", *options.skip_lines, " lines"));
    }
}

void check_is_text(const Input& input) {
    constexpr std::uint64_t max_bytes = std::uint64_t{2} << 30;
    if (input.size() > max_bytes) {
        input.fail("it has ", input.size(), " bytes, but the limit is 2 GiB. Split it, or read it through a Dataset.");
    }
    const std::string start = input.head(4);
    if (start == "PK\x03\x04" || start == "\xD0\xCF\x11\xE0") {
        input.fail("it is a workbook or an archive, not text. Save the sheet as CSV.");
    }
    if (start.starts_with("\x1F\x8B")) {
        input.fail("it is compressed. Unpack it with gunzip.");
    }
}

void add_cell(CsvCells& cells, std::string_view cell, ColumnKind& kind) {
    cells.contents += cell;
    cells.starts.push_back(cells.contents.size());
    const bool with_point = plain_number(cell, '.').has_value();
    const bool with_comma = (!with_point || !kind.point_row) ? plain_number(cell, ',').has_value() : false;
    if (with_point != with_comma) {
        std::optional<std::size_t>& first = with_point ? kind.point_row : kind.comma_row;
        first = first.value_or(cells.rows());
    }
    if (with_point || with_comma) {
        ++kind.numbers;
        kind.has_signs = kind.has_signs || cell[0] < '0' || cell[0] > '9';
    } else if (!is_missing(cell)) {
        ++kind.words;
    }
}

void check_record(const Input& input, const Record& record, const CsvLayout& layout, bool is_header) {
    if (!record.fault.empty()) {
        input.fail("line ", record.line, ", column ", record.fields.size(), ": ", record.fault);
    }
    if (record.extent() > layout.columns) {
        input.fail("line ", record.line, ", column ", record.extent(), ": the table has only ", layout.columns,
                   " columns. A field with ", quote({&layout.delimiter, 1}), " in it needs quotes.");
    }
    if (record.fields.size() < layout.columns) {
        input.fail("line ", record.line, ", column ", record.fields.size() + 1, ": the ", is_header ? "header" : "row",
                   " ends after ", quote(record.fields.back()), ", but the table has ", layout.columns, " columns");
    }
}

void read_rows(const Input& input, std::string_view words, const CsvLayout& layout, CsvCells& cells) {
    const auto add_row = [&](const Record& record) {
        for (std::size_t column = 0; column < layout.columns; ++column) {
            add_cell(cells, record.fields[column], cells.kinds[column]);
        }
        cells.lines.push_back(record.line);
    };
    // Empty rows wait here until one with a value follows, because spreadsheets end a table with many.
    std::vector<std::int64_t> empty_lines;
    Record empty_row{.fields = std::vector<std::string>(layout.columns)};

    RecordReader reader(words, layout.delimiter);
    reader.skip_lines(layout.first_line - 1);
    for (Record record; reader.read(record);) {
        // In a table of one column, "" is a missing value even at the end.
        if (record.extent() == 0 && record.fault.empty() && (layout.columns > 1 || !record.has_quotes)) {
            if (record.fields.size() >= layout.columns) {
                empty_lines.push_back(record.line);
            }
            continue;
        }
        const bool is_header = layout.has_header.value_or(true) && record.line == layout.first_line;
        check_record(input, record, layout, is_header);
        if (is_header) {
            std::copy_n(record.fields.begin(), layout.columns, cells.names.begin());
            continue;
        }
        for (const std::int64_t line : std::exchange(empty_lines, {})) {
            empty_row.line = line;
            add_row(empty_row);
        }
        add_row(record);
    }
}

/// Also drops the empty rows that set the totals apart.
void drop_totals(CsvCells& cells, std::size_t first) {
    const std::size_t columns = cells.names.size();
    while (first > 0 && cells.starts[first * columns] == cells.starts[(first - 1) * columns]) {
        --first;
    }
    cells.lines.resize(first);
    cells.starts.resize(first * columns + 1);
}

std::optional<char> shown_decimal(const std::vector<ColumnKind>& kinds) {
    const auto shown = [&](auto row) {
        return std::ranges::any_of(kinds, [&](const ColumnKind& kind) { return kind.is_numeric() && kind.*row; });
    };
    const bool point = shown(&ColumnKind::point_row);
    return point == shown(&ColumnKind::comma_row) ? std::nullopt : std::optional(point ? '.' : ',');
}

Table read_table(const Input& input, const CsvOptions& options) {
    check_options(options);
    check_is_text(input);
    const std::string words = read_text(input, options.encoding);
    const CsvLayout layout = find_layout(input, words, options);

    const auto cells = std::make_shared<CsvCells>();
    cells->file = input.name();
    cells->names.resize(layout.columns);
    cells->kinds.resize(layout.columns);
    cells->contents.reserve(words.size());
    cells->given_decimal = options.decimal;
    cells->delimiter = layout.delimiter;
    if (!layout.has_header.has_value()) {
        cells->assumed_header = layout.first_line;
    }
    read_rows(input, words, layout, *cells);
    cells->shown_decimal = shown_decimal(cells->kinds);
    if (cells->rows() > 0 && options.totals.value_or(true)) {
        const std::optional<std::size_t> totals = find_totals(*cells);
        if (options.totals) {
            drop_totals(*cells, totals.value_or(cells->rows() - 1));
        } else if (totals) {
            input.fail("line ", cells->lines[*totals],
                       " could be data, or the totals of the rows above it. Set .totals ",
                       "to true to end the table before it, or to false to keep it.");
        }
    }
    if (cells->rows() == 0) {
        input.fail("it has a header on line ", layout.first_line, ", but no rows");
    }
    return Table(cells);
}

}  // namespace

std::optional<double> CsvCells::number_in(std::string_view cell) const {
    const auto plain = plain_number(cell, given_decimal.value_or(shown_decimal.value_or('.')));
    return plain ? parse_number<double>(*plain) : std::nullopt;
}

void CsvCells::fail(std::size_t row, std::size_t column, std::string_view cause) const {
    throw FileError(file, text("line ", lines[row], ", column ", column + 1,
                               names[column].empty() ? "" : " (" + quote(names[column]) + ")", ": ", cause));
}

}  // namespace detail

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
    return detail::read_file(path, [&](const detail::Input& input) { return detail::read_table(input, options); });
}

}  // namespace fluxnn
