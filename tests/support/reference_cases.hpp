// Holding functions to a file of cases from autodiff/make_reference.py.
#pragma once

#include <map>

#include "support/gradients.hpp"

namespace test {

/// The call for each case, by its name.
using Calls = std::map<std::string, Function>;

#define CALL(...) [=](const Inputs& x) { return __VA_ARGS__; }

void check_reference_values(std::string_view file, const Calls& calls);
void check_second_derivatives(std::string_view file, const Calls& calls);
/// A plan gives the same bits, and bare shapes the same shape.
void check_plans_and_shapes(std::string_view file, const Calls& calls);

}  // namespace test
