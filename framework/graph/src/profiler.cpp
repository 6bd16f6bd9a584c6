#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/profiler.hpp>

#include <iomanip>

#include "timed.hpp"

namespace fluxnn {

Profiler::Profiler() : outer_(detail::context.profiler) {
    detail::stop_capturing();  // inside a step, its ops would run only after it is gone
    detail::context.profiler = this;
}

Profiler::~Profiler() { detail::context.profiler = outer_; }

std::vector<Profiler::Row> Profiler::rows() const {
    std::vector<Row> sorted = rows_;
    std::ranges::sort(sorted, std::greater(), &Row::seconds);
    return sorted;
}

std::ostream& operator<<(std::ostream& out, const Profiler& profiler) {
    using std::setw;
    const auto line = [&](const auto& op, const auto& pass, const auto& shape, const auto&... figures) {
        out << detail::text(std::left, setw(24), op, setw(10), pass, setw(22), shape)
            << (detail::text(std::fixed, std::setprecision(2), setw(10), figures) + ...) << '\n';
    };
    const std::vector<Profiler::Row> rows = profiler.rows();
    double total = 0;
    for (const Profiler::Row& row : rows) {
        total += row.seconds;
    }
    line("op", "pass", "result", "calls", "ms", "%", "GFLOP/s");
    for (const Profiler::Row& row : rows) {
        constexpr std::size_t longest = 23;
        out << (row.op.size() > longest ? row.op + '\n' : "");
        line(row.op.size() > longest ? "" : row.op,
             row.backward ? "backward"
             : row.update ? "update"
                          : "forward",
             detail::text(row.shape), row.calls, row.seconds * 1e3, 100 * row.seconds / total,
             row.flops > 0 ? detail::text(std::fixed, std::setprecision(1), row.flops / row.seconds / 1e9) : "");
    }
    line("total", "", "", "", total * 1e3);
    return out;
}

detail::Timed::Timed(Device device) : device_(device), on_(detail::context.profiler != nullptr) {
    if (on_) {
        synchronize(device);
        start_ = std::chrono::steady_clock::now();
    }
}

void detail::Timed::report(std::string_view op, const Shape& shape, Phase phase, double flops) const {
    synchronize(device_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    const Profiler::Row fresh{
        .op = std::string(op), .shape = shape, .backward = phase == Phase::backward, .update = phase == Phase::update};
    std::vector<Profiler::Row>& rows = detail::context.profiler->rows_;
    const auto key = [](const Profiler::Row& row) { return std::tie(row.op, row.shape, row.backward, row.update); };
    const auto found = std::ranges::find(rows, key(fresh), key);
    Profiler::Row& row = found != rows.end() ? *found : rows.emplace_back(fresh);
    ++row.calls;
    row.seconds += elapsed.count();
    row.flops += flops;
}

}  // namespace fluxnn
