#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace fluxnn {

/// A field for a layer that acts differently in training. Copies share it, and `testmode` and `trainmode` set it.
class Mode {
public:
    /// Whether a layer's mode is fixed, and to what.
    enum class Setting : std::uint8_t {
        automatic,  ///< in training mode while a tape records, and else in test mode
        train,      ///< always in training mode
        test,       ///< always in test mode
    };

    /// A new mode, which only its own copies share.
    explicit Mode(Setting setting = Setting::automatic) : setting_(std::make_shared<std::atomic<Setting>>(setting)) {}

    /// The setting. `is_training(mode)` tells what it comes to at the moment.
    Setting get() const { return *setting_; }
    /// Changes the setting, for every copy.
    void set(Setting setting) const { *setting_ = setting; }
    /// An address that is the same for copies of this mode, and differs for any other.
    const void* id() const { return setting_.get(); }

private:
    std::shared_ptr<std::atomic<Setting>> setting_;
};

}  // namespace fluxnn
