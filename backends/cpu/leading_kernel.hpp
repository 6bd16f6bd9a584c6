#pragma once

#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/internal/kernel.hpp>

namespace fluxnn::detail::cpu {

/// Works on another kernel's result while that is still in cache.
class Follower {
public:
    /// Called by the worker that has just finished these elements, counted in memory order.
    virtual void follow(int worker, IndexRange elements) = 0;

protected:
    ~Follower() = default;
};

/// A kernel that can say which parts of its result are done. It need not report them all.
class LeadingKernel : public Kernel {
public:
    /// How many threads do most of its work.
    virtual int workers() const = 0;
    void lead(Follower& follower) { follower_ = &follower; }

protected:
    void report(int worker, IndexRange elements) const {
        if (follower_ != nullptr && elements.begin < elements.end) {
            follower_->follow(worker, elements);
        }
    }

private:
    Follower* follower_ = nullptr;
};

}  // namespace fluxnn::detail::cpu
