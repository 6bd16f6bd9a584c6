// Words with white space between them. One function lists a struct's fields, and so serves to write and to read it.
#pragma once

#include <fluxnn/internal/saved_model.hpp>

namespace fluxnn::detail {

/// No length, place or count in a model is larger.
inline constexpr Index largest_length = Index{1} << 48;

class Words {
public:
    /// For writing. If there is a list for `numbers`, they go there, and the text gets a `?` for each.
    explicit Words(Integers* numbers = nullptr) : numbers_(numbers) {}
    /// For reading. The `known` values are those of the `$` numbers.
    Words(std::string_view text, const SavedModel& model, std::span<const Index> known = {})
        : model_(&model), rest_(text), known_(known) {}

    bool reads() const { return model_ != nullptr; }

    /// A word that is always the same.
    void tag(std::string_view word);
    void number(Index& value, Index least = -largest_length, Index most = largest_length);
    void any_number(Index& value) {
        number(value, std::numeric_limits<Index>::min(), std::numeric_limits<Index>::max());
    }
    void bits(std::uint64_t& value);
    /// A number below `count`, which is part of the form.
    void place(std::size_t& value, std::size_t count);
    void flag(bool& value);
    /// As its length in bytes, a colon, and those bytes.
    void name(std::string& value);
    /// The words up to `end`.
    void block(std::string& value);
    /// As a numerator and a denominator; or as a float64's bits, and 0.
    void scalar(Scalar& value);
    void numbers(Ints& values, Index least, Index most);
    /// An element type and a shape.
    void outline(DType& dtype, Shape& shape);

    /// One of the `names`, which have a space between them and are in the enumeration's order.
    template <class Enum>
    void choice(Enum& value, std::string_view names) {
        value = static_cast<Enum>(chosen(static_cast<std::size_t>(value), names));
    }

    template <class Item, class Each>
    void list(std::vector<Item>& items, const Each& each) {
        tag("(");
        for (std::size_t i = 0; goes_on(i < items.size()); ++i) {
            each(reads() ? items.emplace_back() : items[i]);
        }
    }

    /// Whether a list has another item, which a writer says. It ends one that has none.
    bool goes_on(bool has_more);
    void new_line();

    // These three are for a reader.

    std::string_view peek();
    std::string_view next();
    [[noreturn]] void fail(std::string_view expected, std::string_view found) const;

    std::string written;

private:
    std::size_t chosen(std::size_t value, std::string_view names);

    Integers* numbers_ = nullptr;
    const SavedModel* model_ = nullptr;
    std::string_view rest_;
    std::span<const Index> known_;
};

}  // namespace fluxnn::detail
