// The short-time Fourier transform and its adjoint, a vector's width of frames at a time.
#include <cmath>
#include <numbers>

#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

class FourierKernel final : public Kernel {
public:
    FourierKernel(const op::Fourier& how, const OpCall& call)
        : how_(how),
          signals_(how.adjoint ? call.result() : call.inputs[op::Fourier::x]),
          spectra_(how.adjoint ? call.inputs[op::Fourier::x] : call.result()),
          window_(call.inputs[op::Fourier::window]),
          roots_(2 * n_) {
        const double sign = how.adjoint ? 1 : -1;
        for (Index k = 0; k <= n_ / 2; ++k) {
            const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n_);
            const Index mirror = (n_ - k) % n_;
            const auto sine = static_cast<Real>(k == mirror ? 0 : sign * std::sin(angle));
            roots_[2 * k] = roots_[2 * mirror] = static_cast<Real>(std::cos(angle));
            roots_[2 * mirror + 1] = -sine;
            roots_[2 * k + 1] = sine;
        }
    }

private:
    /// A piece is some frames of one signal, and the samples from its first frame's start to the next piece's.
    void execute() override {
        run_workers(workers_, [&](int worker) {
            std::fill_n(rows_.part(worker), (n_ + 2) * lanes_, Real{0});  // no idle lane may hold a slow denormal
            const IndexRange share = share_of(signals_.shape()[0] * blocks_, worker, workers_);
            for (Index block = share.begin; block < share.end;) {
                const Index signal = block / blocks_;
                const Index end = std::min(share.end, (signal + 1) * blocks_);
                const IndexRange own{block % blocks_ * lanes_, std::min((end - signal * blocks_) * lanes_, frames_)};
                Real* samples = elements<Real>(signals_) + signal * length_;
                Real* bins = elements<Real>(spectra_) + signal * frames_ * (n_ + 2);
                how_.adjoint ? overlap_and_add(worker, samples, bins, own) : analyse(worker, samples, bins, own);
                block = end;
            }
        });
    }

    Real* transformed(int worker) const {
        return simd::transform_frames(
            {n_, roots_.data(), elements<Real>(window_), rows_.part(worker), spare_.part(worker)}, how_.adjoint);
    }

    void analyse(int worker, const Real* samples, Real* bins, IndexRange own) const {
        for (Index first = own.begin; first < own.end; first += lanes_) {
            const Index count = std::min(lanes_, own.end - first);
            simd::transpose(rows_.part(worker), lanes_, samples + first * how_.hop, how_.hop, count, n_);
            simd::transpose(bins + first * (n_ + 2), n_ + 2, transformed(worker), lanes_, n_ + 2, count);
        }
    }

    /// Earlier frames that reach into the piece are transformed again, so that no two threads write one sample.
    void overlap_and_add(int worker, Real* samples, const Real* bins, IndexRange own) const {
        const IndexRange written{own.begin * how_.hop, own.end < frames_ ? own.end * how_.hop : length_};
        std::fill(samples + written.begin, samples + written.end, Real{0});
        for (Index first = std::max<Index>(own.begin - (n_ - 1) / how_.hop, 0); first < own.end; first += lanes_) {
            const Index count = std::min(lanes_, own.end - first);
            simd::transpose(rows_.part(worker), lanes_, bins + first * (n_ + 2), n_ + 2, count, n_ + 2);
            const Real* rows = transformed(worker);
            Real* frames = (rows == rows_.part(worker) ? spare_ : rows_).part(worker);
            simd::transpose(frames, n_, rows, lanes_, n_, count);
            for (Index frame = 0; frame < count; ++frame) {
                const Index start = (first + frame) * how_.hop;
                const Index begin = std::max(start, written.begin);
                const Index end = std::max(begin, std::min(start + n_, written.end));
                std::transform(samples + begin, samples + end, frames + frame * n_ + begin - start, samples + begin,
                               std::plus<>());
            }
        }
    }

    op::Fourier how_;
    Tensor signals_;
    Tensor spectra_;
    Tensor window_;
    Index n_ = window_.size();
    Index length_ = signals_.shape()[1];
    Index frames_ = spectra_.shape()[1];
    Index lanes_ = simd::lanes();
    Index blocks_ = ceil_div(frames_, lanes_);  ///< of a signal
    int workers_ = workers_for(signals_.shape()[0] * blocks_, 4 * n_ * lanes_);
    Scratch<Real> rows_{*this, (n_ + 2) * lanes_, workers_};
    Scratch<Real> spare_{*this, (n_ + 2) * lanes_, workers_};
    std::vector<Real> roots_;
};

}  // namespace

Prepared kernel_for(const op::Fourier& how, const OpCall& call) { return std::make_unique<FourierKernel>(how, call); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
