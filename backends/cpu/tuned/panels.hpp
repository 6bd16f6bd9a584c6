#pragma once

#include "cpu/tuned/pack.hpp"
#include "cpu/tuned/packed.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// Room for the right side of a product that serves many times, in panels of columns as register tiles read them.
class Panels {
public:
    /// Each of the `copies` holds a matrix of its own.
    Panels(Kernel& kernel, Index rows, Index columns, Index copies = 1)
        : Panels(kernel, {}, {nullptr, rows, columns, 0, 0}, copies) {}
    /// For a matrix that starts at the first element of `weight`, and is filled by `refresh`.
    Panels(Kernel& kernel, Tensor weight, const MatrixView& matrix, Index copies = 1)
        : weight_(std::move(weight)),
          matrix_(matrix),
          width_(std::min(simd::panel_width(), round_up(matrix.columns, simd::lanes()))),
          count_(ceil_div(matrix.columns, width_)),
          values_(kernel, weight_, Form::panels, {matrix.row_step, matrix.column_step, matrix.columns},
                  matrix.rows * width_, count_ * copies) {
        if (values_.wants_filling_now()) {
            fill_from_weight();
        }
    }

    Index count() const { return count_; }
    Index width() const { return width_; }

    /// To be called in each run.
    void refresh() const {
        if (values_.wants_filling_in_runs()) {
            fill_from_weight();
        }
    }

    void fill(const MatrixView& from, Index copy = 0) const {
        for (Index first = 0; first < from.columns; first += width_) {
            pack(values_.part(copy * count_ + first / width_), width_,
                 {from.data + first * from.column_step, from.rows, std::min(width_, from.columns - first),
                  from.row_step, from.column_step});
        }
    }

    /// Runs `product` with this as its b, from this panel on.
    void multiply(simd::Product product, Index copy = 0, Index first_panel = 0) const {
        product.b = values_.part(copy * count_ + first_panel);
        product.b_step = width_;
        product.b_panel_step = values_.step();
        simd::multiply(product);
    }

private:
    void fill_from_weight() const {
        MatrixView from = matrix_;
        from.data = elements<Real>(weight_);
        fill(from);
    }

    Tensor weight_;
    MatrixView matrix_;
    Index width_;
    Index count_;
    Packed values_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
