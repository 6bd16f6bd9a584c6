#pragma once

#include <fluxnn/ints.hpp>

#include <iosfwd>
#include <variant>

namespace fluxnn {

enum class Side : std::uint8_t { before, after };

/// Pads so that n elements give ceil(n / stride).
///
///     Conv({3, 3}, {3, 8}, {.stride = 2, .pad = SamePad{.per_call = true}});  // Keras's padding='same'
struct SamePad {
    Side extra = Side::after;  ///< where the odd element goes
    Ints input{};              ///< with the input's lengths, pads no more than those need, as TensorFlow does
    bool per_call = false;     ///< pads each input as `input` would for that input's lengths
};

/// Pads only before, so that no output reads a later input.
struct CausalPad {};

/// One integer, one for each axis, (before, after) for each axis, or a rule.
struct Padding {
    template <WholeNumber T>
    Padding(T width) : value(Ints(width)) {}
    Padding(std::initializer_list<Integer> widths) : value(Ints(widths)) {}
    template <WholeNumber T>
    Padding(const std::vector<T>& widths) : value(Ints(widths)) {}
    Padding(const Ints& widths) : value(widths) {}
    Padding(const SamePad& rule) : value(rule) {}
    Padding(CausalPad rule) : value(rule) {}

    bool is_rule() const { return !std::holds_alternative<Ints>(value); }

    std::variant<Ints, SamePad, CausalPad> value;
};

/// What fills the padding. The names and meanings are numpy.pad's.
enum class PadMode : std::uint8_t {
    constant,
    edge,
    reflect,
    symmetric,
    wrap,
    linear_ramp,
    maximum,
    minimum,
    mean,
    median,
};

std::ostream& operator<<(std::ostream& out, PadMode mode);

}  // namespace fluxnn
