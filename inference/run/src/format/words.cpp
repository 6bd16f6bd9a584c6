#include "format/words.hpp"

#include <cmath>

namespace fluxnn::detail {
namespace {

bool is_space(char letter) { return letter == ' ' || letter == '\n'; }

}  // namespace

std::string_view Words::peek() {
    rest_.remove_prefix(std::ranges::find_if_not(rest_, is_space) - rest_.begin());
    return rest_.substr(0, std::ranges::find_if(rest_, is_space) - rest_.begin());
}

std::string_view Words::next() {
    const std::string_view word = peek();
    rest_.remove_prefix(word.size());
    return word;
}

void Words::fail(std::string_view expected, std::string_view found) const {
    model_->refuse("its description has ", found.empty() ? "nothing" : quote(found), " in place of ", expected);
}

void Words::tag(std::string_view word) {
    if (!reads()) {
        written.append(word).push_back(' ');
    } else if (const std::string_view found = next(); found != word) {
        fail(quote(word), found);
    }
}

void Words::new_line() {
    if (!reads() && !written.empty()) {
        written.back() = '\n';
    }
}

bool Words::goes_on(bool has_more) {
    has_more = reads() ? peek() != ")" : has_more;
    if (!has_more) {
        tag(")");
    }
    return has_more;
}

void Words::number(Index& value, Index least, Index most) {
    if (!reads()) {
        tag(numbers_ != nullptr ? "?" : std::to_string(value));
        if (numbers_ != nullptr) {
            numbers_->push_back(value);
        }
        return;
    }
    const std::string_view word = next();
    std::optional<Index> found = parse_number<Index>(word.substr(word.starts_with('$') ? 1 : 0));
    if (found && word.starts_with('$')) {
        found = *found >= 0 && *found < std::ssize(known_) ? std::optional(known_[*found]) : std::nullopt;
    }
    if (!found || *found < least || *found > most) {
        fail(text("a number from ", least, " to ", most), found ? std::to_string(*found) : std::string(word));
    }
    value = *found;
}

void Words::bits(std::uint64_t& value) {
    auto whole = static_cast<Index>(value);
    any_number(whole);
    value = static_cast<std::uint64_t>(whole);
}

void Words::place(std::size_t& value, std::size_t count) {
    const Scoped<Integers*> in_the_form(numbers_, nullptr);
    auto whole = static_cast<Index>(value);
    number(whole, 0, static_cast<Index>(count) - 1);
    value = static_cast<std::size_t>(whole);
}

void Words::flag(bool& value) { choice(value, "0 1"); }

std::size_t Words::chosen(std::size_t value, std::string_view names) {
    const std::string_view found = reads() ? next() : "";
    std::size_t place = 0;
    for (std::string_view left = names; !left.empty(); ++place) {
        const std::string_view own = left.substr(0, left.find(' '));
        left.remove_prefix(std::min(left.size(), own.size() + 1));
        if (reads() ? own == found : place == value) {
            reads() ? void() : tag(own);
            return place;
        }
    }
    if (!reads()) {
        throw ArgumentError("save", text("a setting is none of: ", names));
    }
    fail(text("one of: ", names), found);
}

void Words::name(std::string& value) {
    if (!reads()) {
        tag(text(value.size(), ':', value));
        return;
    }
    const std::string_view word = peek();
    const std::size_t colon = word.find(':');
    const std::optional<std::size_t> size = parse_number<std::size_t>(word.substr(0, colon));
    if (colon == std::string_view::npos || !size || *size >= rest_.size() - colon) {
        fail("a name", word);
    }
    value = rest_.substr(colon + 1, *size);
    rest_.remove_prefix(colon + 1 + *size);
}

void Words::block(std::string& value) {
    if (reads()) {
        peek();
        value = rest_.substr(0, rest_.find("\nend\n"));
        rest_.remove_prefix(value.size());
    } else {
        new_line();
        written.append(value).push_back('\n');
    }
    tag("end");
    new_line();
}

void Words::scalar(Scalar& value) {
    const auto real = value.as<double>();
    const double inverse = std::round(1 / real);
    const bool is_whole = value == std::numeric_limits<Index>::max() || value == std::numeric_limits<Index>::min() ||
                          (std::abs(real) < 0x1p63 && real == std::trunc(real) && (real != 0 || !std::signbit(real)));
    const bool is_reciprocal = std::abs(inverse) < 0x1p53 && inverse != 0 && 1 / inverse == real;
    Index numerator = is_whole ? value.as<Index>() : is_reciprocal ? 1 : std::bit_cast<Index>(real);
    Index denominator = is_whole ? 1 : is_reciprocal ? static_cast<Index>(inverse) : 0;
    any_number(numerator);
    any_number(denominator);
    value = denominator == 1   ? Scalar(numerator)
            : denominator == 0 ? Scalar(std::bit_cast<double>(numerator))
                               : Scalar(static_cast<double>(numerator) / static_cast<double>(denominator));
}

void Words::numbers(Ints& values, Index least, Index most) {
    tag("(");
    for (Index i = 0; goes_on(i < values.size()); ++i) {
        if (reads() && i == Ints::capacity) {
            fail("the end of a list", peek());
        }
        reads() ? values.push_back(0) : void();
        number(values[i], least, most);
    }
}

void Words::outline(DType& dtype, Shape& shape) {
    choice(dtype, "float32 float64 int64 uint8 bool");
    numbers(shape, 0, largest_length);
    if (reads()) {
        double extent = 1;  // as `element_count` has it
        std::ranges::for_each(shape, [&](Index length) { extent *= static_cast<double>(std::max<Index>(length, 1)); });
        if (shape.size() > max_rank || extent > static_cast<double>(largest_length)) {
            fail("a tensor's shape", text(shape));
        }
        model_->check_bytes(extent * static_cast<double>(element_bytes(dtype)));
    }
}

}  // namespace fluxnn::detail
