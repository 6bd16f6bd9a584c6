// A frozen plan's kernels for its weights. They do all that they can as they are prepared, since a small model's time
// goes into getting its kernels started.
#include <fluxnn/internal/flush_denormals.hpp>

#include "cpu/tuned/address.hpp"
#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/quantised_images.hpp"
#include "cpu/tuned/weight_panels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

/// Each of `offsets` followed along one more axis.
std::vector<Index> with_inner_axis(const std::vector<Index>& offsets, Index count, Index step) {
    std::vector<Index> all;
    all.reserve(offsets.size() * count);
    for (const Index outer : offsets) {
        for (Index i = 0; i < count; ++i) {
            all.push_back(outer + i * step);
        }
    }
    return all;
}

/// Where the taps lie in a tensor with these strides, from each of these places.
std::vector<Index> with_taps(std::vector<Index> offsets, const Geometry& window, const Ints& strides) {
    for (int i = 0; i < window.rank; ++i) {
        offsets = with_inner_axis(offsets, window.axes[i].kernel, window.axes[i].dilation * strides[2 + i]);
    }
    return offsets;
}

/// Each output position is a row. Threads take rows where there are enough, and otherwise panels.
class ByWeight final : public LeadingKernel {
public:
    ByWeight(const op::WeightProduct& how, Tensor x, Tensor bias, Tensor y)
        : how_(how), x_(std::move(x)), bias_(std::move(bias)), y_(std::move(y)) {
        a_rows_ = multiples(x_.shape()[0], strides_[0]);
        for (int i = 0; i < how.window.rank; ++i) {
            const AxisGeometry& axis = how.window.axes[i];
            a_rows_ = with_inner_axis(a_rows_, axis.output, axis.stride * strides_[2 + i]);
        }
        for (int part = 0; part < column_parts_; ++part) {
            simd::Product& product =
                products_.emplace_back(panels_.product(share_of(panel_count_, part, column_parts_)));
            product.a_rows = a_rows_;
            product.c_rows = c_rows_.data();
            product.relu = how.relu;
        }
    }

    int workers() const override { return workers_; }

private:
    static constexpr Index most_rows = 144;

    void execute() override {
        if (is_one_call_) {
            simd::Product& product = products_.front();
            product.a = source_.floats();
            product.c = target_.floats();
            product.bias = shift_.floats();
            panels_.multiply(product, 0);
            return;
        }
        if (images_) {
            images_->fill(source_.floats());
        }
        run_workers(workers_, [&](int worker) {
            const FlushDenormals flush;
            const IndexRange share = share_of(row_blocks_ * column_parts_, worker, workers_);
            for (Index item = share.begin; item < share.end; ++item) {
                const Index block = item % row_blocks_;
                run_block(worker, {rows_ * block / row_blocks_, rows_ * (block + 1) / row_blocks_},
                          static_cast<int>(item / row_blocks_));
            }
        });
    }

    void run_block(int worker, IndexRange rows, int part) const {
        const Index column = share_of(panel_count_, part, column_parts_).begin * width_;
        const Index count = rows.end - rows.begin;
        for (Index row = rows.begin; panels_.rounds() && row < rows.end; ++row) {
            panels_.round_row(worker, row - rows.begin,
                              copies_windows_ ? window_at(row, worker) : source_.floats() + a_rows_[row]);
        }
        simd::Product product = products_[part];
        product.a = images_ ? images_->words() : source_.floats();
        product.a_rows = std::span(a_rows_).subspan(rows.begin, count);
        product.row_scales = images_ ? images_->scales() + rows.begin : nullptr;
        product.c = target_.floats() + rows.begin * columns_ + column;
        product.bias = bias_.is_none() ? nullptr : shift_.floats() + column;
        panels_.multiply(product, worker);
        report(worker, column_parts_ == 1 ? IndexRange{rows.begin * columns_, rows.end * columns_} : IndexRange{});
    }

    /// A copy of one position's window on the one axis, with zeros for the padding. The channels are contiguous.
    const Real* window_at(Index row, int worker) const {
        const AxisGeometry& axis = how_.window.axes[0];
        const AxisPixels pixels = axis.pixels(row % axis.output);
        const Index channels = x_.shape()[1];
        const Real* sample = source_.floats() + row / axis.output * strides_[0];
        Real* const all = windows_.part(worker);
        std::fill_n(all, pixels.count < axis.kernel ? how_.use.weight->depth : 0, Real{0});
        for (Index i = 0; i < pixels.count; ++i) {
            std::copy_n(sample + (pixels.first + i * pixels.step) * strides_[2], channels,
                        all + (pixels.first_tap + i) * channels);
        }
        return all;
    }

    op::WeightProduct how_;
    Tensor x_;
    Tensor bias_;
    Tensor y_;
    Index columns_ = y_.shape()[1];
    Index rows_ = y_.size() / columns_;
    Index width_ = WeightPanels::width_for(*how_.use.weight);
    Index panel_count_ = ceil_div(columns_, width_);
    int workers_ = workers_for(panel_count_ * ceil_div(rows_, 8), (how_.use.weight->depth * width_) / 8);
    int column_parts_ = rows_ >= columns_ ? 1 : static_cast<int>(std::min<Index>(workers_, panel_count_));
    Index row_blocks_ = std::min(rows_, round_up(ceil_div(rows_, most_rows), ceil_div(workers_, column_parts_)));
    std::optional<QuantisedImages> images_ = how_.use.rounding == op::Rounding::as_images
                                                 ? std::optional(QuantisedImages(*this, x_.shape(), how_.window))
                                                 : std::nullopt;
    Ints strides_ = images_ ? images_->strides : x_.strides();
    WeightPanels panels_{
        *this, how_.use,
        with_inner_axis(with_taps({0}, how_.window, strides_), x_.shape()[1] / (images_ ? 4 : 1), strides_[1]),
        ceil_div(rows_, row_blocks_), workers_};
    bool copies_windows_ = panels_.rounds() && how_.window.rank == 1;
    Scratch<Real> windows_{*this, copies_windows_ ? how_.use.weight->depth : 0, workers_};
    bool is_one_call_ = workers_ == 1 && row_blocks_ == 1 && !panels_.rounds() && !images_;
    Address source_{x_};
    Address shift_{bias_};
    Address target_{y_};
    std::vector<Index> a_rows_;
    std::vector<Index> c_rows_ = multiples(ceil_div(rows_, row_blocks_), columns_);
    std::vector<simd::Product> products_;  ///< for each part of the columns
};

/// With few channels, vectors run along time.
class AlongTime final : public Kernel {
public:
    AlongTime(const op::WeightProduct& how, const OpCall& call)
        : x_(call.inputs[op::WeightProduct::x]),
          bias_(call.inputs[op::WeightProduct::bias]),
          y_(call.outputs[0]),
          offsets_(with_taps(multiples(x_.shape()[1], x_.strides()[1]), how.window, x_.strides())),
          shifts_{offsets_, elements<Real>(how.use.weight->values()), nullptr, how.relu, y_.shape()[1], y_.shape()[2]} {
    }

private:
    void execute() override {
        shifts_.bias = shift_.floats();
        for (Index sample = 0; sample < samples_; ++sample) {
            simd::sum_shifts(shifts_, target_.floats() + sample * shifts_.rows * shifts_.step,
                             source_.floats() + sample * sample_step_, shifts_.step);
        }
    }

    Tensor x_;
    Tensor bias_;
    Tensor y_;
    std::vector<Index> offsets_;
    simd::Shifts shifts_;
    Index samples_ = x_.shape()[0];
    Index sample_step_ = x_.strides()[0];
    Address source_{x_};
    Address shift_{bias_};
    Address target_{y_};
};

class ShortCopy final : public Kernel {
public:
    explicit ShortCopy(const OpCall& call) : x_(call.inputs[0]), y_(call.outputs[0]) {}

private:
    void execute() override {
        const Real* from = source_.floats();
        Real* to = target_.floats();
        for (Index i = 0, count = count_, step = step_; i < count; ++i) {
            to[i * step] = from[i];
        }
    }

    Tensor x_;
    Tensor y_;
    Index count_ = x_.size();
    Index step_ = element_loop(y_).steps[0][0];
    Address source_{x_};
    Address target_{y_};
};

}  // namespace

Prepared kernel_for(const op::WeightProduct& how, const OpCall& call) {
    if (how.planar) {
        return std::make_unique<AlongTime>(how, call);
    }
    return std::make_unique<ByWeight>(how, call.inputs[op::WeightProduct::x], call.inputs[op::WeightProduct::bias],
                                      call.outputs[0]);
}

Prepared kernel_for(const op::ShortCopy& /*how*/, const OpCall& call) { return std::make_unique<ShortCopy>(call); }

Prepared kernel_for(const op::WeightRows& how, const OpCall& call) {
    const Weight& weight = *how.weight;
    return std::make_unique<ClosureKernel>([&weight, bytes = elements<std::byte>(weight.lasting_bytes()),
                                            scales = elements<float>(weight.scales), index = call.inputs[0],
                                            y = call.outputs[0]] {
        for (Index i = 0; i < index.size(); ++i) {
            const Index row = elements<Index>(index)[i];
            if (row < 0 || row >= weight.outputs()) {
                throw_fault({Fault::bad_index, row, weight.outputs()});
            }
            widen(elements<float>(y) + i * weight.depth, bytes + row * weight.depth * weight.element_size(),
                  weight.precision, weight.depth, scales != nullptr ? scales[row] : 1);
        }
    });
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
