// Gathering and scattering whole rows, as an embedding, a resampling or a padding does.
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

    /// Nothing if the tensors do not lie so.
    static std::optional<Rows> of(const Tensor& table, const Tensor& rows, const Tensor& index, Index axis) {
        const bool suit = index.size() == index.shape()[axis] && index.size() == rows.shape()[axis] &&
                          table.size() / table.shape()[axis] == rows.size() / rows.shape()[axis] &&
                          is_dense(table, rows.layout()) && is_dense(rows, rows.layout());
        return suit ? std::optional(Rows{table, rows, index, axis}) : std::nullopt;
    }

    /// Calls `body(row of the table, row)` for these rows, counted over all of `outer`.
    template <class Body>
    void for_each(IndexRange range, const Body& body) const {
        Real* in_table = elements<Real>(table) + range.begin / count * length * width;
        Real* in_rows = elements<Real>(rows);
        const Index* entries = elements<Index>(index);
        for (Index row = range.begin, entry = row % count; row < range.end; ++row) {
            body(in_table + entries[entry * index_step] * width, in_rows + row * width);
            if (++entry == count) {
                entry = 0;
                in_table += length * width;
            }
        }
    }

    void gather(bool checked) const {
        const Index* entries = elements<Index>(index);
        for (Index i = 0; !checked && i < count; ++i) {
            if (const Index row = entries[i * index_step]; row < 0 || row >= length) {
                throw_fault({Fault::bad_index, row, length});
            }
        }
        parallel_for(outer * count, 2 + width / 2, [&](IndexRange range) {
            if (width == 1) {
                for_each(range, [](const Real* from, Real* to) { *to = *from; });
            } else {
                for_each(range, [&](const Real* from, Real* to) { std::copy_n(from, width, to); });
            }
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
            for_each(own, [&](Real* to, const Real* from) {
                std::transform(to + first, to + end, from + first, to + first, std::plus<>());
            });
        });
    }
};

}  // namespace

Prepared kernel_for(const op::Gather& how, const OpCall& call) {
    const std::optional rows = Rows::of(call.inputs[0], call.outputs[0], call.inputs[1], how.axis);
    return rows ? std::make_unique<ClosureKernel>([=] { rows->gather(how.checked); }) : nullptr;
}

Prepared kernel_for(const op::ScatterAdd& how, const OpCall& call) {
    const std::optional rows =
        Rows::of(call.outputs[0], call.inputs[op::ScatterAdd::values], call.inputs[op::ScatterAdd::index], how.axis);
    return rows && how.checked ? std::make_unique<ClosureKernel>([=] { rows->scatter_add(); }) : nullptr;
}

Prepared kernel_for(const op::SumRows& /*how*/, const OpCall& call) {
    const Tensor& values = call.inputs[0];
    const Tensor& index = call.inputs[1];
    auto kernel = std::make_unique<ClosureKernel>();
    const Scratch<std::pair<Index, Index>> order(*kernel, index.size());
    kernel->work = [=, results = call.outputs[0], listed = call.outputs[1]] {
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
