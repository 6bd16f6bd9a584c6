#pragma once

#include <fluxnn/walk.hpp>

#include <atomic>

namespace fluxnn::detail {

/// Notices an assignment to a model's parameter, Layer or Chain. The model may be destroyed first.
class ReplacementWatch {
public:
    explicit ReplacementWatch(ModelRef model);
    ~ReplacementWatch();
    ReplacementWatch(const ReplacementWatch&) = delete;
    ReplacementWatch& operator=(const ReplacementWatch&) = delete;

    /// The path of a part that has been replaced, or null.
    const std::string* replaced() const { return replaced_; }

private:
    friend class Replaceable;

    struct Place {
        std::uint64_t ticket;
        std::string path;
    };

    std::vector<Place> places_;
    std::atomic<const std::string*> replaced_ = nullptr;
    ReplacementWatch* next_ = nullptr;  ///< in the list of all that live
};

}  // namespace fluxnn::detail
