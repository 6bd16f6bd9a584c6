// A convolution's images in bytes, with their padding around them. Each is rounded once, by its own range.
#pragma once

#include <fluxnn/internal/tensors.hpp>

#include <cstring>

#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

class QuantisedImages {
public:
    /// The images are dense and channels-last, and have a multiple of 8 channels.
    QuantisedImages(Kernel& kernel, const Shape& shape, const Geometry& window) : shape_(shape), window_(window) {
        Shape padded = with_length(shape, 1, shape[1] / 4);
        for (int i = 0; i < window.rank; ++i) {
            padded[2 + i] += window.axes[i].before + window.axes[i].after;
        }
        strides = dense_strides(padded, Layout::channels_last);
        sample_words_ = element_count(padded.from(1));
        words_ = Scratch<Real>(kernel, element_count(padded) + simd::max_lanes);
        scales_ = Scratch<simd::RowScale>(kernel, shape[0] * window.output_pixels());
    }

    static simd::Arithmetic arithmetic() {
        if constexpr (sizeof(Real) == 4) {
            const simd::Arithmetic own = simd::arithmetic_for_bytes();
            return own == simd::Arithmetic::int16 ? simd::Arithmetic::small_bytes : own;
        }
        return simd::Arithmetic::floats;
    }

    void fill([[maybe_unused]] const Real* from) const {
        if constexpr (sizeof(Real) == 4) {
            const Index line = shape_[1] * shape_[-1];
            const Index lines = element_count(shape_.from(1)) / line;
            for (Index sample = 0; sample < shape_[0]; ++sample) {
                const simd::RowScale scale = simd::scale_for(arithmetic_, false, from, lines * line);
                std::fill_n(scales_.part() + sample * window_.output_pixels(), window_.output_pixels(), scale);
                Real* to = words_.part() + sample * sample_words_;
                std::memset(to, static_cast<int>(scale.zero), sample_words_ * sizeof(Real));
                for (Index i = 0; i < lines; ++i, from += line) {
                    simd::quantise(arithmetic_, scale, to + start_of(i), 0, from, line);
                }
            }
        }
    }

    const Real* words() const { return words_.part(); }
    /// One for each output position.
    const simd::RowScale* scales() const { return scales_.part(); }

    Ints strides;  ///< in words of four channels

private:
    Index start_of(Index line) const {
        Index start = window_.axes[window_.rank - 1].before * strides[-1];
        for (int i = window_.rank - 2; i >= 0; line /= shape_[2 + i], --i) {
            start += (line % shape_[2 + i] + window_.axes[i].before) * strides[2 + i];
        }
        return start;
    }

    Shape shape_;
    Geometry window_;
    simd::Arithmetic arithmetic_ = arithmetic();
    Index sample_words_;
    Scratch<Real> words_;
    Scratch<simd::RowScale> scales_;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
