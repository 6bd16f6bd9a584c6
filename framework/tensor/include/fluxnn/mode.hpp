#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace fluxnn {

/// A field for a layer that acts differently in training. Copies share it, and `testmode` and `trainmode` set it.
class Mode {
public:
    enum class Setting : std::uint8_t { automatic, train, test };

    explicit Mode(Setting setting = Setting::automatic) : setting_(std::make_shared<std::atomic<Setting>>(setting)) {}

    Setting get() const { return *setting_; }
    void set(Setting setting) const { *setting_ = setting; }
    /// Shared by copies.
    const void* id() const { return setting_.get(); }

private:
    std::shared_ptr<std::atomic<Setting>> setting_;
};

}  // namespace fluxnn
