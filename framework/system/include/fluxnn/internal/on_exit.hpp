#pragma once

namespace fluxnn::detail {

/// Calls a function when its scope ends, however that happens.
template <class Cleanup>
class OnExit {
public:
    explicit OnExit(Cleanup cleanup) : cleanup_(cleanup) {}
    ~OnExit() { cleanup_(); }
    OnExit(const OnExit&) = delete;
    OnExit& operator=(const OnExit&) = delete;

private:
    Cleanup cleanup_;
};

}  // namespace fluxnn::detail
