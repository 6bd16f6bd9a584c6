#pragma once

#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/kernel.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// Whether `x` belongs to a frozen plan, and never changes.
inline bool is_constant(const Tensor& x) { return !x.is_none() && x.data().storage->constants != nullptr; }

/// The ways in which kernels arrange a weight.
enum class Form : std::uint8_t { panels, filters, transformed_filters, channels };

/// Room for a weight as a kernel reads it, in equal parts. That is scratch memory, filled in every run, unless the
/// weight is a constant: then it is filled once, and shared by all kernels that want the same.
class Packed {
public:
    /// `details` are whatever else decides the contents.
    Packed(Kernel& kernel, const Tensor& weight, Form form, std::vector<Index> details, Index count, Index parts = 1)
        : step_(round_up(count, simd::max_lanes)) {
        if (!is_constant(weight)) {
            scratch_ = Scratch<Real>(kernel, count, parts);
            return;
        }
        details.insert(details.end(), weight.shape().begin(), weight.shape().end());
        details.insert(details.end(), weight.strides().begin(), weight.strides().end());
        details.insert(details.end(), {weight.rank(), count, parts, static_cast<Index>(form), sizeof(Real),
                                       simd::target(), reinterpret_cast<std::intptr_t>(memory_of(weight))});
        const auto [memory, is_new] =
            weight.data().storage->constants->packing(std::move(details), step_ * parts * sizeof(Real));
        lasting_ = reinterpret_cast<Real*>(memory);
        is_new_ = is_new;
    }

    /// Whether the kernel has to fill it now, as it is being prepared, or else in every run.
    bool wants_filling_now() const { return is_new_; }
    bool wants_filling_in_runs() const { return lasting_ == nullptr; }

    Real* part(Index index = 0) const { return lasting_ != nullptr ? lasting_ + index * step_ : scratch_.part(index); }
    Index step() const { return step_; }

private:
    Index step_;
    Scratch<Real> scratch_;
    Real* lasting_ = nullptr;
    bool is_new_ = false;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
