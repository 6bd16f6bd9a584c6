#pragma once

#include <fluxnn/ints.hpp>

#include <string>

namespace fluxnn {
namespace detail {
class Timed;
}

/// While one lives, it times the calling thread's kernels. On a GPU it waits for each of them.
class Profiler {
public:
    /// The calls of one kernel with one result shape, in one direction. A fused kernel's name lists its ops.
    struct Row {
        std::string op;          ///< the kernel's name
        Shape shape;             ///< of the kernel's result
        bool backward = false;   ///< whether it ran in a backward pass
        std::int64_t calls = 0;  ///< how often it ran
        double seconds = 0;      ///< the time of all those calls together
        double flops = 0;        ///< floating-point operations of products and convolutions; 0 for the rest
        bool update = false;     ///< it is an optimiser's, and so neither forward nor backward
    };

    /// Starts timing the calling thread's kernels.
    Profiler();
    /// Stops timing.
    ~Profiler();
    /// A profiler cannot be copied.
    Profiler(const Profiler&) = delete;
    /// A profiler cannot be assigned to.
    Profiler& operator=(const Profiler&) = delete;

    /// The timings so far, one for each kernel, shape and direction, the slowest first.
    std::vector<Row> rows() const;

private:
    friend class detail::Timed;

    Profiler* outer_;
    std::vector<Row> rows_;
};

/// Prints a table of the profiler's rows, with each one's share of the time and its GFLOP/s.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace fluxnn
