// The files in this folder are compiled twice, for float32 and for float64, each time into a namespace of its own.
#pragma once

#ifdef FLUXNN_FLOAT64
#define FLUXNN_REAL float64
#else
#define FLUXNN_REAL float32
#endif

namespace fluxnn::detail::cpu::FLUXNN_REAL {

#ifdef FLUXNN_FLOAT64
using Real = double;
#else
using Real = float;
#endif

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
