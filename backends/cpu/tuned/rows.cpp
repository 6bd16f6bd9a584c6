// Gather and scatter. Most move whole rows, as an embedding, a resampling or a padding does.
#include <cstring>

#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// A table, some rows, and which row of the table each is. Both arrays lie as (outer, rows, width).
struct Rows {
    Tensor table;
    Tensor rows;
    Tensor index;
    Index axis;
    Index count = index.size();
    Index length = table.shape()[axis];
    Index index_step = index.strides()[axis];
    Index width = dense_strides(rows.shape(), rows.layout())[axis];
    Index outer = rows.size() / count / width;
    Index row_step = rows.rank() == 2 && axis == 0 ? rows.strides()[0] : width;

    /// Nothing if the tensors do not lie so.
    static std::optional<Rows> of(const Tensor& table, const Tensor& rows, const Tensor& index, Index axis) {
        const bool suit = index.size() == index.shape()[axis] && index.size() == rows.shape()[axis] &&
                          table.size() / table.shape()[axis] == rows.size() / rows.shape()[axis] &&
                          is_dense(table, rows.layout()) && has_whole_rows(rows, axis);
        return suit ? std::optional(Rows{table, rows, index, axis}) : std::nullopt;
    }

    /// Calls `body(row of the table, row)` for these rows, counted over all of `outer`.
    template <class Body>
    void for_each(IndexRange range, const Body& body) const {
        Real* in_table = elements<Real>(table) + range.begin / count * length * width;
        Real* in_rows = elements<Real>(rows);
        const Index* entries = elements<Index>(index);
        // Copies, which the stores cannot change.
        const Offsets<3> steps{index_step, width, row_step};
        for (Index row = range.begin; row < range.end; in_table += length * width) {
            const Index first = row % count;
            const Index end = std::min(count, first + range.end - row);
            for (Index entry = first; entry < end; ++entry, ++row) {
                body(in_table + entries[entry * steps[0]] * steps[1], in_rows + row * steps[2]);
            }
        }
    }

    /// Calls `body` with the width, as a constant if it is so short that a loop would take longer than the copy.
    template <class Body>
    void with_width(const Body& body) const {
        switch (width) {
            case 1: return body(std::integral_constant<Index, 1>());
            case 2: return body(std::integral_constant<Index, 2>());
            case 3: return body(std::integral_constant<Index, 3>());
            case 4: return body(std::integral_constant<Index, 4>());
            default: return body(width);
        }
    }

    /// The longest stretch of the index that counts up by one, as the middle of a padding does.
    IndexRange longest_stretch() const {
        const Index* entries = elements<Index>(index);
        IndexRange best{0, 0};
        for (Index first = 0, end = 1; end <= count; ++end) {
            if (end == count || entries[end * index_step] != entries[(end - 1) * index_step] + 1) {
                best = end - first > best.end - best.begin ? IndexRange{first, end} : best;
                first = end;
            }
        }
        return best;
    }

    void gather_around(IndexRange stretch) const {
        const Index* entries = elements<Index>(index);
        parallel_for(outer, count * width / 4, [&](IndexRange own) {
            const Real* from = elements<Real>(table) + own.begin * length * width;
            Real* to = elements<Real>(rows) + own.begin * count * width;
            for (Index line = own.begin; line < own.end; ++line, from += length * width, to += count * width) {
                for (Index entry = 0; entry < count;) {
                    const Index together = entry == stretch.begin ? stretch.end - stretch.begin : 1;
                    const Real* source = from + entries[entry * index_step] * width;
                    if (together * width == 1) {
                        to[entry] = *source;
                    } else {
                        std::copy_n(source, together * width, to + entry * width);
                    }
                    entry += together;
                }
            }
        });
    }

    void gather() const {
        if (const IndexRange stretch = outer >= 16 ? longest_stretch() : IndexRange{};
            2 * (stretch.end - stretch.begin) > count) {
            gather_around(stretch);
            return;
        }
        parallel_for(outer * count, 2 + width / 2, [&](IndexRange range) {
            with_width([&](auto values) {
                for_each(range, [=](const Real* from, Real* to) { std::memcpy(to, from, values * sizeof(Real)); });
            });
        });
    }

    /// Threads never share a sum, so each is added in the order of the index.
    void scatter_add() const {
        const Index run = outer > 1 ? width : 64;
        parallel_for(outer * ceil_div(width, run), count * (2 + run / 2), [&](IndexRange items) {
            const IndexRange own =
                outer > 1 ? IndexRange{items.begin * count, items.end * count} : IndexRange{0, count};
            const Index first = outer > 1 ? 0 : items.begin * run;
            const Index end = outer > 1 ? width : std::min(items.end * run, width);
            const auto add = [&](auto values) {
                for_each(own, [=](Real* __restrict to, const Real* __restrict from) {
                    for (Index i = first; i < first + values; ++i) {
                        to[i] += from[i];
                    }
                });
            };
            end - first == width ? with_width(add) : add(end - first);
        });
    }
};

/// For an index that has one axis.
void check_list(const Tensor& index, Index step, Index length) {
    const Index* entries = elements<Index>(index);
    for (Index i = 0, count = index.size(); i < count; ++i) {
        if (const Index row = entries[i * step]; row < 0 || row >= length) {
            throw_fault({Fault::bad_index, row, length});
        }
    }
}

/// As `apply`, but with a maximum that needs no branch on which is larger.
template <BinaryOp combine>
Real taken_in(Real element, Real value) {
    if constexpr (combine == BinaryOp::add) {
        return element + value;
    } else {
        const Real larger = element > value ? element : value;
        return is_nan(element) ? element : larger;
    }
}

/// Each value has an index of its own. Threads share the longest other axis, and go through their values as they lie.
template <BinaryOp combine>
Prepared scatter_singly(Index axis, const OpCall& call, std::optional<Real> start = {}) {
    const Tensor& values = call.inputs[op::ScatterAdd::values];
    const Tensor& index = call.inputs[op::ScatterAdd::index];
    const Tensor& y = call.outputs[0];
    const Shape others = with_length(values.shape(), axis, 1);
    const Index shared = std::ranges::max_element(others) - others.begin();
    std::array strides{values.strides(), broadcast_strides(index, values.shape()), y.strides()};
    strides[2][axis] = 0;
    return std::make_unique<ClosureKernel>([=, length = y.shape()[axis], step = y.strides()[axis]] {
        if (start) {
            std::fill_n(elements<Real>(y), y.size(), *start);
        }
        Fault fault;
        parallel_for(others[shared], 2 * values.size() / others[shared], [&](IndexRange own) {
            const Real* from = elements<Real>(values) + own.begin * strides[0][shared];
            const Index* places = elements<Index>(index) + own.begin * strides[1][shared];
            Real* to = elements<Real>(y) + own.begin * strides[2][shared];
            const Shape shape =
                shared == axis ? values.shape() : with_length(values.shape(), shared, own.end - own.begin);
            const StridedLoop<3> loop(shape, strides);
            const auto add = [=, report = &fault](Offsets<3> at) {
                if (const Index place = places[at[1]]; place >= 0 && place < length) [[likely]] {
                    Real& element = to[at[2] + place * step];
                    element = taken_in<combine>(element, from[at[0]]);
                } else {
                    raise_fault(report, Fault::bad_index, place, length);
                }
            };
            for_each_block<3>(loop, {0, loop.count}, on_each_element(loop, add));
        });
        throw_if_raised(fault);
    });
}

template <void (Rows::*move)() const>
Prepared kernel_of_rows(const Rows& rows, bool checked) {
    return std::make_unique<ClosureKernel>([=] {
        if (!checked) {
            check_list(rows.index, rows.index_step, rows.length);
        }
        (rows.*move)();
    });
}

}  // namespace

Prepared kernel_for(const op::Gather& how, const OpCall& call) {
    const std::optional rows = Rows::of(call.inputs[0], call.outputs[0], call.inputs[1], how.axis);
    return rows ? kernel_of_rows<&Rows::gather>(*rows, how.checked) : nullptr;
}

Prepared kernel_for(const op::ScatterAdd& how, const OpCall& call) {
    const std::optional rows =
        Rows::of(call.outputs[0], call.inputs[op::ScatterAdd::values], call.inputs[op::ScatterAdd::index], how.axis);
    return rows ? kernel_of_rows<&Rows::scatter_add>(*rows, how.checked)
                : scatter_singly<BinaryOp::add>(how.axis, call);
}

Prepared kernel_for(const op::Scatter& how, const OpCall& call) {
    const bool suits = how.combine == BinaryOp::maximum && is_dense(call.result(), call.result().layout());
    return suits ? scatter_singly<BinaryOp::maximum>(how.axis, call, how.start.value.as<Real>()) : nullptr;
}

Prepared kernel_for(const op::SumRows& how, const OpCall& call) {
    const Tensor& values = call.inputs[0];
    const Tensor& index = call.inputs[1];
    auto kernel = std::make_unique<ClosureKernel>();
    const Scratch<std::pair<Index, Index>> order(*kernel, index.size());
    kernel->work = [=, results = call.outputs[0], listed = call.outputs[1]] {
        check_list(index, index.strides()[0], how.length);
        const std::span entries(order.part(), static_cast<std::size_t>(index.size()));
        const Index* wanted = elements<Index>(index);
        for (Index i = 0; i < std::ssize(entries); ++i) {
            entries[i] = {wanted[i * index.strides()[0]], i};
        }
        std::sort(entries.begin(), entries.end());
        Real* sums = elements<Real>(results);
        auto* rows = elements<Index>(listed);
        std::fill_n(sums, results.size(), Real{0});
        const Index width = results.shape()[1];
        const Index step = values.strides()[1];
        Index count = 0;
        for (const auto& [row, place] : entries) {
            if (count == 0 || rows[count - 1] != row) {
                rows[count++] = row;
            }
            Real* sum = sums + (count - 1) * width;
            const Real* from = elements<Real>(values) + place * values.strides()[0];
            for (Index i = 0; i < width; ++i) {
                sum[i] += from[i * step];
            }
        }
        std::fill(rows + count, rows + listed.size(), std::numeric_limits<Index>::max());
    };
    return kernel;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
