#pragma once

#include <fluxnn/history.hpp>
#include <fluxnn/tensor.hpp>

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace fluxnn {

/// How a ProgressBar reports.
enum class ProgressStyle : std::uint8_t {
    automatic,  ///< a bar on a terminal, else lines
    bar,        ///< one line, redrawn in place
    lines,      ///< plain lines, for a pipe or a log
    none,       ///< prints nothing
};

/// What a ProgressBar prints, where and how often. `train` takes them as `.progress`.
struct ProgressOptions {
    std::string label{};                             ///< text at the start of the line
    ProgressStyle style = ProgressStyle::automatic;  ///< by default a bar on a terminal, and else plain lines
    std::ostream* out = nullptr;                     ///< where it prints; by default the standard output
    std::optional<double> interval{};  ///< seconds between reports: by default 0.1 for a bar, and 5 for lines
};

/// A model's scores by name, as in `Scores{{"accuracy", 0.93}}`.
using Scores = std::map<std::string, double>;

/// What the passes over the data came to.
struct TrainSummary {
    double loss = 0;           ///< the mean of the last pass's losses, weighted by their samples; NaN without any
    std::int64_t steps = 0;    ///< the batches of all passes together
    std::int64_t samples = 0;  ///< the observations of all passes together
    double seconds = 0;        ///< the time of all passes together, without validation
    History history{};         ///< each step's "loss", and the validation's scores, by the count of steps so far
};

/// Shows the mean loss so far, the samples a second and the time left. Losses stay on their device until a report
/// is due, so it does not wait at every step.
class ProgressBar {
public:
    /// A bar for a loop of this many steps, or 0 if that is not known.
    explicit ProgressBar(std::int64_t steps, const ProgressOptions& options = {});
    /// Ends the bar's line if `finish` was not reached.
    ~ProgressBar();
    /// A bar cannot be copied.
    ProgressBar(const ProgressBar&) = delete;
    /// A bar cannot be assigned to.
    ProgressBar& operator=(const ProgressBar&) = delete;

    /// Counts a step with this loss, a single value, and this many samples.
    void step(const Tensor& loss, std::int64_t samples);
    /// Waits for the device, calls `validation` if there is one, and prints the last line with its scores. One that is
    /// named "loss" becomes "validation loss".
    TrainSummary finish(const std::function<Scores()>& validation = {});

private:
    class Display;
    std::unique_ptr<Display> display_;
};

}  // namespace fluxnn
