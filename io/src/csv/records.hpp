// Splitting text into records and fields.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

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
    void skip_spaces();
    void read_quoted(Record& record);

    std::string_view rest_;
    char delimiter_;
    std::int64_t line_ = 1;
};

}  // namespace fluxnn::detail
