#include <cmath>

#include "data/rows.hpp"

namespace fluxnn::detail {
namespace {

/// The shape, without the axis on which it may vary.
Shape fixed_shape(const ObservedPart& part) {
    const Shape& shape = part.value.shape();
    return part.padding ? without_axis(shape, checked_axis("Padded", part.padding->axis, shape.size())) : shape;
}

/// For sequences of one rank, whose axes have been checked.
bool pads_alike(const Padded& a, const Padded& b) {
    const auto x = a.value.as<double>();
    const auto y = b.value.as<double>();
    return (x == y || (std::isnan(x) && std::isnan(y))) && (a.axis - b.axis) % a.sequence.rank() == 0;
}

void check_fits(const ObservedPart& part, Index row, const ObservedPart& first, Index first_row) {
    const Tensor& value = part.value;
    if (fixed_shape(part) != fixed_shape(first) || value.dtype() != first.value.dtype()) {
        const bool may_be_ragged =
            !part.padding && value.rank() == first.value.rank() && value.dtype() == first.value.dtype();
        throw ShapeError("DataLoader",
                         text("cannot put observation ", row, ", which is ", value.dtype(), value.shape(),
                              ", in a batch with observation ", first_row, ", which is ", first.value.dtype(),
                              first.value.shape(), may_be_ragged ? ". To pad sequences, give them as Padded{x}." : ""));
    }
    if (part.padding && !pads_alike(*part.padding, *first.padding)) {
        throw ArgumentError("DataLoader", text("observations ", first_row, " and ", row,
                                               " of one batch are Padded with different values or axes"));
    }
    if (first.value.device() != Device::shape_only() && value.size() > 0 && !has_data(value)) {
        throw DeviceError("DataLoader", text("observation ", row, " has a shape but no values"));
    }
}

/// One part of every observation of a batch.
struct Column {
    ObservedPart first;
    Tensor stacked{};                 ///< for a part of one shape
    std::vector<Tensor> sequences{};  ///< for a Padded one

    void add(const Tensor& value, Index place, Index count) {
        const Device device = first.value.device();
        if (first.padding) {
            sequences.push_back(copy_to_device(value, device));
            return;
        }
        if (place == 0) {
            stacked = empty(with_axis(value.shape(), 0, count), value.dtype(), device);
        }
        copyto(strided_view(stacked, value.shape(), stacked.strides().from(1), place * stacked.strides()[0]), value);
    }
};

}  // namespace

std::vector<Tensor> collate(std::span<const Index> rows, FunctionRef<std::vector<ObservedPart>(Index)> observe) {
    std::vector<Column> columns;
    for (Index place = 0; place < std::ssize(rows); ++place) {
        const std::vector<ObservedPart> observation = observe(place);
        for (std::size_t i = 0; i < observation.size(); ++i) {
            if (place == 0) {
                columns.push_back({observation[i]});
            }
            check_fits(observation[i], rows[place], columns[i].first, rows[0]);
            columns[i].add(observation[i].value, place, std::ssize(rows));
        }
    }
    std::vector<Tensor> parts;
    for (const auto& [first, stacked, sequences] : columns) {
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
