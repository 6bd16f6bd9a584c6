#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace fluxnn {

/// Named series of numbers by step, such as a run's loss and its validation scores.
///
///     History history;
///     history.add("accuracy", step, 0.93);
///     std::cout << history << '\n';
///     write_svg("run.svg", history);
class History {
public:
    /// One number of a series.
    struct Point {
        std::int64_t step;  ///< the step at which it was recorded
        double value;       ///< the number, which may be NaN, and is then left out of plots
    };

    /// Adds a point to a series, which it begins if need be. A name is UTF-8 without control characters. Past 2^20
    /// points, a series keeps the means of neighbours.
    void add(const std::string& name, std::int64_t step, double value);
    /// Adds all of another history's points, `offset` steps later.
    void append(const History& later, std::int64_t offset = 0);

    /// The names of the series, in the order in which they began.
    std::vector<std::string> names() const;
    /// A series' points, in the order in which they were added. An unknown name is an ArgumentError.
    const std::vector<Point>& operator[](const std::string& name) const;

private:
    struct Series {
        std::string name;
        std::vector<Point> points{};
        std::int64_t per_point = 1;  ///< how many values a point is the mean of
        std::int64_t in_last = 1;
    };

    std::vector<Series> series_;
};

/// Prints a small plot of each series, in Braille characters.
std::ostream& operator<<(std::ostream& out, const History& history);

/// Draws a plot of each series in an SVG file, which is replaced only when the new one is whole.
void write_svg(const std::filesystem::path& path, const History& history);

}  // namespace fluxnn
