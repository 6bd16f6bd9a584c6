#pragma once

#include <fluxnn/error.hpp>
#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn::detail {

/// Where kernels, which cannot throw, leave word of bad data. It lives in the device's memory.
struct Fault {
    enum Kind : int { none, bad_index, bad_class, unmet_requirement, non_finite_loss, non_finite_gradient };

    int kind = none;
    Index value = 0;
    Index limit = 0;
};

/// For array `place` of an `op::CheckFinite`.
inline Fault non_finite_fault(const std::vector<std::string>* parameters, std::size_t place) {
    return {parameters != nullptr ? Fault::non_finite_gradient : Fault::non_finite_loss,
            std::bit_cast<std::intptr_t>(parameters), static_cast<Index>(place)};
}

[[noreturn]] inline void throw_fault(const Fault& fault) {
    if (fault.kind == Fault::bad_index) {
        throw ArgumentError("gather",
                            text("index ", fault.value, " is out of range for an axis of length ", fault.limit));
    }
    if (fault.kind == Fault::unmet_requirement) {
        switch (static_cast<Requirement>(fault.value)) {
            case Requirement::scores_are_numbers:
                throw ArgumentError("onecold", "a score is NaN, so no class is the highest");
            case Requirement::logits_are_a_distribution:
                throw ArgumentError("sample_categorical",
                                    "the logits give no probabilities: one is NaN or +infinity, or all are -infinity");
            case Requirement::fits_int64:
                throw ArgumentError("OnnxModel", "a uint64 reached 2^63, which no tensor can hold");
            case Requirement::divisor_is_not_zero: throw ArgumentError("divide", "an integer was divided by 0");
            case Requirement::windows_overlap:
                throw ArgumentError("istft",
                                    "the window is 0 at some sample in every frame that covers it, so that sample is "
                                    "lost. Use a shorter hop_length, another window, or .center = true.");
            case Requirement::function_repeats:
                throw ArgumentError("jacobian",
                                    "the function gave other values when it was called again. If a layer draws random "
                                    "numbers, call testmode(model) first.");
        }
    }
    if (fault.kind == Fault::bad_class) {
        throw ArgumentError("logitcrossentropy", text("class ", fault.value, " is out of range: there are ",
                                                      fault.limit, " classes, counted from 0"));
    }
    if (fault.kind == Fault::non_finite_gradient) {
        const auto* parameters =
            std::bit_cast<const std::vector<std::string>*>(static_cast<std::intptr_t>(fault.value));
        throw ArgumentError("update", text("a gradient is not finite, or so large that its square would overflow",
                                           parameters != nullptr ? ", that of " : "",
                                           parameters != nullptr ? parameters->at(fault.limit) : "",
                                           ", so the parameters were left as they were. Look for the square root or "
                                           "logarithm of 0, lower the learning rate, or clip the gradients."));
    }
    throw ArgumentError("TrainStep",
                        "the loss is not finite, so the parameters were left as they were. Check the data for NaN, or "
                        "lower the learning rate.");
}

}  // namespace fluxnn::detail
