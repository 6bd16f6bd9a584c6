#include <fluxnn/arithmetic.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/steps.hpp>

#include "lengths.hpp"

namespace fluxnn::detail {
namespace {

constexpr std::string_view recurrence_name = "Recurrence";

}  // namespace

Steps::Steps(const Tensor& x, const Tensor& lengths) {
    if (x.rank() < 2 || x.shape()[1] == 0) {
        throw ShapeError(recurrence_name, text("expected (N, T, ...) with at least one step, got shape ", x.shape()));
    }
    lengths_ = checked_lengths(recurrence_name, "the lengths", lengths, x);
    values_ = unstack(without_padding(x, lengths_), 1);
}

Steps::Steps(const Tensor& x, Tensor lengths, bool reverse)
    : lengths_(std::move(lengths)), values_(unstack(x, 1)), reverse_(reverse) {}

void Steps::take_output(const Tensor& output) {
    Tensor& value = values_[time()];
    if (output.rank() == 0 || output.shape()[0] != value.shape()[0]) {
        throw ShapeError(recurrence_name, text("expected the cell to return a batch of ", value.shape()[0],
                                               ", got shape ", output.shape()));
    }
    running_ = lengths_.is_none() ? lengths_ : lengths_ > static_cast<Index>(time());
    value = output;
    hold(value, Tensor());
}

Tensor Steps::outputs() const { return stack(values_, 1); }

void Steps::hold(Tensor& next, const Tensor& before) const {
    if (running_.is_none() || next.is_none()) {
        return;
    }
    if (next.rank() == 0 || next.shape()[0] != running_.size()) {
        throw ShapeError(recurrence_name,
                         text("with lengths, each part of the cell's state starts with the batch axis of ",
                              running_.size(), ", but one has shape ", next.shape()));
    }
    next = where(along_axis(running_, 0, next), next, before.is_none() ? Operand(0) : Operand(before));
}

void Steps::hold(Tensors& next, const Tensors& before) const {
    for (std::size_t i = 0; i < next.size(); ++i) {
        hold(next[i], i < before.size() ? before[i] : Tensor());
    }
}

}  // namespace fluxnn::detail
