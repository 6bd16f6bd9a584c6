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
    DetectAnomaly() : DetectAnomaly(true) {}
    /// With false, it suspends any outer one.
    explicit DetectAnomaly(bool enabled);
    ~DetectAnomaly();
    DetectAnomaly(const DetectAnomaly&) = delete;
    DetectAnomaly& operator=(const DetectAnomaly&) = delete;

    /// Whether the calling thread's ops are being checked.
    static bool is_enabled() { return enabled_; }

private:
    static inline constinit thread_local bool enabled_ = false;

    bool was_enabled_;
};

}  // namespace fluxnn
