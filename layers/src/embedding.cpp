#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/embedding.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/shapes.hpp>

#include "option_checks.hpp"

namespace fluxnn {

using namespace detail;

Embedding::Embedding(InOut size, const EmbeddingOptions& options) : padding_idx(options.padding_idx) {
    check_sizes("Embedding", {size.in, size.out});
    if (padding_idx && (*padding_idx < 0 || *padding_idx >= size.in)) {
        throw ArgumentError("Embedding",
                            text("padding_idx ", *padding_idx, " is out of range for a vocabulary of ", size.in));
    }
    weight = options.init({size.in, size.out});
    if (padding_idx) {
        weight = where(unsqueeze(arange(size.in, {.device = weight.device()}), 1) == *padding_idx, 0, weight);
    }
}

Embedding::Embedding(Tensor weight) : weight(std::move(weight)) {
    check_floating("Embedding", this->weight);
    if (this->weight.rank() != 2) {
        throw ShapeError("Embedding", text("expected a weight (vocabulary, features), got ", this->weight.shape()));
    }
}

Tensor Embedding::operator()(const Tensor& indices) const {
    return run_layer(*this, [&] {
        // `outputsize` knows only a shape, so there any type stands for indices.
        if (indices.device() != Device::shape_only()) {
            check_dtype("Embedding", "the indices", indices, DType::int64);
        }
        const Tensor column = reshape(cast(indices, DType::int64), {indices.size(), 1});
        Tensor rows = gather(weight, 0, column);
        if (padding_idx && is_training()) {
            rows = where(column == *padding_idx, ignore_derivatives(rows), rows);
        }
        Shape shape = indices.shape();
        shape.push_back(weight.shape()[1]);
        return reshape(rows, shape);
    });
}

std::string Embedding::describe() const {
    return Call("Embedding").list(weight.shape()).option("padding_idx", padding_idx.value_or(-1), -1);
}

}  // namespace fluxnn
