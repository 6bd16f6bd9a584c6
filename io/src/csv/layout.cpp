#include <charconv>
#include <map>

#include "csv/cells.hpp"

namespace fluxnn::detail {
namespace {

/// The first records that are not blank, as one delimiter splits them.
struct Sample {
    char delimiter;
    std::vector<Record> records{};
    std::size_t fields = 1;    ///< in the records that hold the most cells between them
    std::size_t agreeing = 0;  ///< how many records those are
};

Sample take_sample(std::string_view words, char delimiter, std::int64_t skipped_lines) {
    constexpr std::size_t enough_records = 200;
    Sample sample{delimiter};
    RecordReader reader(words, delimiter);
    reader.skip_lines(skipped_lines);
    std::map<std::size_t, std::size_t> records_by_fields;
    std::size_t cells = 0;
    for (Record record; sample.records.size() < enough_records && cells < 4 * max_csv_columns && reader.read(record);) {
        if (record.extent() > 0 || !record.fault.empty()) {
            if (record.fields.size() > 1 && record.fault.empty()) {
                ++records_by_fields[record.fields.size()];
            }
            cells += record.fields.size();
            sample.records.push_back(record);
        }
    }
    for (const auto& [fields, count] : records_by_fields) {
        if (fields * count >= sample.fields * sample.agreeing) {
            sample.fields = fields;
            sample.agreeing = count;
        }
    }
    return sample;
}

/// Whether every comma of the sample lies in a number, as a decimal mark does.
bool commas_are_in_numbers(const Sample& sample) {
    return std::ranges::all_of(sample.records, [&](const Record& record) {
        return record.fields.size() != sample.fields ||
               std::ranges::all_of(record.fields, [](const std::string& field) {
                   return field.find(',') == std::string::npos || is_number(field);
               });
    });
}

Sample best_sample(const Input& input, std::string_view words, const CsvOptions& options) {
    std::int64_t skipped_lines = options.skip_lines.value_or(0);
    std::optional<char> delimiter = options.delimiter;
    if (const std::string start = lower_case(words.substr(0, 6));
        start.size() == 6 && start.starts_with("sep=") && (start[5] == '\r' || start[5] == '\n')) {  // Excel's hint
        delimiter = delimiter.value_or(words[4]);
        skipped_lines = std::max<std::int64_t>(skipped_lines, 1);
    }
    // A stray quote suggests that the delimiter was found inside a quoted field.
    const auto score = [](const Sample& sample) {
        return 2 * sample.agreeing +
               (sample.agreeing > 0 && std::ranges::none_of(sample.records, &Record::has_stray_quote) ? 1 : 0);
    };
    Sample best = take_sample(words, delimiter.value_or(','), skipped_lines);
    std::optional<char> rival;
    for (const char other : std::string_view(delimiter ? "" : ";\t|")) {
        Sample sample = take_sample(words, other, skipped_lines);
        if (sample.agreeing == 0 || score(sample) < score(best)) {
            continue;
        }
        if (score(sample) > score(best) || (best.delimiter == ',' && other != '|' && commas_are_in_numbers(sample))) {
            best = std::move(sample);
            rival.reset();
        } else {
            rival = other;
        }
    }
    if (rival) {
        input.fail("its fields could be separated by ", quote({&best.delimiter, 1}), " or by ", quote({&*rival, 1}),
                   ". Set .delimiter.");
    }
    return best;
}

/// Whether the cells in these columns count up by one from a number between `low` and `high`.
bool counts_up(const Record& record, const std::vector<std::size_t>& columns, int low, int high) {
    const std::string& first = record.fields[columns[0]];
    int next = -1;
    std::from_chars(first.data(), first.data() + first.size(), next);
    const auto is_next = [&](std::size_t column) {
        const std::string expected = std::to_string(next++);
        return column < record.fields.size() && record.fields[column] == expected;
    };
    return next >= low && next <= high && std::ranges::all_of(columns, is_next);
}

/// A header has words above the columns of numbers. In a table without numbers, a first row whose words come again is
/// data, and of any other nothing can be said.
std::optional<bool> starts_with_header(const Input& input, std::span<const Record> table, std::size_t columns) {
    const Record& first = table[0];
    std::vector<std::size_t> words_above_numbers;
    std::vector<std::size_t> numbers;
    bool repeats = false;
    for (std::size_t column = 0; column < std::min(columns, first.fields.size()); ++column) {
        const std::string& top = first.fields[column];
        std::int64_t balance = 0;
        for (const Record& record : table.subspan(1)) {
            if (column < record.fields.size() && !is_missing(record.fields[column])) {
                balance += is_number(record.fields[column]) ? 1 : -1;
                repeats = repeats || record.fields[column] == top;
            }
        }
        if (is_number(top)) {
            numbers.push_back(column);
        } else if (balance > 0 && !is_missing(top)) {
            words_above_numbers.push_back(column);
        }
    }
    if (numbers.empty()) {
        return !words_above_numbers.empty() ? std::optional(true) : repeats ? std::optional(false) : std::nullopt;
    }
    if (!words_above_numbers.empty()) {
        input.fail("line ", first.line, " could be a header or data: column ", words_above_numbers[0] + 1, " has ",
                   quote(first.fields[words_above_numbers[0]]), " above numbers, but column ", numbers[0] + 1,
                   " has the number ", first.fields[numbers[0]], ". Set .header.");
    }
    const bool positions_or_years = (numbers.size() >= 3 && counts_up(first, numbers, 0, 0)) ||
                                    (numbers.size() >= 2 && counts_up(first, numbers, 1900, 2100));
    if (positions_or_years && table.size() > 1 && numbers[0] < table[1].fields.size() &&
        !counts_up(table[1], numbers, 0, 1 << 30)) {
        input.fail("line ", first.line, " could be a header or data: its numbers count up from ",
                   first.fields[numbers[0]], ", as names of columns do. Set .header.");
    }
    return false;
}

}  // namespace

CsvLayout find_layout(const Input& input, std::string_view words, const CsvOptions& options) {
    const Sample sample = best_sample(input, words, options);
    if (sample.records.empty()) {
        input.fail("it has no rows");
    }
    CsvLayout layout{sample.delimiter, 1};
    for (const Record& record : sample.records) {
        if (record.fields.size() == sample.fields) {
            layout.columns = std::max(layout.columns, record.extent());
        }
    }

    const auto is_title = [&](const Record& record) {
        return record.fault.empty() && record.extent() != layout.columns && !is_number(record.fields[0]);
    };
    const bool may_have_title = !options.skip_lines && options.header.value_or(true);
    const auto start = may_have_title ? std::ranges::find_if_not(sample.records, is_title) : sample.records.begin();
    // The record that set the number of columns is no title, so the table is not empty.
    const std::span table(start, sample.records.end());
    layout.first_line = table[0].line;
    layout.has_header = options.header ? options.header : starts_with_header(input, table, layout.columns);
    // What looks like a title above bare data may be a header or a row that lacks a field.
    // Above nothing but text, it may be the header of one column whose cells have the delimiter in them.
    const bool is_text =
        start != sample.records.begin() && !options.delimiter &&
        std::ranges::none_of(table, [](const Record& row) { return std::ranges::any_of(row.fields, is_number); });
    if (start != sample.records.begin() &&
        (is_text || !layout.has_header.value_or(true) || std::ranges::any_of(start->fields, is_number))) {
        const Record& above = *(start - 1);
        input.fail("line ", above.line, " fills ", above.extent(), " columns, but the rows from line ", start->line,
                   " have ", layout.columns,
                   " and no header. Set .skip_lines to the number of lines above the table, "
                   "or .delimiter if the fields are not separated by ",
                   quote({&layout.delimiter, 1}), '.');
    }
    return layout;
}

}  // namespace fluxnn::detail
