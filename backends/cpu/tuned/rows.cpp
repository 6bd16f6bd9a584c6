// Gathering and scattering whole rows, as an embedding, a resampling or a padding does.
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// A table, some rows, and which row of the table each is. Both arrays lie as (outer, rows, width).
class RowKernel : public Kernel {
public:
    RowKernel(Tensor table, Tensor rows, Tensor index, Index axis)
        : table_(std::move(table)),
          rows_(std::move(rows)),
          index_(std::move(index)),
          count_(index_.size()),
          length_(table_.shape()[axis]),
          index_step_(index_.strides()[axis]),
          width_(dense_strides(rows_.shape(), rows_.layout())[axis]),
          outer_(rows_.size() / count_ / width_) {}

    static bool suits(const Tensor& table, const Tensor& rows, const Tensor& index, Index axis) {
        return index.size() == index.shape()[axis] && index.size() == rows.shape()[axis] &&
               table.size() / table.shape()[axis] == rows.size() / rows.shape()[axis] &&
               is_dense(table, rows.layout()) && is_dense(rows, rows.layout());
    }

protected:
    /// Calls `body(row of the table, row)` for these rows, counted over all of `outer_`.
    template <class Body>
    void for_each(IndexRange range, const Body& body) const {
        Real* table = elements<Real>(table_) + range.begin / count_ * length_ * width_;
        Real* rows = elements<Real>(rows_);
        const Index* index = elements<Index>(index_);
        for (Index row = range.begin, entry = row % count_; row < range.end; ++row) {
            body(table + index[entry * index_step_] * width_, rows + row * width_);
            if (++entry == count_) {
                entry = 0;
                table += length_ * width_;
            }
        }
    }

    Tensor table_;
    Tensor rows_;
    Tensor index_;
    Index count_;
    Index length_;
    Index index_step_;
    Index width_;
    Index outer_;
};

class GatherRows final : public RowKernel {
public:
    GatherRows(const op::Gather& how, const OpCall& call)
        : RowKernel(call.inputs[0], call.outputs[0], call.inputs[1], how.axis), checked_(how.checked) {}

private:
    void execute() override {
        const Index* index = elements<Index>(index_);
        for (Index i = 0; !checked_ && i < count_; ++i) {
            if (const Index row = index[i * index_step_]; row < 0 || row >= length_) {
                throw_fault({Fault::bad_index, row, length_});
            }
        }
        parallel_for(outer_ * count_, 2 + width_ / 2, [&](IndexRange range) {
            if (width_ == 1) {
                for_each(range, [](const Real* from, Real* to) { *to = *from; });
            } else {
                for_each(range, [&](const Real* from, Real* to) { std::copy_n(from, width_, to); });
            }
        });
    }

    bool checked_;
};

/// Threads never share a sum, so each is added in the order of the index.
class ScatterRows final : public RowKernel {
    using RowKernel::RowKernel;

    void execute() override {
        const Index run = outer_ > 1 ? width_ : 64;
        const Index runs = ceil_div(width_, run);
        parallel_for(outer_ * runs, count_ * (2 + run / 2), [&](IndexRange items) {
            const IndexRange rows =
                outer_ > 1 ? IndexRange{items.begin * count_, items.end * count_} : IndexRange{0, count_};
            const Index first = outer_ > 1 ? 0 : items.begin * run;
            const Index end = outer_ > 1 ? width_ : std::min(items.end * run, width_);
            for_each(rows, [&](Real* to, const Real* from) {
                std::transform(to + first, to + end, from + first, to + first, std::plus<>());
            });
        });
    }
};

class SumRows final : public Kernel {
public:
    explicit SumRows(const OpCall& call)
        : sums_(call.outputs[0]),
          rows_(call.outputs[1]),
          values_(call.inputs[0]),
          index_(call.inputs[1]),
          order_(*this, index_.size()) {}

private:
    struct Entry {
        Index row;
        Index place;

        bool operator<(const Entry& other) const { return std::tie(row, place) < std::tie(other.row, other.place); }
    };

    void execute() override {
        const std::span entries(order_.part(), static_cast<std::size_t>(index_.size()));
        const Index* index = elements<Index>(index_);
        for (Index i = 0; i < std::ssize(entries); ++i) {
            entries[i] = {index[i * index_.strides()[0]], i};
        }
        std::sort(entries.begin(), entries.end());
        Real* sums = elements<Real>(sums_);
        auto* rows = elements<Index>(rows_);
        std::fill_n(sums, sums_.size(), Real{0});
        const Index width = sums_.shape()[1];
        const Index step = values_.strides()[1];
        Index count = 0;
        for (const Entry& entry : entries) {
            if (count == 0 || rows[count - 1] != entry.row) {
                rows[count++] = entry.row;
            }
            Real* sum = sums + (count - 1) * width;
            const Real* from = elements<Real>(values_) + entry.place * values_.strides()[0];
            for (Index i = 0; i < width; ++i) {
                sum[i] += from[i * step];
            }
        }
        std::fill(rows + count, rows + rows_.size(), std::numeric_limits<Index>::max());
    }

    Tensor sums_;
    Tensor rows_;
    Tensor values_;
    Tensor index_;
    Scratch<Entry> order_;
};

}  // namespace

Prepared kernel_for(const op::Gather& how, const OpCall& call) {
    const bool suits = RowKernel::suits(call.inputs[0], call.outputs[0], call.inputs[1], how.axis);
    return suits ? std::make_unique<GatherRows>(how, call) : nullptr;
}

Prepared kernel_for(const op::ScatterAdd& how, const OpCall& call) {
    const bool suits = how.checked && RowKernel::suits(call.outputs[0], call.inputs[op::ScatterAdd::values],
                                                       call.inputs[op::ScatterAdd::index], how.axis);
    return suits ? std::make_unique<ScatterRows>(call.outputs[0], call.inputs[op::ScatterAdd::values],
                                                 call.inputs[op::ScatterAdd::index], how.axis)
                 : nullptr;
}

Prepared kernel_for(const op::SumRows& /*how*/, const OpCall& call) { return std::make_unique<SumRows>(call); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
