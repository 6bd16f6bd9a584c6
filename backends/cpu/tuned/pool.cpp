// Max and mean pooling of channels-last images. A max pool can keep its argmax indices for the gradient: windows of 2
// take [1, 4, 3, 2] to [4, 3], with indices [1, 0].
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// Lists the windows of each axis once, and divides a batch among threads.
class PoolKernel final : public LeadingKernel {
public:
    PoolKernel(const PoolGeometry& pool, const OpCall& call)
        : backward_(call.as<op::PoolGradient>() != nullptr),
          to_(call.outputs[0]),
          from_(call.inputs[0]),
          pooled_(call.inputs[op::PoolGradient::y]) {
        const Tensor& chooser = call.inputs[op::PoolGradient::x_or_argmax];
        const bool has_argmax = !chooser.is_none() && chooser.dtype() == DType::uint8;
        argmax_ = has_argmax ? chooser : call.outputs[op::Pool::argmax];
        x_ = backward_ && !has_argmax ? chooser : Tensor();
        list_windows(pool, to_.shape()[1]);
        const Index rows = pool.window.axes[0].output;
        // Overlapping windows add to the same pixels, so their gradient goes a sample at a time.
        unit_ = backward_ && !pooling_.partitions ? rows : 1;
        items_ = to_.shape()[0] * rows / unit_;
        const Index row_cost = pool.window.output_pixels() / rows * most_taps_ * ceil_div(pooling_.channels, 4);
        workers_ = workers_for(items_, unit_ * row_cost);
        taps_ = Scratch<Index>(*this, most_taps_, workers_);
    }

    int workers() const override { return workers_; }

private:
    void list_windows(const PoolGeometry& pool, Index channels) {
        pooling_ = {{}, pool.window, pool.kind, channels, true, true, nullptr};
        for (int i = 0; i < max_spatial_rank; ++i) {
            const AxisGeometry& axis = pool.window.axes[i];
            Index longest = 1;
            Index next_pixel = 0;
            windows_[i].reserve(axis.output);
            for (Index output = 0; output < axis.output; ++output) {
                const AxisPixels pixels = windows_[i].emplace_back(axis.pixels(output));
                longest = std::max(longest, pixels.count);
                pooling_.partitions = pooling_.partitions && pixels.first == next_pixel && pixels.step == 1;
                pooling_.whole = pooling_.whole && !axis.adaptive && pixels.count == axis.kernel;
                next_pixel += pixels.count;
            }
            pooling_.partitions = pooling_.partitions && next_pixel == axis.input;
            pooling_.windows[i] = windows_[i];
            most_taps_ *= longest;
        }
    }

    void execute() override {
        const Index rows = pooling_.geometry.axes[0].output;
        run_workers(workers_, [&](int worker) {
            simd::Pooling pooling = pooling_;
            pooling.taps = taps_.part(worker);
            const IndexRange share = share_of(items_, worker, workers_);
            for (Index row = share.begin * unit_; row < share.end * unit_;) {
                const Index count = std::min(share.end * unit_ - row, rows - row % rows);
                report(worker, pool_rows(pooling, row / rows, {row % rows, row % rows + count}));
                row += count;
            }
        });
    }

    /// Returns the values of the result that it has finished.
    IndexRange pool_rows(const simd::Pooling& pooling, Index sample, IndexRange rows) const {
        const Geometry& geometry = pooling.geometry;
        const Index input_values = geometry.input_pixels() * pooling.channels;
        const Index output_values = geometry.output_pixels() * pooling.channels;
        const auto of_sample = [&]<class T>(T* first, Index step) {
            return first != nullptr ? first + sample * step : first;
        };
        const Index argmax_step = round_up(pooling.channels, argmax_lanes);
        const Index values = backward_ ? input_values : output_values;
        const simd::PoolArrays arrays{
            of_sample(elements<Real>(to_), values),
            of_sample(elements<Real>(from_), backward_ ? output_values : input_values),
            of_sample(elements<Real>(x_), input_values),
            of_sample(elements<std::uint8_t>(argmax_), geometry.output_pixels() * argmax_step),
            of_sample(elements<Real>(pooled_), output_values),
            argmax_step};
        if (!backward_) {
            simd::pool_forward(pooling, rows, arrays);
        } else if (pooling.partitions) {
            simd::pool_backward(pooling, rows, arrays);
            rows = {windows_[0][rows.begin].first, windows_[0][rows.end - 1].first + windows_[0][rows.end - 1].count};
        } else {
            std::fill_n(arrays.to, input_values, Real{0});
            simd::pool_backward(pooling, rows, arrays);
            rows = {0, geometry.axes[0].input};
        }
        const Index row_values = values / (backward_ ? geometry.axes[0].input : geometry.axes[0].output);
        return {sample * values + rows.begin * row_values, sample * values + rows.end * row_values};
    }

    bool backward_;
    Tensor to_;
    Tensor from_;
    Tensor pooled_;
    Tensor x_;
    Tensor argmax_;
    Index most_taps_ = 1;
    std::array<std::vector<AxisPixels>, max_spatial_rank> windows_;
    simd::Pooling pooling_;
    Index unit_;  ///< the rows of outputs in an item
    Index items_;
    int workers_;
    Scratch<Index> taps_;
};

}  // namespace

Prepared kernel_for(const op::Pool& how, const OpCall& call) {
    const Tensor& values = call.inputs[op::Pool::values];
    const Tensor& x = call.inputs[op::Pool::x];
    const bool chooses_by_another =
        !x.is_none() && (x.data().storage != values.data().storage || x.data().offset != values.data().offset);
    return chooses_by_another ? nullptr : std::make_unique<PoolKernel>(how.geometry, call);
}

Prepared kernel_for(const op::PoolGradient& how, const OpCall& call) {
    return std::make_unique<PoolKernel>(how.geometry, call);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
