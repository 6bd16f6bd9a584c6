// The ranges of real-valued options. Each check throws an ArgumentError in the name of `caller`, and refuses NaN.
#pragma once

#include <string_view>

namespace fluxnn::detail {

void check_finite(std::string_view caller, std::string_view role, double value);
/// These two also refuse infinity.
void check_not_negative(std::string_view caller, std::string_view role, double value);
void check_positive(std::string_view caller, std::string_view role, double value);
/// From 0 to 1, both included.
void check_fraction(std::string_view caller, std::string_view role, double value);

}  // namespace fluxnn::detail
