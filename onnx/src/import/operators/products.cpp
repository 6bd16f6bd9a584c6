#include <fluxnn/internal/op.hpp>
#include <fluxnn/products.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

Tensor times(const Tensor& x, double factor) { return factor == 1 ? x : x * factor; }

/// `matmul`, which has no kernel for integers: theirs is a sum of products, a stretch of the inner axis at a time.
Tensor any_product(const Tensor& a, const Tensor& b) {
    if (is_floating(a.dtype()) || a.rank() == 0 || b.rank() == 0) {
        return matmul(a, b);
    }
    if (a.rank() == 1 || b.rank() == 1) {
        return b.rank() == 1 ? squeeze(any_product(a, unsqueeze(b, 1)), -1)
                             : squeeze(any_product(unsqueeze(a, 0), b), -2);
    }
    const Index depth = a.shape()[-1];
    require<ShapeError>(depth == b.shape()[-2], "shapes ", a.shape(), " and ", b.shape(), " do not fit");
    const auto part = [&](Index first, Index last) {
        return sum(unsqueeze(slice(a, -1, first, last), -1) * unsqueeze(slice(b, -2, first, last), -3), -2);
    };
    Tensor total = part(0, 0);
    const Index stretch = std::max<Index>((1 << 22) / std::max<Index>(total.size(), 1), 1);
    for (Index first = 0; first < depth; first += stretch) {
        total = total + part(first, std::min(first + stretch, depth));
    }
    return total;
}

Tensor general_product(At at) {
    require<ShapeError>(at.rank(0) == 2 && at.rank(1) == 2, "expected matrices, got shapes ", at.shape(0), " and ",
                        at.shape(1));
    const Tensor a = at.flag("transA") ? transpose(at[0]) : at[0];
    const Tensor weight = at.flag("transB") ? at[1] : transpose(at[1]);
    const Tensor bias = at.has(2) && at.number("beta") != 0 ? times(at[2], at.number("beta")) : Tensor();
    if (is_floating(a.dtype()) && at.number("alpha") == 1 && weight.size() > 0 &&
        (bias.is_none() || bias.shape() == Shape{weight.shape()[0]})) {
        return linear(a, weight, bias);
    }
    const Tensor y = times(any_product(a, transpose(weight)), at.number("alpha"));
    return bias.is_none() ? y : y + broadcast_to(bias, y.shape());
}

/// A MatMulInteger's factor less its zero point, which may be one for each row of a or each column of b.
Tensor centred(At at, std::size_t factor, DType dtype) {
    Tensor x = cast(at[factor], dtype);
    if (!at.has(2 + factor)) {
        return x;
    }
    const Tensor zero = cast(at[2 + factor], dtype);
    return x - (zero.size() == 1 ? reshape(zero, {}) : factor == 0 && zero.rank() == 1 ? unsqueeze(zero, 1) : zero);
}

/// Each sum is exact in float64.
Tensor integer_product(At at) {
    return cast<Index>(matmul(centred(at, 0, DType::float64), centred(at, 1, DType::float64)));
}

/// A MatMulInteger and the Cast of its result. A Predictor keeps b in 8 bits, and multiplies in them.
Tensor product_of_bytes(At at) {
    const DType dtype = *at.options(DType::float32).dtype;
    const Tensor a = centred(at, 0, dtype);
    if (at.rank(0) < 2 || at.rank(1) != 2 || a.size() == 0 || a.shape()[-1] != at.shape(1)[0] ||
        (at.has(3) && at.rank(3) > 1)) {
        return cast(integer_product(at), dtype);
    }
    const Index middle = at.value(1).tensor.dtype() == DType::uint8 ? 128 : 0;
    const Tensor rows = reshape(a, {-1, a.shape()[-1]});
    const bool has_offset = middle != 0;  // then b less its zero point might not fit int8
    const Tensor b = has_offset ? cast(at[1], dtype) - middle : centred(at, 1, dtype);
    Tensor y = emitted("matmul", op::Matmul{.of_bytes = true},
                       empty({rows.shape()[0], b.shape()[1]}, dtype, a.device()), {rows, b});
    if (has_offset) {
        y = y + sum(rows, {1}, keep) * (middle - (at.has(3) ? cast(at[3], dtype) : zeros({}, options_of(a))));
    }
    return reshape(y, with_length(a.shape(), -1, b.shape()[1]));
}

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
                require<ShapeError>(value.shape()[first] == value.shape()[axis], "a diagonal needs equal lengths");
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
    const Shape depths = broadcast_shape("", a.lengths(depth), b.lengths(depth));
    const auto matrices = [&](const Term& term, const std::string& own) {
        const Tensor full = broadcast_to(term.ordered(batch + own + depth), joined(term.lengths(batch + own), depths));
        return reshape(full, joined(term.lengths(batch), {element_count(term.lengths(own)), element_count(depths)}));
    };
    const Tensor y = any_product(matrices(a, rows), transpose(matrices(b, columns)));
    const Shape shape = joined(joined(part_of(y.shape(), 0, y.rank() - 2), a.lengths(rows)), b.lengths(columns));
    return {reshape(y, shape), batch + rows + columns};
}

/// Writes out the ellipsis, if there is one, as the last `count` digits.
std::string written_out(std::string labels, Index count) {
    constexpr std::string_view digits = "01234567";
    const std::size_t place = labels.find("...");
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    require(std::ssize(labels) - std::ranges::count_if(labels, is_letter) == (place == std::string::npos ? 0 : 3) &&
                (place == std::string::npos || count >= 0),
            quote(labels), " in its equation does not fit");
    return place == std::string::npos ? labels : labels.replace(place, 3, digits.substr(digits.size() - count));
}

Tensor einsum(At at) {
    std::string equation = at.word("equation");
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    std::istringstream list(equation.substr(0, arrow) + ',');
    std::vector<Term> terms;
    std::string all;
    Index ellipsis = 0;
    for (std::string labels; std::getline(list, labels, ',');) {
        require(at.has(terms.size()), "its equation has more terms than it has inputs");
        const Tensor x = at[terms.size()];
        const Index unnamed = labels.find("...") == std::string::npos ? 0 : x.rank() + 3 - std::ssize(labels);
        terms.push_back({x, written_out(labels, unnamed)});
        require<ShapeError>(std::ssize(terms.back().labels) == x.rank(), quote(labels), " does not fit shape ",
                            x.shape());
        ellipsis = std::max(ellipsis, unnamed);
        all += terms.back().labels;
    }
    require(terms.size() == at.node.inputs.size(), "its equation has fewer terms than it has inputs");
    std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
    for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
        result.append(std::ranges::count(all, label) == 1 ? 1 : 0, label);
    }
    result = written_out(result, ellipsis);

    Term y = terms[0];
    for (std::size_t i = 1, used = y.labels.size(); i < terms.size(); ++i) {
        used += terms[i].labels.size();
        y = contracted(y, terms[i], result + all.substr(used));
    }
    y.simplify(result);
    require(std::ranges::is_permutation(y.labels, result), "the result ", quote(result),
            " has a label twice, or a new one");
    return y.ordered(result);
}

}  // namespace

Operators product_operators() {
    return {
        {"MatMul", "weight weight", "", [](At at) { return any_product(at[0], at[1]); }},
        {"Gemm", "weight weight weight?", "alpha=1.0 beta=1.0 transA=0|1 transB=0|1", general_product},
        {"MatMulInteger", "data data data? data?", "", integer_product},
        {" ProductOfBytes", "data data data? data?", "", product_of_bytes},
        {"Einsum", "weight...", "equation:word!", einsum},
    };
}

}  // namespace fluxnn::detail::onnx_import
