#include "cpu/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// Lists the windows of each axis once, and divides a batch among threads.
class PoolPlan {
public:
    PoolPlan(const PoolGeometry& pool, const Shape& input) : samples_(input[0]) {
        pooling_ = {{}, pool.window, pool.kind, input[1], true, true, nullptr};
        for (int i = 0; i < max_spatial_rank; ++i) {
            const AxisGeometry& axis = pool.window.axes[i];
            Index longest = 1;
            Index next_cell = 0;
            windows_[i].reserve(axis.output);
            for (Index output = 0; output < axis.output; ++output) {
                const Cells cells = windows_[i].emplace_back(axis.cells(output));
                longest = std::max(longest, cells.count);
                pooling_.partitions = pooling_.partitions && cells.first == next_cell && cells.step == 1;
                pooling_.whole = pooling_.whole && !axis.adaptive && cells.count == axis.kernel;
                next_cell += cells.count;
            }
            pooling_.partitions = pooling_.partitions && next_cell == axis.input;
            pooling_.windows[i] = windows_[i];
            most_taps_ *= longest;
        }
    }

    bool partitions() const { return pooling_.partitions; }
    Index input_floats() const { return pooling_.geometry.input_cells() * pooling_.channels; }
    Index output_floats() const { return pooling_.geometry.output_cells() * pooling_.channels; }

    /// Calls `body(pooling, sample, rows)` in parallel.
    template <class Body>
    void for_each(bool whole_samples, const Body& body) const {
        const Index rows = pooling_.geometry.axes[0].output;
        const Index unit = whole_samples ? rows : 1;
        const Index items = samples_ * rows / unit;
        const Index cost = pooling_.geometry.output_cells() / rows * most_taps_ * ceil_div(pooling_.channels, 4);
        const int workers = workers_for(items, unit * cost);
        const Scratch<Index> taps(most_taps_, workers);
        run_workers(workers, [&](int worker) {
            simd::Pooling pooling = pooling_;
            pooling.taps = taps.part(worker);
            const IndexRange share = share_of(items, worker, workers);
            for (Index row = share.begin * unit; row < share.end * unit;) {
                const Index count = std::min(share.end * unit - row, rows - row % rows);
                body(pooling, row / rows, IndexRange{row % rows, row % rows + count});
                row += count;
            }
        });
    }

private:
    Index samples_;
    Index most_taps_ = 1;
    std::array<std::vector<Cells>, max_spatial_rank> windows_;
    simd::Pooling pooling_;
};

}  // namespace

void TunedBackend::pool_forward(const Tensor& y, const Tensor& values, const Tensor& x, const PoolGeometry& geometry) {
    const bool selects_by_another = geometry.kind == PoolKind::max && memory_of(values) != memory_of(x);
    if (y.dtype() != DType::float32 || selects_by_another) {
        HostBackend::pool_forward(y, values, x, geometry);
        return;
    }
    const PoolPlan plan(geometry, values.shape());
    const Tensor source = with_slack(values);
    plan.for_each(false, [&](const simd::Pooling& pooling, Index sample, IndexRange rows) {
        simd::pool_forward(pooling, rows, elements<float>(y) + sample * plan.output_floats(),
                           elements<float>(source) + sample * plan.input_floats());
    });
}

void TunedBackend::pool_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const PoolGeometry& geometry) {
    if (dx.dtype() != DType::float32) {
        HostBackend::pool_backward(dx, dy, x, geometry);
        return;
    }
    const PoolPlan plan(geometry, dx.shape());
    const Tensor gradient = with_slack(dy);
    const Tensor input = geometry.kind == PoolKind::max ? with_slack(x) : dx;
    plan.for_each(!plan.partitions(), [&](const simd::Pooling& pooling, Index sample, IndexRange rows) {
        float* result = elements<float>(dx) + sample * plan.input_floats();
        if (!plan.partitions()) {
            std::fill_n(result, plan.input_floats(), 0.0F);
        }
        simd::pool_backward(pooling, rows, result, elements<float>(gradient) + sample * plan.output_floats(),
                            elements<float>(input) + sample * plan.input_floats());
    });
}

}  // namespace fluxnn::detail::cpu
