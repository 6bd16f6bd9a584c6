// Matrix products (GEMM), with a bias and a relu applied as they are stored. b is packed into panels of columns, and
// each few rows of a times one panel is a register tile.
#include <numeric>

#include "cpu/tuned/factors.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

constexpr Index max_block_rows = 384;
constexpr Index max_block_depth = 256;
/// Starting and storing a register tile takes as long as this much of its depth.
constexpr Index store_depth = 8;

/// A product cut into blocks of rows by one panel of columns, which threads take in turn.
class BlockedProduct final : public LeadingKernel, Factors {
public:
    explicit BlockedProduct(Factors factors) : Factors(std::move(factors)) {
        workers_ = workers_for(batches * panels_ * ceil_div(a.rows, 8),
                               (a.columns + store_depth) * std::min(panel_, b.columns) / 8);
        // Each row block packs b again, so there are more of them only where panels cannot keep the workers equally
        // busy.
        row_blocks_ = ceil_div(a.rows, max_block_rows);
        const Index items = batches * panels_ * row_blocks_;
        in_place_ = b.column_step == 1 && has_slack(right);
        // A result larger than b is cut as it lies in memory, which is how the next op cuts it: it stays with its core.
        if (in_place_ && batches == 1 && a.rows > a.columns && a.rows >= Index{24} * workers_) {
            row_blocks_ = round_up(row_blocks_, workers_);
        } else if (!sums_in_parts() && items % workers_ != 0 && items < Index{8} * workers_) {
            row_blocks_ = std::min(ceil_div(a.rows, 8), row_blocks_ * workers_ / std::gcd<Index>(items, workers_));
        }
        parts_ = Scratch<Real>(*this, sums_in_parts() ? a.rows * b.columns : 0, workers_ - 1);
    }

    int workers() const override { return workers_; }

private:
    void execute() override {
        find_memory();
        if (sums_in_parts()) {
            sum_parts();
            return;
        }
        run_workers(workers_, [&](int worker) {
            const IndexRange share = share_of(batches * row_blocks_ * panels_, worker, workers_);
            for (Index item = share.begin; item < share.end;) {
                const Index panels = std::min(share.end - item, panels_ - item % panels_);
                run_block(item / panels_ / row_blocks_, item / panels_ % row_blocks_,
                          {item % panels_, item % panels_ + panels}, {0, a.columns}, c);
                if (panels == panels_) {
                    report(worker, {first_row(item / panels_) * b.columns, first_row(item / panels_ + 1) * b.columns});
                }
                item += panels;
            }
        });
    }

    /// Of a row block, with both counted over all batches.
    Index first_row(Index block) const {
        return block / row_blocks_ * a.rows + a.rows * (block % row_blocks_) / row_blocks_;
    }

    /// Whether the result is so much smaller than b that each worker should take some rows of b, and sum on its own.
    bool sums_in_parts() const {
        return workers_ > 1 && in_place_ && batches == 1 && !relu && a.rows * workers_ * 8 <= a.columns;
    }

    void sum_parts() const {
        const Index size = a.rows * b.columns;
        run_workers(workers_, [&](int worker) {
            for (Index row_block = 0; row_block < row_blocks_; ++row_block) {
                run_block(0, row_block, {0, panels_}, share_of(a.columns, worker, workers_),
                          worker == 0 ? c : parts_.part(worker - 1));
            }
        });
        parallel_for(size, workers_ / 4 + 1, [&](IndexRange range) {
            for (int part = 0; part < workers_ - 1; ++part) {
                std::transform(c + range.begin, c + range.end, parts_.part(part) + range.begin, c + range.begin,
                               std::plus<>());
            }
        });
    }

    /// Depth is the outer loop, so that a block of a serves every panel while it is in cache.
    void run_block(Index batch, Index row_block, IndexRange panels, IndexRange depths, Real* to) const {
        std::array<Index, max_block_rows> a_rows;
        std::array<Index, max_block_rows> c_rows;
        std::array<Index, max_block_depth> a_depths;
        alignas(64) std::array<Real, max_block_depth * simd::max_panel_width> packed;
        const Index row = a.rows * row_block / row_blocks_;
        const Index rows = a.rows * (row_block + 1) / row_blocks_ - row;
        const Index length = depths.end - depths.begin;
        const Index blocks = ceil_div(length, max_block_depth);
        const Real* shift = depths.begin == 0 ? elements<Real>(bias) : nullptr;
        simd::Product product{};
        product.a_rows = evenly_spaced(a_rows.data(), rows, a.row_step);
        product.c_rows = evenly_spaced(c_rows.data(), rows, b.columns).data();
        product.b_panel_step = panel_;
        const Index panels_at_once = in_place_ ? panels.end - panels.begin : 1;
        for (Index block = 0; block < blocks; ++block) {
            const Index first = depths.begin + length * block / blocks;
            const Index depth = depths.begin + length * (block + 1) / blocks - first;
            product.a = a.data + batch * a_batch_step + row * a.row_step + first * a.column_step;
            product.a_depths = evenly_spaced(a_depths.data(), depth, a.column_step);
            product.accumulate = block > 0;
            product.relu = relu && block + 1 == blocks;
            for (Index column = panels.begin * panel_; column < panels.end * panel_;
                 column += panels_at_once * panel_) {
                product.columns = std::min(panels_at_once * panel_, b.columns - column);
                product.c = to + (batch * a.rows + row) * b.columns + column;
                product.bias = shift != nullptr ? shift + column : nullptr;
                product.b = b.data + batch * b_batch_step + first * b.row_step + column * b.column_step;
                product.b_step = in_place_ ? b.row_step : round_up(product.columns, lanes_);
                if (!in_place_) {
                    pack(packed.data(), product.b_step, {product.b, depth, product.columns, b.row_step, b.column_step});
                    product.b = packed.data();
                }
                simd::multiply(product);
            }
        }
    }

    Index lanes_ = simd::lanes();
    Index panel_ = simd::panel_width();
    Index panels_ = ceil_div(b.columns, panel_);
    Index row_blocks_;
    int workers_;
    bool in_place_;
    Scratch<Real> parts_;
};

/// For few rows, where turning a Dense layer's weight round would cost more than the product, and for one column,
/// which would fill one lane.
class DotProducts final : public Kernel, Factors {
public:
    explicit DotProducts(Factors factors) : Factors(std::move(factors)) {}

    static bool suit(const Factors& factors) {
        const auto& [a, b] = std::tie(factors.a, factors.b);
        constexpr Index sum_of_lanes = 16;  // in the time that turning one weight takes
        const bool has_few_rows =
            b.column_step != 1 && a.rows * (sum_of_lanes + a.columns / simd::lanes()) <= sum_of_lanes + a.columns;
        return a.column_step == 1 && b.row_step == 1 && (has_few_rows || (b.columns == 1 && a.columns >= sum_of_lanes));
    }

private:
    void execute() override {
        find_memory();
        // With one column the operands change places, which leaves the result as it lies.
        const bool swaps = b.columns == 1;
        const MatrixView left_rows = swaps ? b.transposed() : a;
        const MatrixView right_rows = swaps ? a : b.transposed();
        const Offsets<2> batch_steps{swaps ? b_batch_step : a_batch_step, swaps ? a_batch_step : b_batch_step};
        constexpr Index run = 16;  // columns that stay in cache for all rows, and fill a cache line of the result
        const Index runs = ceil_div(right_rows.rows, run);
        const Real* shift = elements<Real>(bias);
        const Index cost = left_rows.rows * a.columns * std::min(run, right_rows.rows) / 4;
        parallel_for(batches * runs, cost, [&](IndexRange items) {
            for (Index item = items.begin; item < items.end; ++item) {
                const Index batch = item / runs;
                const Index first = item % runs * run;
                const Index count = std::min(run, right_rows.rows - first);
                for (Index row = 0; row < left_rows.rows; ++row) {
                    Real* sums = c + (batch * left_rows.rows + row) * right_rows.rows + first;
                    simd::dot_rows(sums, left_rows.data + batch * batch_steps[0] + row * left_rows.row_step,
                                   right_rows.data + batch * batch_steps[1] + first * right_rows.row_step,
                                   right_rows.row_step, a.columns, count);
                    for (Index i = 0; shift != nullptr && i < count; ++i) {
                        sums[i] += shift[swaps ? 0 : first + i];
                    }
                    if (relu) {
                        simd::apply_relu(sums, count);
                    }
                }
            }
        });
    }
};

}  // namespace

Prepared kernel_for(const op::Matmul& how, const OpCall& call) {
    Factors factors(how, call);
    if (is_constant(factors.right) && factors.result.rank() == 2 && factors.b.columns > 1) {
        const Weight& weight =
            factors.right.data().storage->constants->weight(transposed_view(right_factor(how, call)));
        const op::WeightProduct product{.use = {&weight}, .relu = how.relu};
        return kernel_for(product, {call.name, product, call.outputs, {factors.left, factors.bias}});
    }
    if (DotProducts::suit(factors)) {
        return std::make_unique<DotProducts>(std::move(factors));
    }
    if (Prepared paired = paired_product(factors)) {
        return paired;
    }
    factors.turn_if_one_column();
    return std::make_unique<BlockedProduct>(std::move(factors));
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
