#pragma once

#include <fluxnn/csv.hpp>
#include <fluxnn/internal/input.hpp>

namespace fluxnn::detail {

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

}  // namespace fluxnn::detail
