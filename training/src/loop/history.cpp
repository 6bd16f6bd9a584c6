#include <fluxnn/history.hpp>
#include <fluxnn/internal/input.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <algorithm>

namespace fluxnn {

using namespace detail;

void History::add(const std::string& name, std::int64_t step, double value) {
    auto series = std::ranges::find(series_, name, &Series::name);
    if (series == series_.end()) {
        if (!is_utf8(name) || std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
            throw ArgumentError("History", "a name is UTF-8 without control characters, but got " + quote(name));
        }
        series = series_.insert(series, {name});
    }
    auto& [own_name, points, per_point, in_last] = *series;
    if (in_last < per_point) {
        points.back() = {step, points.back().value + (value - points.back().value) / static_cast<double>(++in_last)};
        return;
    }
    if (constexpr std::size_t most = 1 << 20; points.size() == most) {
        for (std::size_t i = 0; i < most / 2; ++i) {
            points[i] = {points[2 * i + 1].step, points[2 * i].value / 2 + points[2 * i + 1].value / 2};
        }
        points.resize(most / 2);
        per_point *= 2;
    }
    points.push_back({step, value});
    in_last = 1;
}

void History::append(const History& later, std::int64_t offset) {
    const std::vector<Series> added = later.series_;  // which may be this one's
    for (const Series& series : added) {
        for (const auto& [step, value] : series.points) {
            add(series.name, step + offset, value);
        }
    }
}

std::vector<std::string> History::names() const { return transformed(series_, &Series::name); }

const std::vector<History::Point>& History::operator[](const std::string& name) const {
    const auto found = std::ranges::find(series_, name, &Series::name);
    if (found == series_.end()) {
        throw ArgumentError("History", text("it has no series ", quote(name), series_.empty() ? "" : ", only ",
                                            comma_list(series_, &Series::name)));
    }
    return found->points;
}

}  // namespace fluxnn
