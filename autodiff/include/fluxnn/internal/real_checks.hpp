#pragma once

#include <fluxnn/internal/checks.hpp>
