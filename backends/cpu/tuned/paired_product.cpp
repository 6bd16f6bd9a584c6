// A matrix product under `allow_bf16`. b is rounded once, into panels, and a a block at a time, as it is needed. To the
// register tiles it is then a product of half the depth.
#include "cpu/tuned/factors.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

class PairedProduct final : public LeadingKernel, Factors {
public:
    explicit PairedProduct(Factors factors) : Factors(std::move(factors)) {}

    int workers() const override { return workers_; }

private:
    static constexpr Index block_rows = 96;
    static constexpr Index block_pairs = 512;

    void execute() override {
        find_memory();
        for (Index batch = 0; batch < batches; ++batch, a.data += a_batch_step, b.data += b_batch_step) {
            parallel_for(panels_.count(), b.rows * panels_.width() / 4, [&](IndexRange own) {
                for (Index panel = own.begin; panel < own.end; ++panel) {
                    panels_.fill_panel(b, panel);
                }
            });
            run_workers(workers_, [&](int worker) {
                const IndexRange rows = by_columns_ ? IndexRange{0, a.rows} : share_of(a.rows, worker, workers_);
                const IndexRange panels =
                    by_columns_ ? share_of(panels_.count(), worker, workers_) : IndexRange{0, panels_.count()};
                for (Index row = rows.begin; row < rows.end; row += block_rows) {
                    const Index count = std::min(block_rows, rows.end - row);
                    const Index first = (batch * a.rows + row) * b.columns;
                    run_block({a.data + row * a.row_step, count, a.columns, a.row_step, a.column_step}, panels,
                              c + first, left_.part(worker));
                    report(worker, {first, by_columns_ ? first : first + count * b.columns});
                }
            });
        }
    }

    void run_block(const MatrixView& block, IndexRange panels, Real* to, Real* pairs) const {
        const Index column = panels.begin * panels_.width();
        const Real* shift = elements<Real>(bias);
        simd::Product product{};
        product.a = pairs;
        product.a_rows = std::span(a_rows_).first(block.rows);
        product.c = to + column;
        product.c_rows = c_rows_.data();
        product.columns = std::min(panels.end * panels_.width(), b.columns) - column;
        product.bias = shift != nullptr ? shift + column : nullptr;
        for (Index first = 0; first < block.columns; first += 2 * block_pairs) {
            const Index depth = std::min(2 * block_pairs, block.columns - first);
            const Real* from = block.data + first * block.column_step;
            if (block.column_step == 1) {
                for (Index row = 0; row < block.rows; ++row) {
                    simd::pair_neighbours(pairs + a_rows_[row], from + row * block.row_step, depth);
                }
            } else {
                pack_pairs(pairs, block_rows, {from, depth, block.rows, block.column_step, 1});
            }
            product.a_depths = std::span(depths_).first(ceil_div(depth, 2));
            product.accumulate = first > 0;
            product.relu = relu && first + depth == block.columns;
            panels_.multiply(product, 0, panels.begin, first / 2);
        }
    }

    Panels panels_{*this, {}, b, 1, allowed_arithmetic()};
    int workers_ = workers_for(ceil_div(a.rows, 8), a.columns* b.columns / 16);
    /// Each thread then keeps to its own piece of the larger factor.
    bool by_columns_ = b.columns > a.rows&& workers_ > 1 && panels_.count() % workers_ == 0;
    Index pairs_ = std::min(block_pairs, ceil_div(a.columns, 2));
    Index row_step_ =
        round_up(pairs_, simd::max_lanes) | simd::max_lanes;  ///< keeps rows out of each other's cache sets
    Scratch<Real> left_{*this, (block_rows * row_step_), workers_};
    std::vector<Index> a_rows_ = multiples(block_rows, a.column_step == 1 ? row_step_ : 1);
    std::vector<Index> depths_ = multiples(pairs_, a.column_step == 1 ? 1 : block_rows);
    std::vector<Index> c_rows_ = multiples(block_rows, b.columns);
};

}  // namespace

Prepared paired_product(const Factors& factors) {
    if constexpr (sizeof(Real) == 4) {
        const auto suits = [](const MatrixView& x) {
            return std::min(x.rows, x.columns) >= 32 && (x.row_step == 1 || x.column_step == 1);
        };
        if (suits(factors.a) && suits(factors.b) && allowed_arithmetic() != simd::Arithmetic::floats) {
            return std::make_unique<PairedProduct>(factors);
        }
    }
    return nullptr;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
