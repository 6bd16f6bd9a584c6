#include "cpu/tuned/weight_panels.hpp"

#include "cpu/tuned/quantised_images.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

WeightPanels::WeightPanels(Kernel& kernel, const op::WeightUse& use, std::vector<Index> depths, Index most_rows,
                           int workers)
    : weight_(*use.weight), rounding_(use.rounding), depths_(std::move(depths)) {
    using enum simd::Arithmetic;
    if constexpr (sizeof(Real) == 4) {
        if (rounding_ == op::Rounding::as_images) {
            arithmetic_ = QuantisedImages::arithmetic();
        } else if (rounding_ != op::Rounding::none && weight_.precision != Precision::exact) {
            const bool is_int8 = weight_.precision == Precision::int8;
            arithmetic_ = is_int8 ? simd::arithmetic_for_bytes() : bfloat16_arithmetic();
            rounds_ = is_int8 || arithmetic_ != floats;
        }
    }
    constexpr Index shallow = 512;
    is_shallow_ = weight_.precision == Precision::exact && weight_.depth <= shallow;
    if (rounds_) {
        const Index words = ceil_div(weight_.depth, weight_.group());
        half_ = round_up(words, simd::max_lanes);
        depths_ = multiples(arithmetic_ == floats ? weight_.depth : arithmetic_ == int16 ? 2 * words : words, 1);
        for (Index i = 0; arithmetic_ == int16 && i < 2 * words; ++i) {
            depths_[i] = i / 2 + i % 2 * half_;
        }
        // An odd number of cache lines keeps rows out of each other's sets.
        const Index step = round_up(depths_.back() + 1, simd::max_lanes) | simd::max_lanes;
        rounded_rows_ = multiples(most_rows, step);
        rounded_ = Scratch<Real>(kernel, most_rows * step, workers);
        row_scales_ = Scratch<simd::RowScale>(kernel, most_rows, workers);
    }
    if (arithmetic_ == floats) {
        depths_.resize(round_up(weight_.depth, weight_.group()), depths_.back());  // the weight has zeros there
    }
}

void WeightPanels::round_row(int worker, Index row, const Real* values) const {
    if constexpr (sizeof(Real) == 4) {
        Real* to = rounded_.part(worker) + rounded_rows_[row];
        if (weight_.precision == Precision::int8) {
            const simd::RowScale scale =
                simd::scale_for(arithmetic_, rounding_ == op::Rounding::to_bytes, values, weight_.depth);
            row_scales_.part(worker)[row] = scale;
            simd::quantise(arithmetic_, scale, to, half_, values, weight_.depth);
        } else {
            simd::pair_neighbours(to, values, weight_.depth);
        }
    }
}

simd::Product WeightPanels::product(IndexRange panels) const {
    const Index column = panels.begin * width_;
    simd::Product product{};
    product.a_depths = depths_;
    product.b_step = width_;
    product.b_panel_step = ceil_div(weight_.depth, weight_.group()) * width_;
    product.b = elements<Real>(packing_.panels) + panels.begin * product.b_panel_step;
    product.columns = std::min(panels.end * width_, weight_.outputs()) - column;
    product.arithmetic = arithmetic_;
    product.b_precision = weight_.precision;
    constexpr Index bytes_in_cache = 1 << 17;
    product.b_is_far = packing_.panels.size() > bytes_in_cache;
    if (weight_.precision == Precision::int8) {
        product.column_scales = elements<Real>(weight_.scales) + column;
        product.column_sums = elements<Real>(packing_.sums) + column;
    }
    return product;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
