#pragma once

#include <fluxnn/ints.hpp>

#include <iosfwd>
#include <variant>

namespace fluxnn {

/// One end of an axis.
enum class Side : std::uint8_t {
    before,  ///< ahead of the first position: the left or the top
    after,   ///< behind the last position: the right or the bottom
};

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

/// The `pad` option of a convolution or pool: one integer, one for each axis, (before, after) for each axis, or a rule.
struct Padding {
    /// One width for both ends of every spatial axis.
    template <WholeNumber T>
    Padding(T width) : value(Ints(width)) {}
    /// A braced list of widths: one for each spatial axis, or (before, after) for each.
    Padding(std::initializer_list<Integer> widths) : value(Ints(widths)) {}
    /// A vector of widths: one for each spatial axis, or (before, after) for each.
    template <WholeNumber T>
    Padding(const std::vector<T>& widths) : value(Ints(widths)) {}
    /// A list of widths: one for all, one for each spatial axis, or (before, after) for each.
    Padding(const Ints& widths) : value(widths) {}
    /// As much padding as makes n elements give ceil(n / stride).
    Padding(const SamePad& rule) : value(rule) {}
    /// Padding only before, so that no output reads a later input.
    Padding(CausalPad rule) : value(rule) {}

    /// Whether it is a SamePad or a CausalPad, and not a list of widths.
    bool is_rule() const { return !std::holds_alternative<Ints>(value); }

    std::variant<Ints, SamePad, CausalPad> value;  ///< the widths or the rule, as given
};

/// What fills the padding. The names and meanings are numpy.pad's.
enum class PadMode : std::uint8_t {
    constant,     ///< a given number: 0 0 | 1 2 3 | 0 0
    edge,         ///< the nearest element: 1 1 | 1 2 3 | 3 3
    reflect,      ///< the mirror image, without the edge element: 3 2 | 1 2 3 | 2 1
    symmetric,    ///< the mirror image, with the edge element: 2 1 | 1 2 3 | 3 2
    wrap,         ///< the elements of the other end: 2 3 | 1 2 3 | 1 2
    linear_ramp,  ///< a line from the edge element to a given number
    maximum,      ///< the largest of the axis's elements, or of the nearest `stat_length`
    minimum,      ///< the smallest of the axis's elements, or of the nearest `stat_length`
    mean,         ///< the mean of the axis's elements, or of the nearest `stat_length`
    median,       ///< the median of the axis's elements, or of the nearest `stat_length`
};

/// Prints the mode as in code, such as "PadMode::reflect".
std::ostream& operator<<(std::ostream& out, PadMode mode);

}  // namespace fluxnn
