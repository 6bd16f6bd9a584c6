#include <fluxnn/embedding.hpp>
#include <fluxnn/indexing.hpp>
#include <fluxnn/internal/op.hpp>

#include "common.hpp"
#include "lengths.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view bag_name = "EmbeddingBag";

Tensor initial_table(std::string_view caller, InOut size, const Init& init, std::optional<Index> padding_idx) {
    check_sizes(caller, {size.in, size.out});
    if (padding_idx && (*padding_idx < 0 || *padding_idx >= size.in)) {
        throw ArgumentError(caller,
                            text("padding_idx ", *padding_idx, " is out of range for a vocabulary of ", size.in));
    }
    const Tensor table = init({size.in, size.out});
    return padding_idx ? where(unsqueeze(arange(size.in, {.device = table.device()}), 1) == *padding_idx, 0, table)
                       : table;
}

void check_table(std::string_view caller, const Tensor& table) {
    check_floating(caller, table);
    if (table.rank() != 2) {
        throw ShapeError(caller, text("expected a weight (vocabulary, features), got ", table.shape()));
    }
}

/// The row of each index, on a new last axis. The `frozen` row gets no gradient.
Tensor rows_at(const Tensor& table, const Tensor& indices, std::optional<Index> frozen = {}) {
    const Tensor column = reshape(indices, {indices.size(), 1});
    Tensor rows = gather(table, 0, column);
    if (frozen && is_training()) {
        rows = where(column == *frozen, ignore_derivatives(rows), rows);
    }
    return reshape(rows, with_axis(indices.shape(), indices.rank(), table.shape()[1]));
}

BagReduction checked(BagReduction reduction) {
    if (reduction > BagReduction::max) {
        throw ArgumentError(bag_name, "the reduction is not a BagReduction");
    }
    return reduction;
}

/// Reduces the `kept` rows of (..., bag, features).
Tensor reduce_axis(BagReduction reduction, const Tensor& rows, const Tensor& kept) {
    const Tensor mask = unsqueeze(kept, -1);
    if (reduction == BagReduction::max && rows.shape()[-2] > 0) {
        return where(sum(mask, {-2}) > 0, max(where(mask, rows, -std::numeric_limits<double>::infinity()), {-2}), 0);
    }
    const Tensor total = sum(where(mask, rows, 0), {-2});
    return reduction == BagReduction::mean ? total / cast(maximum(sum(mask, {-2}), 1), rows.dtype()) : total;
}

/// The bag that each of `count` indices lies in.
Tensor bags_of(const Tensor& given, Index count) {
    Tensor offsets = as_integers(bag_name, "the offsets", given);
    if (offsets.rank() != 1 || (offsets.size() == 0 && count > 0)) {
        throw ShapeError(bag_name, text("expected a list with an offset for each bag, got shape ", offsets.shape()));
    }
    if (const std::optional<std::vector<Index>> starts = peek(offsets)) {
        for (std::size_t i = 0; i < starts->size(); ++i) {
            if (const Index start = (*starts)[i]; i == 0 ? start != 0 : start < (*starts)[i - 1] || start > count) {
                throw ArgumentError(bag_name, text("the offsets must start at 0, never fall, and stay within the ",
                                                   count, " indices, but offset ", i, " is ", start));
            }
        }
    } else if (offsets.size() > 0) {
        const Tensor first = checked_by_kernel(slice(offsets, 0, 0, 1), 1);
        const Tensor sizes = checked_by_kernel(slice(offsets, 0, 1) - slice(offsets, 0, 0, -1), count + 1);
        offsets = cumsum(cat({first, sizes}, 0), 0);
    }
    return slice(cumsum(scatter_add(ones_like(offsets), 0, offsets, count + 1), 0), 0, 0, count) - 1;
}

/// Reduces the `kept` rows of (indices, features) from each offset to the next.
Tensor reduce_runs(BagReduction reduction, const Tensor& rows, const Tensor& kept, const Tensor& offsets) {
    const Index bags = offsets.size();
    const Tensor bag = where(kept, bags_of(offsets, rows.shape()[0]), bags);  // one more bag takes the padding
    const auto reduced = [&](ScatterOp op, const Tensor& values) {
        return slice(scatter(op, values, 0, bag, bags + 1), 0, 0, bags);
    };
    if (reduction == BagReduction::max) {
        return where(unsqueeze(reduced(ScatterOp::add, ones_like(bag)), 1) > 0, reduced(ScatterOp::max, rows), 0);
    }
    return reduced(reduction == BagReduction::mean ? ScatterOp::mean : ScatterOp::add, rows);
}

}  // namespace

Embedding::Embedding(InOut size, const EmbeddingOptions& options)
    : weight(initial_table("Embedding", size, options.init, options.padding_idx)), padding_idx(options.padding_idx) {}

Embedding::Embedding(Tensor weight) : weight(std::move(weight)) { check_table("Embedding", this->weight); }

Tensor Embedding::operator()(const Tensor& indices) const {
    return run_layer(*this,
                     [&] { return rows_at(weight, as_integers("Embedding", "the indices", indices), padding_idx); });
}

std::string Embedding::describe() const {
    return Call("Embedding").list(weight.shape()).option("padding_idx", padding_idx.value_or(-1), -1);
}

EmbeddingBag::EmbeddingBag(InOut size, const EmbeddingBagOptions& options)
    : weight(initial_table(bag_name, size, options.init, options.padding_idx)),
      reduction(checked(options.reduction)),
      padding_idx(options.padding_idx) {}

EmbeddingBag::EmbeddingBag(Tensor weight, BagReduction reduction)
    : weight(std::move(weight)), reduction(checked(reduction)) {
    check_table(bag_name, this->weight);
}

Tensor EmbeddingBag::operator()(const Tensor& indices, const Tensor& offsets, const Tensor& weights) const {
    return run_layer(*this, [&] {
        const Tensor integers = as_integers(bag_name, "the indices", indices);
        if (integers.rank() == 0 || (!offsets.is_none() && integers.rank() != 1)) {
            throw ShapeError(
                bag_name,
                text("expected bags along the last axis, or one list with its offsets, got shape ", integers.shape()));
        }
        Tensor rows = rows_at(weight, integers);
        if (!weights.is_none()) {
            if (reduction != BagReduction::sum) {
                throw ArgumentError(bag_name, "weights go with BagReduction::sum only");
            }
            check_shape(bag_name, "the weights", weights, integers.shape());
            rows = rows * unsqueeze(weights, -1);
        }
        const Tensor kept = integers != padding_idx.value_or(-1);
        return offsets.is_none() ? reduce_axis(reduction, rows, kept) : reduce_runs(reduction, rows, kept, offsets);
    });
}

std::string EmbeddingBag::describe() const {
    const char* how = reduction == BagReduction::sum ? "sum" : reduction == BagReduction::max ? "max" : "mean";
    return Call(bag_name)
        .list(weight.shape())
        .option("reduction", text("BagReduction::", how), "BagReduction::mean")
        .option("padding_idx", padding_idx.value_or(-1), -1);
}

}  // namespace fluxnn
