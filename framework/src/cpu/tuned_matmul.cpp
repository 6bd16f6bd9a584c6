#include <numeric>

#include "cpu/pack.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

constexpr Index max_block_rows = 384;
constexpr Index max_block_depth = 256;

MatrixView matrix_of(const Tensor& x) {
    return {elements<float>(x), x.shape()[-2], x.shape()[-1], x.strides()[-2], x.strides()[-1]};
}

/// A product cut into blocks of rows by one panel of columns, which threads take in turn.
class BlockedProduct {
public:
    BlockedProduct(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue)
        : a_(matrix_of(a)),
          b_(matrix_of(b)),
          c_(elements<float>(out)),
          bias_(with_slack(epilogue.bias)),
          activation_(epilogue.activation),
          batches_(out.rank() == 3 ? out.shape()[0] : 1),
          a_batch_step_(a.strides()[0]),
          b_batch_step_(b.strides()[0]),
          lanes_(simd::lanes()),
          panel_(simd::panel_width()),
          panels_(ceil_div(b_.columns, panel_)) {
        workers_ =
            workers_for(batches_ * panels_ * ceil_div(a_.rows, 8), a_.columns * std::min(panel_, b_.columns) / 8);
        // Each row block packs b again, so there are more of them only where panels cannot keep the workers level.
        row_blocks_ = ceil_div(a_.rows, max_block_rows);
        const Index items = batches_ * panels_ * row_blocks_;
        in_place_ = b_.column_step == 1 && has_slack(b);
        // A result larger than b is cut as it lies in memory, which is how the next op cuts it: it stays with its core.
        if (in_place_ && batches_ == 1 && a_.rows > a_.columns && a_.rows >= Index{24} * workers_) {
            row_blocks_ = round_up(row_blocks_, workers_);
        } else if (!sums_in_parts() && items % workers_ != 0 && items < Index{8} * workers_) {
            row_blocks_ = std::min(ceil_div(a_.rows, 8), row_blocks_ * workers_ / std::gcd<Index>(items, workers_));
        }
    }

    void run() const {
        if (sums_in_parts()) {
            sum_parts();
            return;
        }
        run_workers(workers_, [&](int worker) {
            const IndexRange share = share_of(batches_ * row_blocks_ * panels_, worker, workers_);
            for (Index item = share.begin; item < share.end;) {
                const Index panels = std::min(share.end - item, panels_ - item % panels_);
                run_block(item / panels_ / row_blocks_, item / panels_ % row_blocks_,
                          {item % panels_, item % panels_ + panels}, {0, a_.columns}, c_);
                item += panels;
            }
        });
    }

private:
    /// Whether the result is so much smaller than b that each worker should take some rows of b, and sum on its own.
    bool sums_in_parts() const {
        return workers_ > 1 && in_place_ && batches_ == 1 && activation_ == FusedActivation::identity &&
               a_.rows * workers_ * 8 <= a_.columns;
    }

    void sum_parts() const {
        const Index size = a_.rows * b_.columns;
        const Scratch<float> parts(size, workers_ - 1);
        run_workers(workers_, [&](int worker) {
            for (Index row_block = 0; row_block < row_blocks_; ++row_block) {
                run_block(0, row_block, {0, panels_}, share_of(a_.columns, worker, workers_),
                          worker == 0 ? c_ : parts.part(worker - 1));
            }
        });
        parallel_for(size, workers_ / 4 + 1, [&](IndexRange range) {
            for (int part = 0; part < workers_ - 1; ++part) {
                std::transform(c_ + range.begin, c_ + range.end, parts.part(part) + range.begin, c_ + range.begin,
                               std::plus<>());
            }
        });
    }

    /// Depth is the outer loop, so that a block of a serves every panel while it is in cache.
    void run_block(Index batch, Index row_block, IndexRange panels, IndexRange depths, float* c) const {
        std::array<Index, max_block_rows> a_rows;
        std::array<Index, max_block_rows> c_rows;
        std::array<Index, max_block_depth> a_depths;
        alignas(64) std::array<float, max_block_depth * simd::max_panel_width> packed;
        const Index row = a_.rows * row_block / row_blocks_;
        const Index rows = a_.rows * (row_block + 1) / row_blocks_ - row;
        const Index length = depths.end - depths.begin;
        const Index blocks = ceil_div(length, max_block_depth);
        const float* bias = depths.begin == 0 ? elements<float>(bias_) : nullptr;
        simd::Product product{};
        product.a_rows = evenly_spaced(a_rows.data(), rows, a_.row_step);
        product.c_rows = evenly_spaced(c_rows.data(), rows, b_.columns).data();
        product.b_panel_step = panel_;
        const Index panels_at_once = in_place_ ? panels.end - panels.begin : 1;
        for (Index block = 0; block < blocks; ++block) {
            const Index first = depths.begin + length * block / blocks;
            const Index depth = depths.begin + length * (block + 1) / blocks - first;
            product.a = a_.data + batch * a_batch_step_ + row * a_.row_step + first * a_.column_step;
            product.a_depths = evenly_spaced(a_depths.data(), depth, a_.column_step);
            product.accumulate = block > 0;
            product.activation = block + 1 == blocks ? activation_ : FusedActivation::identity;
            for (Index column = panels.begin * panel_; column < panels.end * panel_;
                 column += panels_at_once * panel_) {
                product.columns = std::min(panels_at_once * panel_, b_.columns - column);
                product.c = c + (batch * a_.rows + row) * b_.columns + column;
                product.bias = bias != nullptr ? bias + column : nullptr;
                product.b = b_.data + batch * b_batch_step_ + first * b_.row_step + column * b_.column_step;
                product.b_step = in_place_ ? b_.row_step : round_up(product.columns, lanes_);
                if (!in_place_) {
                    pack(packed.data(), product.b_step,
                         {product.b, depth, product.columns, b_.row_step, b_.column_step});
                    product.b = packed.data();
                }
                simd::multiply(product);
            }
        }
    }

    MatrixView a_;
    MatrixView b_;
    float* c_;
    Tensor bias_;
    FusedActivation activation_;
    Index batches_;
    Index a_batch_step_;
    Index b_batch_step_;
    Index lanes_;
    Index panel_;
    Index panels_;
    Index row_blocks_;
    int workers_;
    bool in_place_;
};

/// With few rows, turning a Dense layer's weight round would cost more than the product.
bool suits_dot_products(const Tensor& a, const Tensor& b) {
    const Index depth = a.shape()[-1];
    constexpr Index sum_of_lanes = 16;  // in the time that turning one weight takes
    return a.rank() == 2 && a.strides()[1] == 1 && b.strides()[0] == 1 && b.strides()[1] != 1 &&
           a.shape()[0] * (sum_of_lanes + depth / simd::lanes()) <= sum_of_lanes + depth;
}

void dot_products(float* c, const MatrixView& a, const MatrixView& b, const Epilogue& epilogue) {
    constexpr Index run = 16;  // columns that stay in cache for all rows, and fill a cache line of the result
    const float* bias = elements<float>(epilogue.bias);
    parallel_for(ceil_div(b.columns, run), a.rows * a.columns * run / 4, [&](IndexRange runs) {
        for (Index first = runs.begin * run; first < runs.end * run; first += run) {
            const Index count = std::min(run, b.columns - first);
            for (Index row = 0; row < a.rows; ++row) {
                std::array<float, run> sums{};
                simd::dot_rows(sums.data(), a.data + row * a.row_step, b.data + first * b.column_step, b.column_step,
                               a.columns, count);
                if (bias != nullptr) {
                    std::transform(sums.data(), sums.data() + count, bias + first, sums.data(), std::plus<>());
                }
                simd::activate(c + row * b.columns + first, sums.data(), count, epilogue.activation);
            }
        }
    });
}

}  // namespace

void TunedBackend::matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) {
    // BLAS also packs a, which pays only when every side is long.
    constexpr Index long_side = 2048;
    if (out.dtype() != DType::float32 || std::min({a.shape()[-2], a.shape()[-1], b.shape()[-1]}) >= long_side) {
        HostBackend::matmul(out, a, b, epilogue);
        return;
    }
    if (suits_dot_products(a, b)) {
        dot_products(elements<float>(out), matrix_of(a), matrix_of(b), epilogue);
        return;
    }
    BlockedProduct(out, a, b, epilogue).run();
}

}  // namespace fluxnn::detail::cpu
