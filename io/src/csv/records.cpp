#include "csv/cells.hpp"

#include <algorithm>

namespace fluxnn::detail {
namespace {

/// Without the spaces, tabs and no-break spaces around it.
std::string_view trimmed(std::string_view field) {
    for (std::size_t before = 0; before != field.size();) {
        before = field.size();
        for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
            field.remove_prefix(field.starts_with(space) ? space.size() : 0);
            field.remove_suffix(field.ends_with(space) ? space.size() : 0);
        }
    }
    return field;
}

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

}  // namespace

std::size_t Record::extent() const {
    return fields.rend() -
           std::find_if(fields.rbegin(), fields.rend(), [](const auto& field) { return !field.empty(); });
}

bool RecordReader::at_field_end() const { return rest_.empty() || rest_[0] == delimiter_ || is_line_end(rest_[0]); }

void RecordReader::skip_lines(std::int64_t count) {
    for (; count > 0 && !rest_.empty(); --count, ++line_) {
        rest_.remove_prefix(std::ranges::find_if(rest_, is_line_end) - rest_.begin());
        // Python's csv module ends its lines with CR CR LF in a file that Windows opened as text.
        rest_.remove_prefix(rest_.starts_with("\r\r\n") ? 3
                            : rest_.starts_with("\r\n") ? 2
                                                        : std::min<std::size_t>(rest_.size(), 1));
    }
}

void RecordReader::read_quoted(Record& record) {
    std::string content;
    record.has_quotes = true;
    rest_.remove_prefix(1);
    while (!rest_.empty() && (rest_[0] != '"' || rest_.starts_with("\"\""))) {
        if (is_line_end(rest_[0])) {
            content += '\n';
            skip_lines(1);
        } else {
            content += rest_[0];
            rest_.remove_prefix(rest_[0] == '"' ? 2 : 1);
        }
    }
    record.fields.emplace_back(trimmed(content));
    if (rest_.empty()) {
        record.fault = "its opening quote is never closed";
        return;
    }
    rest_.remove_prefix(1);
    while (!at_field_end() && (rest_[0] == ' ' || rest_[0] == '\t')) {
        rest_.remove_prefix(1);
    }
    if (!at_field_end()) {
        record.fault = "text follows its closing quote. A quote inside quotes is written twice.";
    }
}

bool RecordReader::read(Record& record) {
    if (rest_.empty()) {
        return false;
    }
    record.line = line_;
    record.fields.clear();
    record.has_quotes = record.has_stray_quote = false;
    record.fault = {};
    while (true) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
        if (rest_.starts_with('"')) {
            read_quoted(record);
        } else {
            const std::string_view start = rest_;
            for (; !at_field_end(); rest_.remove_prefix(1)) {
                record.has_stray_quote = record.has_stray_quote || rest_[0] == '"';
            }
            record.fields.emplace_back(trimmed(start.substr(0, start.size() - rest_.size())));
        }
        if (record.fields.size() > max_csv_columns) {
            record.fault = "the limit is 1,048,576 columns";
        }
        if (!record.fault.empty() || !rest_.starts_with(delimiter_)) {
            skip_lines(1);
            return true;
        }
        rest_.remove_prefix(1);
    }
}

}  // namespace fluxnn::detail
