// A Weight as the right factor of products. Where the arithmetic is narrow, the left one's rows are rounded first.
#pragma once

#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/weight.hpp>

#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

class WeightPanels {
public:
    /// `depths` are where a row of a has each of its values, or in quantised images each word. Each worker has up to
    /// `most_rows` at a time.
    WeightPanels(Kernel& kernel, const op::WeightUse& use, std::vector<Index> depths, Index most_rows, int workers);

    /// Whether each row has to go through `round_row`, in place of being read where it lies.
    bool rounds() const { return rounds_; }
    /// Takes one of a worker's rows, whose values are contiguous.
    void round_row(int worker, Index row, const Real* values) const;

    /// A product by these panels, which lacks a, c, their rows and the bias.
    simd::Product product(IndexRange panels) const;
    /// Runs one that has been given those.
    void multiply(simd::Product& product, int worker) const {
        if (rounds_) {
            product.a = rounded_.part(worker);
            product.a_rows = std::span(rounded_rows_).first(product.a_rows.size());
            product.row_scales = row_scales_.part(worker);
        }
        is_shallow_&& product.a_rows.size() == 1 ? simd::multiply_row(product) : simd::multiply(product);
    }

    static Index width_for(const Weight& weight) {
        return std::min(simd::panel_width(), round_up(weight.outputs(), simd::lanes()));
    }

private:
    const Weight& weight_;
    op::Rounding rounding_;
    Index width_ = width_for(weight_);
    const Weight::Packing& packing_ = weight_.packing(width_);
    simd::Arithmetic arithmetic_ = simd::Arithmetic::floats;
    bool rounds_ = false;
    bool is_shallow_ = false;
    std::vector<Index> depths_;
    Index half_ = 0;  ///< of a row of int16
    std::vector<Index> rounded_rows_;
    Scratch<Real> rounded_;
    Scratch<simd::RowScale> row_scales_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
