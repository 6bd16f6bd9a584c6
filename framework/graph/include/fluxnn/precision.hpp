#pragma once

#include <cstdint>
#include <iosfwd>

namespace fluxnn {

/// How a Predictor or a Streamer stores the weights of its products, convolutions, embeddings and recurrences.
enum class Precision : std::uint8_t {
    exact,     ///< as the model has them
    bfloat16,  ///< in half the room, with 8 significant bits
    int8,      ///< in a quarter of the room, with a scale for each output channel
};

/// Prints the precision's name.
std::ostream& operator<<(std::ostream& out, Precision precision);

}  // namespace fluxnn
