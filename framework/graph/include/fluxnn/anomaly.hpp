#pragma once

namespace fluxnn {

/// While one lives, the first op on this thread whose result holds a NaN, forward or backward, is an ArgumentError that
/// names the op and its layer. Ops that only move or select values are let through. It is for finding a fault: steps
/// run op by op, and every result is read on the host.
///
///     const DetectAnomaly guard;
///     train(loss, model, data, state);
class DetectAnomaly {
public:
    /// Starts checking the calling thread's ops for NaN.
    DetectAnomaly() : DetectAnomaly(true) {}
    /// With true, starts checking the calling thread's ops for NaN. With false, suspends any outer check.
    explicit DetectAnomaly(bool enabled);
    /// Restores the setting that the thread had before.
    ~DetectAnomaly();
    /// A guard cannot be copied.
    DetectAnomaly(const DetectAnomaly&) = delete;
    /// A guard cannot be assigned to.
    DetectAnomaly& operator=(const DetectAnomaly&) = delete;

    /// Whether the calling thread's ops are being checked.
    static bool is_enabled() { return enabled_; }

private:
    static inline constinit thread_local bool enabled_ = false;

    bool was_enabled_;
};

}  // namespace fluxnn
