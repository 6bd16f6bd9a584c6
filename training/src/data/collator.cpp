#include "data/collator.hpp"

#include <fluxnn/internal/checks.hpp>

#include <cmath>

namespace fluxnn::detail {
namespace {

/// The shape, without the axis on which it may vary.
Shape fixed_shape(const ObservedPart& part) {
    Shape shape = part.value.shape();
    if (part.padding) {
        shape.erase(checked_axis("Padded", part.padding->axis, shape.size()));
    }
    return shape;
}

/// For sequences of one rank, whose axes have been checked.
bool pads_alike(const Padded& a, const Padded& b) {
    const auto x = a.value.as<double>();
    const auto y = b.value.as<double>();
    return (x == y || (std::isnan(x) && std::isnan(y))) && (a.axis - b.axis) % a.sequence.rank() == 0;
}

}  // namespace

void Collator::check_fits(const ObservedPart& part, const ObservedPart& first) const {
    const Tensor& value = part.value;
    if (fixed_shape(part) != fixed_shape(first) || value.dtype() != first.value.dtype()) {
        const bool may_be_ragged =
            !part.padding && value.rank() == first.value.rank() && value.dtype() == first.value.dtype();
        throw ShapeError("DataLoader",
                         text("cannot put observation ", rows_[added_], ", which is ", value.dtype(), value.shape(),
                              ", in a batch with observation ", rows_[0], ", which is ", first.value.dtype(),
                              first.value.shape(), may_be_ragged ? ". To pad sequences, give them as Padded{x}." : ""));
    }
    if (part.padding && !pads_alike(*part.padding, *first.padding)) {
        throw ArgumentError("DataLoader", text("observations ", rows_[0], " and ", rows_[added_],
                                               " of one batch are Padded with different values or axes"));
    }
    if (first.value.device() != Device::shape_only() && value.size() > 0 && !has_data(value)) {
        throw DeviceError("DataLoader", text("observation ", rows_[added_], " has a shape but no values"));
    }
}

void Collator::add(const std::vector<ObservedPart>& observation) {
    for (std::size_t i = 0; i < observation.size(); ++i) {
        const Tensor& value = observation[i].value;
        if (added_ == 0) {
            columns_.push_back({observation[i]});
        }
        Column& column = columns_[i];
        check_fits(observation[i], column.first);
        const Device device = column.first.value.device();
        if (column.first.padding) {
            column.sequences.push_back(copy_to_device(value, device));
            continue;
        }
        if (added_ == 0) {
            Shape shape = value.shape();
            shape.insert(0, std::ssize(rows_));
            column.stacked = empty(shape, value.dtype(), device);
        }
        const Ints& strides = column.stacked.strides();
        copyto(strided_view(column.stacked, value.shape(), strides.from(1), added_ * strides[0]), value);
    }
    ++added_;
}

std::vector<Tensor> Collator::finish() const {
    std::vector<Tensor> parts;
    for (const auto& [first, stacked, sequences] : columns_) {
        if (first.padding) {
            const auto [padded, lengths] = batchseq(sequences, first.padding->value, first.padding->axis);
            parts.insert(parts.end(), {padded, lengths});
        } else {
            parts.push_back(stacked);
        }
    }
    return parts;
}

}  // namespace fluxnn::detail
