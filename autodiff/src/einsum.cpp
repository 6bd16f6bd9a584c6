// Einstein's summation, as a row of matrix products.
#include <fluxnn/internal/any_product.hpp>
#include <fluxnn/products.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// A tensor with a letter for each axis. Digits stand for the axes of an ellipsis.
struct Term {
    Tensor value;
    std::string labels;

    bool has(char label) const { return labels.find(label) != std::string::npos; }
    Index axis_of(char label) const { return static_cast<Index>(labels.find(label)); }

    /// Of an axis for each label.
    Shape lengths(std::string_view some) const {
        Shape shape;
        std::ranges::for_each(some, [&](char label) { shape.push_back(value.shape()[axis_of(label)]); });
        return shape;
    }

    Tensor ordered(std::string_view all) const {
        Ints order;
        std::ranges::for_each(all, [&](char label) { order.push_back(axis_of(label)); });
        return permutedims(value, order);
    }

    /// Takes the diagonal where a label comes twice, and sums over the labels that are not to stay.
    void simplify(const std::string& staying) {
        for (Index axis = std::ssize(labels) - 1; axis >= 0; --axis) {
            if (const Index first = axis_of(labels[axis]); first < axis) {
                if (value.shape()[first] != value.shape()[axis]) {
                    throw ShapeError("einsum", text("the diagonal ", labels[axis], " has the lengths ",
                                                    value.shape()[first], " and ", value.shape()[axis]));
                }
                const Tensor positions = arange(value.shape()[axis], {.device = value.device()});
                value = squeeze(gather(value, axis, along_axis(positions, first, value), IndexCheck::never), axis);
                labels.erase(axis, 1);
            } else if (staying.find(labels[axis]) == std::string::npos) {
                value = sum(value, {axis});
                labels.erase(axis, 1);
            }
        }
    }
};

/// One matrix product, which sums over the shared labels that are not to stay.
Term contracted(Term a, Term b, const std::string& staying) {
    a.simplify(staying + b.labels);
    b.simplify(staying + a.labels);
    std::string batch;
    std::string depth;
    std::string rows;
    std::string columns;
    for (const char label : a.labels) {
        (!b.has(label) ? rows : staying.find(label) == std::string::npos ? depth : batch) += label;
    }
    std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !a.has(label); });
    for (const char label : batch + depth) {
        const Index own = a.value.shape()[a.axis_of(label)];
        if (const Index other = b.value.shape()[b.axis_of(label)]; own != other && own != 1 && other != 1) {
            throw ShapeError("einsum", text(is_letter(label) ? text("the axis ", label) : "an axis of the ellipsis",
                                            " has the lengths ", own, " and ", other));
        }
    }
    const Shape depths = broadcast_shape("einsum", a.lengths(depth), b.lengths(depth));
    const auto matrices = [&](const Term& term, const std::string& own) {
        const Tensor full =
            broadcast_to(term.ordered(batch + own + depth), followed_by(term.lengths(batch + own), depths));
        return reshape(full,
                       followed_by(term.lengths(batch), {element_count(term.lengths(own)), element_count(depths)}));
    };
    const Tensor left = matrices(a, rows);
    const Tensor right = matrices(b, columns);
    // Products of single numbers or of vectors are faster as formulas.
    const Tensor y = depth.empty()                     ? left * transpose(right)
                     : rows.empty() && columns.empty() ? sum(left * right, {-1}, {.keepdims = true})
                                                       : any_product(left, transpose(right));
    const Shape shape = followed_by(followed_by(leading(y, 2), a.lengths(rows)), b.lengths(columns));
    return {reshape(y, shape), batch + rows + columns};
}

/// Writes out the ellipsis, if there is one, as the last `count` digits.
std::string written_out(std::string labels, Index count) {
    constexpr std::string_view digits = "01234567";
    const std::size_t place = labels.find("...");
    if (std::ssize(labels) - std::ranges::count_if(labels, is_letter) != (place == std::string::npos ? 0 : 3)) {
        throw ArgumentError("einsum",
                            "a term of the equation is letters and at most one ..., but got \"" + labels + '"');
    }
    return place == std::string::npos ? labels : labels.replace(place, 3, digits.substr(digits.size() - count));
}

/// The operands with the labels that the equation's left side gives them.
std::vector<Term> terms_of(const std::string& list, const std::vector<Tensor>& operands) {
    if (const std::size_t count = std::ranges::count(list, ',') + 1; count != operands.size()) {
        throw ArgumentError("einsum", text("the equation has ", count, " terms for ", operands.size(), " operands"));
    }
    std::vector<Term> terms;
    std::size_t start = 0;
    for (const Tensor& x : operands) {
        check_numbers("einsum", x);
        check_alike("einsum", operands[0], x);
        const std::string labels = list.substr(start, list.find(',', start) - start);
        start += labels.size() + 1;
        const Index unnamed = std::max<Index>(x.rank() - std::ranges::count_if(labels, is_letter), 0);
        // Bytes are summed as int64, as by `sum`.
        terms.push_back({x.dtype() == DType::uint8 ? cast<Index>(x) : x, written_out(labels, unnamed)});
        if (std::ssize(terms.back().labels) != x.rank()) {
            throw ShapeError("einsum", text('"', labels, "\" does not fit shape ", x.shape()));
        }
    }
    return terms;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
    std::string compact(equation);
    std::erase(compact, ' ');
    const std::size_t arrow = compact.find("->");
    const std::vector<Term> terms = terms_of(compact.substr(0, arrow), operands);
    std::string labels;
    Index ellipsis = 0;
    for (const Term& term : terms) {
        labels += term.labels;
        ellipsis = std::max<Index>(ellipsis, std::ranges::count_if(term.labels, std::not_fn(is_letter)));
    }
    std::string result = arrow == std::string::npos ? "..." : compact.substr(arrow + 2);
    for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
        result.append(std::ranges::count(labels, label) == 1 ? 1 : 0, label);
    }
    result = written_out(result, ellipsis);
    for (const char label : result) {
        if (std::ranges::count(result, label) > 1 || labels.find(label) == std::string::npos) {
            throw ArgumentError("einsum", text("the result has the axis ", label, " twice, or no operand has it"));
        }
    }
    return in_name_of("einsum", [&] {
        Term y = terms[0];
        for (std::size_t i = 1, used = y.labels.size(); i < terms.size(); ++i) {
            used += terms[i].labels.size();
            y = contracted(y, terms[i], result + labels.substr(used));
        }
        y.simplify(result);
        return y.ordered(result);
    });
}

}  // namespace fluxnn
