#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/os/terminal.hpp>
#include <fluxnn/progress_bar.hpp>

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

namespace fluxnn {

using namespace detail;

namespace {

using Clock = std::chrono::steady_clock;

/// How many losses are kept on the device before they must be read.
constexpr Index most_pending = 1024;

/// "1:05" or "2:01:05".
std::string clock_time(double seconds) {
    const Index whole = std::llround(std::min(seconds, 1e9));
    const auto two_digits = [](Index value) { return text(value < 10 ? ":0" : ":", value); };
    return (whole < 3600 ? text(whole / 60) : text(whole / 3600, two_digits(whole / 60 % 60))) + two_digits(whole % 60);
}

/// A line that wrapped could not be redrawn, so the bar gets the room that is left, and the text is cut if it
/// `may_cut`.
std::string with_bar(const std::string& label, double done, const std::string& figures, std::size_t columns,
                     bool may_cut) {
    const Index width = std::min<Index>(30, static_cast<Index>(columns) - std::ssize(label) - std::ssize(figures) - 4);
    std::string line = label;
    if (width >= 5 && done >= 0) {
        const auto filled = static_cast<Index>(std::min(done, 1.0) * static_cast<double>(width));
        line += '[' + std::string(filled, '=') + std::string(width - filled, ' ') + "] ";
    }
    line += figures;
    std::size_t length = may_cut ? std::min(line.size(), columns - 1) : line.size();
    while (length > 0 && (line[length] & 0xC0) == 0x80) {  // not inside a UTF-8 character
        --length;
    }
    return line.substr(0, length);
}

}  // namespace

class ProgressBar::Display {
public:
    Display(Index steps, const ProgressOptions& options)
        : total_steps_(steps),
          label_(options.label.empty() ? "" : options.label + "  "),
          out_(options.out != nullptr ? options.out : &std::cout),
          style_(options.style != ProgressStyle::automatic ? options.style
                 : os::is_terminal(out_)                   ? ProgressStyle::bar
                                                           : ProgressStyle::lines),
          interval_(options.interval.value_or(style_ == ProgressStyle::bar ? 0.1 : 5)) {
        check_at_least("ProgressBar", "steps", steps, 0);
        check_not_negative("ProgressBar", "interval", interval_);
    }

    void step(const Tensor& loss, Index samples) {
        check_at_least("ProgressBar", "samples", samples, 0);
        check_readable("ProgressBar", loss);
        if (loss.size() != 1) {
            throw ShapeError("ProgressBar", text("expected the loss to be one number, got shape ", loss.shape()));
        }
        if (losses_.is_none() || losses_.device() != loss.device()) {
            collect();
            losses_ = empty({most_pending}, DType::float64, loss.device());
        }
        emit("copy", op::Copy{}, strided_view(losses_, loss.shape(), loss.strides(), std::ssize(weights_)), loss);
        weights_.push_back(samples);
        ++summary_.steps;
        if (style_ != ProgressStyle::none && elapsed() >= last_report_ + interval_) {
            collect();
            report(false);
        } else if (std::ssize(weights_) == most_pending) {
            collect();
        }
    }

    TrainSummary finish(const std::function<Scores()>& validation) {
        collect();
        TrainSummary summary = summary_;
        std::string shown;
        for (const auto& [given, score] : validation ? validation() : Scores()) {
            const std::string name = given == "loss" ? "validation loss" : given;
            summary.history.add(name, summary.steps, score);
            shown += text("  ", name, ' ', std::setprecision(4), std::showpoint, score);
        }
        report(true, shown);
        return summary;
    }

    void end_line() {
        if (std::exchange(line_is_open_, false)) {
            *out_ << '\n' << std::flush;
        }
    }

private:
    double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

    /// Reads the pending losses, which waits for the device.
    void collect() {
        const std::vector<Index> weights = std::exchange(weights_, {});
        if (!weights.empty()) {
            const std::vector<double> losses = sliced_view(losses_, 0, 0, std::ssize(weights)).to_vector<double>();
            for (std::size_t i = 0; i < weights.size(); ++i) {
                weighted_loss_ += weights[i] > 0 ? losses[i] * static_cast<double>(weights[i]) : 0;
                summary_.samples += weights[i];
                summary_.history.add("loss", ++collected_, losses[i]);
            }
        }
        summary_.loss = summary_.samples > 0 ? weighted_loss_ / static_cast<double>(summary_.samples) : NAN;
        summary_.seconds = elapsed();
    }

    std::string figures(bool last, const std::string& scores) const {
        const auto& [loss, steps, samples, seconds, history] = summary_;
        const double rate = static_cast<double>(samples) / std::max(seconds, 1e-9);
        const std::string line = text(steps, total_steps_ > 0 ? text('/', total_steps_) : " steps", "  loss ",
                                      std::setprecision(4), std::showpoint, loss, std::noshowpoint, scores, std::fixed,
                                      std::setprecision(rate < 10 ? 2 : 0), "  ", rate, " samples/s  ");
        if (last || total_steps_ == 0) {
            return line + "in " + clock_time(seconds);
        }
        const auto left = static_cast<double>(std::max<Index>(total_steps_ - steps, 0));
        return line + clock_time(seconds * left / static_cast<double>(steps)) + " left";
    }

    void report(bool last, const std::string& scores = "") {
        last_report_ = summary_.seconds;
        if (style_ == ProgressStyle::lines) {
            *out_ << label_ + figures(last, scores) + '\n' << std::flush;
        } else if (style_ == ProgressStyle::bar) {
            const double done = total_steps_ > 0 ? static_cast<double>(summary_.steps) / total_steps_ : -1;
            const std::string line =
                with_bar(label_, done, figures(last, scores), os::terminal_columns(out_).value_or(80), scores.empty());
            *out_ << '\r' + line + "\x1b[K" << std::flush;
            line_is_open_ = true;
        }
        if (last) {
            end_line();
        }
    }

    Index total_steps_;
    std::string label_;
    std::ostream* out_;
    ProgressStyle style_;
    double interval_;
    Clock::time_point start_ = Clock::now();
    double last_report_ = 0;
    bool line_is_open_ = false;
    Tensor losses_;               ///< those not yet read come first
    std::vector<Index> weights_;  ///< their numbers of samples
    Index collected_ = 0;
    double weighted_loss_ = 0;
    TrainSummary summary_;
};

ProgressBar::ProgressBar(Index steps, const ProgressOptions& options)
    : display_(std::make_unique<Display>(steps, options)) {}
ProgressBar::~ProgressBar() { display_->end_line(); }
void ProgressBar::step(const Tensor& loss, Index samples) { display_->step(loss, samples); }
TrainSummary ProgressBar::finish(const std::function<Scores()>& validation) { return display_->finish(validation); }

}  // namespace fluxnn
