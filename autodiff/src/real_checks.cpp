#include <fluxnn/error.hpp>
#include <fluxnn/internal/real_checks.hpp>
#include <fluxnn/internal/text.hpp>

#include <cmath>

namespace fluxnn::detail {
namespace {

void require(bool in_range, std::string_view range, std::string_view caller, std::string_view role, double value) {
    if (!in_range || !std::isfinite(value)) {
        throw ArgumentError(caller, text(role, " must be ", range, ", got ", value));
    }
}

}  // namespace

void check_finite(std::string_view caller, std::string_view role, double value) {
    require(true, "finite", caller, role, value);
}

void check_not_negative(std::string_view caller, std::string_view role, double value) {
    require(value >= 0, "finite and at least 0", caller, role, value);
}

void check_positive(std::string_view caller, std::string_view role, double value) {
    require(value > 0, "finite and above 0", caller, role, value);
}

void check_fraction(std::string_view caller, std::string_view role, double value) {
    require(value >= 0 && value <= 1, "between 0 and 1", caller, role, value);
}

}  // namespace fluxnn::detail
