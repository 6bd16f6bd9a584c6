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
        std::string op;
        Shape shape;
        bool backward = false;
        std::int64_t calls = 0;
        double seconds = 0;
        double flops = 0;     ///< of products and convolutions; 0 for the rest
        bool update = false;  ///< it is an optimiser's, and so neither forward nor backward
    };

    Profiler();
    ~Profiler();
    Profiler(const Profiler&) = delete;
    Profiler& operator=(const Profiler&) = delete;

    /// The slowest first.
    std::vector<Row> rows() const;

private:
    friend class detail::Timed;

    Profiler* outer_;
    std::vector<Row> rows_;
};

/// A table of the rows, with each one's share of the time and its GFLOP/s.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace fluxnn
