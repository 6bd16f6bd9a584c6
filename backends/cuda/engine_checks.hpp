// Nothing of cuDNN's or cuBLASLt's is trusted until it has given the right result on random data of the very same
// shapes.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/function_ref.hpp>

#include <map>

#include "cuda/rounding.hpp"
#include "cuda/stream.hpp"

namespace fluxnn::detail::cuda {

/// Random values that depend on `seed` alone. None is near 0, where the loss of its term would not show. No generator
/// of the user's is touched.
Tensor noise_like(const Tensor& x, std::uint64_t seed);

/// Fills a result with NaN, so that an element that is left unwritten fails the comparison.
void poison(const Tensor& result);

/// Whether the largest difference is no more than rounding explains. Waits, but leaves a pending fault where it is.
bool agrees(const Tensor& actual, const Tensor& expected, Rounding rounding = Rounding::none);

/// Whether `runs(bias)`, which gives false if it fails, leaves in `result` what the epilogue makes of `plain`. A relu
/// is also tried with a bias that lets every value through, since its zeros would hide errors, and with one that is
/// NaN.
bool fuses_rightly(const Tensor& result, const Tensor& plain, const Epilogue& epilogue, Rounding rounding,
                   FunctionRef<bool(const Tensor&)> runs);

/// What one run of `work` takes inside a graph, where the host's share of its launches does not count. It gives false
/// if it fails, and is then slower than any other.
float milliseconds_of(Device device, FunctionRef<bool()> work);

/// Everything on which an engine check's outcome depends.
using CheckKey = std::vector<Index>;

/// Of `image`, only the batch and the channels count.
CheckKey check_key(DType dtype, const Shape& image, Layout layout, const Geometry& window,
                   std::initializer_list<Index> others);

/// The outcomes of one GPU's engine checks, for all threads.
template <class Outcome>
class EngineChecks {
public:
    template <class Check>
    Outcome outcome(const Stream& stream, const CheckKey& key, const Check& run_check) {
        if (const std::optional<Outcome> known = find(key)) {
            return *known;
        }
        stream.refuse_capture("a library has not been tried on these shapes");
        return keep(key, run_check());
    }

    std::optional<Outcome> find(const CheckKey& key) {
        const std::lock_guard lock(mutex_);
        const auto found = outcomes_.find(key);
        return found == outcomes_.end() ? std::nullopt : std::optional<Outcome>(std::in_place, found->second);
    }

    /// Gives the outcome that counts, which is the first.
    Outcome keep(const CheckKey& key, const Outcome& outcome) {
        const std::lock_guard lock(mutex_);
        if (outcomes_.size() == capacity) {
            outcomes_.clear();
        }
        return outcomes_.try_emplace(key, outcome).first->second;
    }

private:
    static constexpr std::size_t capacity = 4096;

    std::mutex mutex_;
    std::map<CheckKey, Outcome> outcomes_;
};

}  // namespace fluxnn::detail::cuda
