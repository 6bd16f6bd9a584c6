// A History as text for a terminal, and as SVG.
#include <fluxnn/history.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/os/terminal.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>

namespace fluxnn {

using namespace detail;

namespace {

/// A series as a line through the unit square. The points that fall in one column become their mean.
class Curve {
public:
    Curve(std::string name, const std::vector<History::Point>& all, int columns) : title(std::move(name)) {
        std::vector<History::Point> points = all;
        std::erase_if(points, [](const History::Point& point) { return !std::isfinite(point.value); });
        title += points.size() < all.size() ? text(" (", all.size() - points.size(), " not finite)") : "";
        if (points.empty()) {
            return;
        }
        const auto [first, last] = std::ranges::minmax(points, {}, &History::Point::step);
        steps = {first.step, last.step};
        const double span = static_cast<double>(last.step) - static_cast<double>(first.step);
        std::map<double, std::pair<double, double>> means;  // by column, with their counts
        for (const auto& [step, value] : points) {
            const double across = span > 0 ? (static_cast<double>(step) - static_cast<double>(first.step)) / span : 0.5;
            auto& [mean, count] = means[std::round(across * (columns - 1)) / (columns - 1)];
            ++count;
            mean += value / count - mean / count;
        }
        for (const auto& [across, mean] : means) {
            line.push_back({across, mean.first});
        }
        scale();
    }

    /// The value at a height from 0 to 1.
    std::string label(double height) const {
        const double value = low_ * (1 - height) + high_ * height;
        return text(std::setprecision(digits_), is_logarithmic_ ? std::exp(value) : value);
    }

    struct Place {
        double across;
        double up;
    };

    std::string title;
    std::array<std::int64_t, 2> steps{};
    std::vector<Place> line;

private:
    void scale() {
        const auto [lowest, highest] = std::ranges::minmax(line, {}, &Place::up);
        is_logarithmic_ = lowest.up > 0 && highest.up > 100 * lowest.up;
        title += is_logarithmic_ ? " (log scale)" : "";
        const auto scaled = [&](double value) { return is_logarithmic_ ? std::log(value) : value; };
        low_ = scaled(lowest.up);
        high_ = scaled(highest.up);
        const double half_range = high_ / 2 - low_ / 2;  // which cannot overflow
        for (Place& place : line) {
            place.up = half_range > 0 ? (scaled(place.up) / 2 - low_ / 2) / half_range : 0.5;
        }
        if (half_range > 0 && !is_logarithmic_) {  // enough to tell the labels apart
            const double size = std::max(std::abs(low_), std::abs(high_));
            digits_ = static_cast<int>(std::clamp(std::ceil(std::log10(size / half_range)) + 2, 3.0, 15.0));
        }
    }

    bool is_logarithmic_ = false;
    double low_ = 0;
    double high_ = 0;
    int digits_ = 3;
};

/// Each character has 2 by 4 dots, whose bits are added to U+2800.
std::vector<std::string> in_braille(const Curve& curve, int columns, int rows) {
    constexpr std::array<std::array<int, 2>, 4> bits{{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}};
    std::vector<std::vector<int>> cells(rows, std::vector<int>(columns));
    for (std::size_t i = 0; i < curve.line.size(); ++i) {
        const Curve::Place from = curve.line[i > 0 ? i - 1 : 0];
        const Curve::Place to = curve.line[i];
        const int dots = 2 * columns + 4 * rows;  // no line is longer
        for (int dot = 0; dot <= dots; ++dot) {
            const double share = static_cast<double>(dot) / dots;
            const auto x = std::lround(std::lerp(from.across, to.across, share) * (2 * columns - 1));
            const auto y = std::lround((1 - std::lerp(from.up, to.up, share)) * (4 * rows - 1));
            cells[y / 4][x / 2] |= bits.at(y % 4).at(x % 2);
        }
    }
    std::vector<std::string> lines;
    for (const std::vector<int>& row : cells) {
        std::string& line = lines.emplace_back();
        for (const int cell : row) {
            line += cell == 0 ? " "
                              : std::string{'\xE2', static_cast<char>(0xA0 | cell >> 6),
                                            static_cast<char>(0x80 | (cell & 0x3F))};
        }
        line.erase(line.find_last_not_of(' ') + 1);
    }
    return lines;
}

std::string escaped_for_xml(std::string_view words) {
    std::string escaped;
    for (const char c : words) {
        escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
    }
    return escaped;
}

constexpr int picture_width = 720;
constexpr int panel_height = 260;

std::string svg_panel(const std::string& name, const std::vector<History::Point>& points, std::size_t place) {
    constexpr int left = 90;
    constexpr int top = 36;
    constexpr int width = picture_width - left - 30;
    constexpr int height = panel_height - top - 44;
    const Curve curve(name, points, width + 1);
    std::string svg = text("<g transform='translate(", left, ' ', place * panel_height + top, ")'>\n");
    const auto write = [&](double x, double y, const char* anchor, const std::string& words) {
        svg += text("<text x='", x, "' y='", y, "' text-anchor='", anchor, "'>", escaped_for_xml(words), "</text>\n");
    };
    write(0, -14, "start", curve.title);
    if (!curve.line.empty()) {
        for (const double up : {0.0, 0.25, 0.5, 0.75, 1.0}) {
            svg += text("<path d='M0 ", (1 - up) * height, 'h', width, "' stroke='#ddd'/>\n");
            write(-8, (1 - up) * height + 4, "end", curve.label(up));
        }
        write(0, height + 20, "start", text(curve.steps[0]));
        write(width / 2.0, height + 20, "middle", "step");
        write(width, height + 20, "end", text(curve.steps[1]));
    }
    std::string corners;
    for (const auto& [across, up] : curve.line) {
        corners += text(across * width, ',', (1 - up) * height, ' ');
        if (constexpr std::size_t few = 50; curve.line.size() <= few) {
            svg += text("<circle cx='", across * width, "' cy='", (1 - up) * height, "' r='3' fill='#1f6fb5'/>\n");
        }
    }
    return svg + "<polyline points='" + corners + "' fill='none' stroke='#1f6fb5' stroke-width='1.5'/>\n</g>\n";
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const History& history) {
    constexpr int rows = 8;
    const int columns = std::clamp(static_cast<int>(os::terminal_columns(&out).value_or(80)) - 16, 10, 60);
    std::string plots;
    for (const std::string& name : history.names()) {
        const Curve curve(name, history[name], 2 * columns);
        plots += (plots.empty() ? "" : "\n\n") + curve.title;
        if (curve.line.empty()) {
            continue;
        }
        const std::array labels{curve.label(1), curve.label(0)};
        const std::size_t margin = std::max({labels[0].size(), labels[1].size(), std::size_t{7}});
        int row = 0;
        for (const std::string& line : in_braille(curve, columns, rows)) {
            const std::string label = row == 0 ? labels[0] : row == rows - 1 ? labels[1] : "";
            plots += text('\n', std::string(margin - label.size(), ' '), label, " |", line);
            ++row;
        }
        const std::string first = text("step ", curve.steps[0]);
        plots += text('\n', std::string(margin + 2, ' '), first, ' ',
                      std::setw(std::max(columns - static_cast<int>(first.size()) - 1, 0)), curve.steps[1]);
    }
    os::write_utf8(out, history.names().empty() ? "an empty History" : plots);
    return out;
}

void write_svg(const std::filesystem::path& path, const History& history) {
    const std::vector<std::string> names = history.names();
    const std::size_t height = std::max<std::size_t>(names.size(), 1) * panel_height;
    std::string svg =
        text("<svg xmlns='http://www.w3.org/2000/svg' width='", picture_width, "' height='", height, "' viewBox='0 0 ",
             picture_width, ' ', height, "' font-family='sans-serif' font-size='13'>\n",
             "<rect width='100%' height='100%' fill='white'/>\n");
    for (std::size_t i = 0; i < names.size(); ++i) {
        svg += svg_panel(names[i], history[names[i]], i);
    }
    os::OutputFile file(path);
    file.write(svg + "</svg>\n");
    file.commit();
}

}  // namespace fluxnn
