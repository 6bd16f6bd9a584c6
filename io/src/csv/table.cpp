// Turning a table's columns into tensors.
#include <fluxnn/internal/tensors.hpp>

#include <cmath>
#include <map>
#include <set>

#include "csv/cells.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// The column's own numbers decide, then the rest of the file's. Absent if neither does.
std::optional<char> decimal_of(const CsvCells& cells, std::size_t column) {
    const ColumnKind& kind = cells.kinds[column];
    if (cells.given_decimal) {
        return cells.given_decimal;
    }
    if (kind.point_row && kind.comma_row) {
        const auto [first, second] = std::minmax(*kind.point_row, *kind.comma_row);
        cells.fail(second, column,
                   text(quote(cells.cell(second, column)), " has another decimal mark than ",
                        quote(cells.cell(first, column)), " on line ", cells.lines[first]));
    }
    return kind.point_row ? '.' : kind.comma_row ? ',' : cells.shown_decimal;
}

template <class T>
std::optional<T> value_of(const std::string& plain) {
    if (const std::optional<T> value = parse_number<T>(plain)) {
        return value;
    }
    // What remains is 12.0 as an integer, or a float too small for float32.
    const std::optional<double> wide = parse_number<double>(plain);
    const bool fits =
        wide && (std::is_integral_v<T> ? std::abs(*wide) < 0x1p53 && *wide == std::trunc(*wide) : std::abs(*wide) < 1);
    return fits ? std::optional(static_cast<T>(*wide)) : std::nullopt;
}

template <class T>
T number_at(const CsvCells& cells, std::size_t row, std::size_t column, std::optional<char> decimal,
            const NumberOptions& options) {
    const std::string_view cell = cells.cell(row, column);
    const std::optional<std::string> plain = plain_number(cell, decimal.value_or('.'));
    if (!plain && is_missing(cell)) {
        if (!options.missing) {
            cells.fail(row, column,
                       text("the value is missing (", quote(cell), "). Set .missing to what should stand for it."));
        }
        return Scalar(*options.missing).as<T>();
    }
    if (!plain) {
        cells.fail(row, column, quote(cell) + " is not a number");
    }
    // Where nothing shows the mark, a point is taken for one, except in the semicolon files of decimal-comma countries.
    if (!decimal && cell.find_first_of(cells.delimiter == ';' ? ",." : ",") != std::string_view::npos) {
        cells.fail(row, column, quote(cell) + " could have a decimal mark or a thousands separator. Set .decimal.");
    }
    const std::optional<T> value = value_of<T>(*plain);
    if (!value) {
        cells.fail(row, column, text(dtype_of<T>, " cannot hold ", quote(cell)));
    }
    return *value;
}

template <class T>
Tensor numbers_of(const CsvCells& cells, const std::vector<std::size_t>& columns, const NumberOptions& options) {
    std::vector<std::optional<char>> decimals;
    decimals.reserve(columns.size());
    for (const std::size_t column : columns) {
        decimals.push_back(decimal_of(cells, column));
    }
    Tensor result = empty({cells.rows(), columns.size()}, dtype_of<T>, Device::cpu());
    T* next = elements<T>(result);
    for (std::size_t row = 0; row < cells.rows(); ++row) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            *next++ = number_at<T>(cells, row, columns[i], decimals[i], options);
        }
    }
    return result;
}

/// The cell, with 12.0 spelled as 12: programs add the zero as soon as a column has a gap.
std::string_view label_of(std::string_view cell) {
    const std::size_t mark = cell.find_first_not_of("-0123456789");
    for (const std::string_view zeros : {".0", ".00", ",0", ",00"}) {
        if (mark != std::string_view::npos && mark > 0 && cell.substr(mark) == zeros) {
            return cell.substr(0, mark);
        }
    }
    return cell;
}

/// A spelling that hides slips of typing: case, a final period, full-width letters, and Latin-1 accents stored apart.
std::string folded(std::string_view label) {
    // For U+00C0 to U+00DF and their small letters: the plain letter, and the last byte of its combining accent.
    constexpr std::string_view letters = "aaaaaa ceeeeiiii nooooo  uuuuy  ";
    constexpr std::string_view accents =
        "\x80\x81\x82\x83\x88\x8A \xA7\x80\x81\x82\x88\x80\x81\x82\x88 \x83\x80\x81\x82\x83\x88  \x80\x81\x82\x88\x81 "
        " ";
    std::string result;
    for (std::size_t width = 0; !label.empty(); label.remove_prefix(width)) {
        const auto low_bits = [&](std::size_t i) { return label.at(i) & 0x3F; };
        if (label[0] == '\xC3' && letters[low_bits(1) % 32] != ' ') {
            result += {letters[low_bits(1) % 32], '\xCC', accents[low_bits(1) % 32]};
            width = 2;
        } else if (label.starts_with("\xEF\xBC") || (label.starts_with("\xEF\xBD") && low_bits(2) < 0x1F)) {
            result += static_cast<char>(' ' + low_bits(1) % 2 * 64 + low_bits(2));
            width = 3;
        } else {
            result += label[0];
            width = 1;
        }
    }
    return lower_case(result.substr(0, result.find_last_not_of('.') + 1));
}

bool is_gap(std::string_view cell, const ColumnKind& kind, const LabelOptions& options) {
    if (kind.is_numeric()) {
        return is_missing(cell);
    }
    return options.verbatim ? cell.empty() : is_missing_label(cell);
}

constexpr const char* no_label = "the label is missing. Set .missing to the index that should stand for it.";

std::vector<std::string> find_classes(const CsvCells& cells, std::size_t column, const LabelOptions& options) {
    std::set<std::string_view> labels;
    std::map<std::string, std::size_t> first_rows;  // by folded label
    for (std::size_t row = 0; row < cells.rows(); ++row) {
        const std::string_view label = label_of(cells.cell(row, column));
        if ((options.missing && is_gap(label, cells.kinds[column], options)) || !labels.insert(label).second ||
            options.verbatim) {
            continue;
        }
        if (label.empty()) {
            cells.fail(row, column, no_label);
        }
        const auto [found, is_new] = first_rows.emplace(folded(label), row);
        if (!is_new) {
            cells.fail(row, column,
                       text(quote(label), " looks like ", quote(cells.cell(found->second, column)), " on line ",
                            cells.lines[found->second], ". If they are different classes, set .verbatim."));
        }
    }
    std::multimap<double, std::string_view> by_value;
    for (const std::string_view label : labels) {
        const std::optional<double> value = cells.number_in(label);
        if (!value) {
            return {labels.begin(), labels.end()};
        }
        by_value.emplace(*value, label);
    }
    std::vector<std::string> classes;
    classes.reserve(by_value.size());
    for (const auto& [value, label] : by_value) {
        classes.emplace_back(label);
    }
    return classes;
}

Labels labels_of(const CsvCells& cells, std::size_t position, const LabelOptions& options) {
    Labels result{empty({cells.rows()}, DType::int64, Device::cpu()),
                  options.classes.empty() ? find_classes(cells, position, options) : options.classes};
    std::map<std::string_view, Index> indices;
    for (const std::string& name : result.classes) {
        if (!indices.emplace(label_of(name), indices.size()).second) {
            throw ArgumentError("Table::labels", "the class " + quote(name) + " is listed twice");
        }
    }
    for (std::size_t row = 0; row < cells.rows(); ++row) {
        const std::string_view cell = cells.cell(row, position);
        const auto found = indices.find(label_of(cell));
        if (found != indices.end()) {
            elements<Index>(result.indices)[row] = found->second;
        } else if (options.missing && is_gap(cell, cells.kinds[position], options)) {
            elements<Index>(result.indices)[row] = *options.missing;
        } else {
            cells.fail(row, position, cell.empty() ? no_label : quote(cell) + " is not one of the given classes");
        }
    }
    return result;
}

/// For whatever depends on the header, but for a column's name: whoever asks for that knows that there is one.
void check_header_is_known(const CsvCells& cells) {
    if (cells.assumed_header) {
        throw FileError(cells.file, text("line ", *cells.assumed_header,
                                         " could be a header or data, since the table has only text. Set .header."));
    }
}

}  // namespace

Index Table::rows() const {
    check_header_is_known(*cells_);
    return static_cast<Index>(cells_->rows());
}

const std::vector<std::string>& Table::columns() const {
    check_header_is_known(*cells_);
    return cells_->names;
}

Index Table::find(const Column& column) const {
    const std::vector<std::string>& names = cells_->names;
    const Index count = std::ssize(names);
    if (const std::optional<Index> index = column.index) {
        check_header_is_known(*cells_);
        if (*index < -count || *index >= count) {
            throw FileError(cells_->file, text("it has ", count, " columns, so none at position ", *index));
        }
        return *index < 0 ? *index + count : *index;
    }
    for (const bool exactly : {true, false}) {
        const auto matches = [&](const std::string& name) {
            return exactly ? name == column.name : lower_case(name) == lower_case(column.name);
        };
        if (std::ranges::count_if(names, matches) > 1) {
            throw FileError(cells_->file,
                            "several columns are named " + quote(column.name) + ". Choose one by position.");
        }
        if (const auto found = std::ranges::find_if(names, matches); found != names.end()) {
            return found - names.begin();
        }
    }
    constexpr Index most_listed = 30;
    std::string list;
    for (Index i = 0; i < std::min(count, most_listed); ++i) {
        list += (i == 0 ? "" : ", ") + quote(names[i]);
    }
    const bool has_header = std::ranges::any_of(names, [](const std::string& name) { return !name.empty(); });
    throw FileError(cells_->file, text("it has no column ", quote(column.name),
                                       has_header ? ", only " + list : ", because it has no header",
                                       has_header && count > most_listed ? " and more" : ""));
}

bool Table::is_numeric(const Column& column) const { return cells_->kinds[find(column)].is_numeric(); }

Tensor Table::numbers(const std::vector<Column>& selection, const NumberOptions& options) const {
    std::vector<std::size_t> chosen(selection.empty() ? columns().size() : selection.size());
    for (std::size_t i = 0; i < chosen.size(); ++i) {
        chosen[i] = selection.empty() ? i : find(selection[i]);
    }
    return allocating(cells_->file, [&] {
        switch (options.dtype) {
            case DType::float32: return numbers_of<float>(*cells_, chosen, options);
            case DType::float64: return numbers_of<double>(*cells_, chosen, options);
            case DType::int64: return numbers_of<Index>(*cells_, chosen, options);
            default:
                throw ArgumentError("Table::numbers", text("expected float32, float64 or int64, got ", options.dtype));
        }
    });
}

Labels Table::labels(const Column& column, const LabelOptions& options) const {
    return allocating(cells_->file, [&] { return labels_of(*cells_, find(column), options); });
}

std::vector<std::string> Table::strings(const Column& column) const {
    const std::size_t position = find(column);
    return allocating(cells_->file, [&] {
        std::vector<std::string> result(cells_->rows());
        for (std::size_t row = 0; row < result.size(); ++row) {
            result[row] = cells_->cell(row, position);
        }
        return result;
    });
}

}  // namespace fluxnn
