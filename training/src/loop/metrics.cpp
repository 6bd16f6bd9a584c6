#include <fluxnn/creation.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/metrics.hpp>
#include <fluxnn/reductions.hpp>

#include <cmath>
#include <iomanip>

#include "text_table.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// What a model chose for each sample, beside what it should have chosen.
struct Verdicts {
    static constexpr Index none = -1;  ///< what a sample with a NaN score chose

    std::vector<Index> wanted;
    std::vector<Index> chosen;
};

/// The values of `x`, each of which must be a class.
std::vector<Index> read_classes(std::string_view caller, const Tensor& x, Index classes) {
    check_readable(caller, x);
    return transformed(x.to_vector<double>(), [&](double value) {
        if (value < 0 || value >= static_cast<double>(classes) || value != std::floor(value)) {
            throw ArgumentError(
                caller, text("class ", value, " is out of range: there are ", classes, " classes, counted from 0"));
        }
        return static_cast<Index>(value);
    });
}

/// `target` holds int64 classes, or is one-hot and shaped like `scores`.
Verdicts judge(std::string_view caller, const Tensor& scores, const Tensor& target, ClassOptions options) {
    const PauseRecording pause;
    check_readable(caller, scores);
    const Index axis = class_axis(caller, options.axis, scores.rank());
    const Shape samples = without_axis(scores.shape(), axis);
    const bool one_hot = target.shape() == scores.shape();
    if (!one_hot) {
        if (target.shape() != samples) {
            throw ShapeError(caller,
                             text("for scores of shape ", scores.shape(), " expected classes of shape ", samples,
                                  " or a one-hot target shaped like the scores, got shape ", target.shape()));
        }
        check_dtype(caller, "the classes", target, DType::int64);
    }
    if (element_count(samples) == 0) {
        return {};
    }
    const Index classes = scores.shape()[axis];
    if (classes < 2) {
        throw ShapeError(caller, text("expected at least 2 classes on axis ", axis, ", got shape ", scores.shape(),
                                      ". For a single logit, compare logits > 0 with the target."));
    }
    if (one_hot && !(min(max(target, axis)).item<double>() > 0)) {
        throw ArgumentError(caller, "the one-hot target of a sample holds NaN or marks no class");
    }
    Verdicts verdicts{read_classes(caller, one_hot ? argmax(target, axis) : target, classes),
                      argmax(scores, axis).to_vector<Index>()};
    const std::vector<double> highest = max(scores, axis).to_vector<double>();
    for (std::size_t i = 0; i < highest.size(); ++i) {
        verdicts.chosen[i] = std::isnan(highest[i]) ? Verdicts::none : verdicts.chosen[i];
    }
    return verdicts;
}

constexpr std::string_view matrix_name = "ConfusionMatrix";

Index checked_classes(Index classes) {
    if (constexpr Index most = 10'000; classes < 2 || classes > most) {
        throw ArgumentError(matrix_name, text("expected 2 to ", most, " classes, got ", classes));
    }
    return classes;
}

std::vector<std::string> numbered(Index classes) {
    std::vector<std::string> names(classes);
    for (Index i = 0; i < classes; ++i) {
        names[i] = std::to_string(i);
    }
    return names;
}

/// A fraction for each class: its right answers, over the sum of its row or of its column.
Tensor right_fractions(const std::vector<Index>& counts, Index classes, bool of_rows) {
    std::vector<double> fractions(classes);
    for (Index i = 0; i < classes; ++i) {
        double total = 0;
        for (Index j = 0; j < classes; ++j) {
            total += counts[of_rows ? i * classes + j : j * classes + i];
        }
        fractions[i] = total > 0 ? counts[i * classes + i] / total : NAN;
    }
    return tensor<double>({classes}, fractions);
}

std::string percentage(double fraction) {
    return std::isnan(fraction) ? "-" : text(std::fixed, std::setprecision(1), 100 * fraction, '%');
}

}  // namespace

double accuracy(const Tensor& scores, const Tensor& target, ClassOptions options) {
    const auto [wanted, chosen] = judge("accuracy", scores, target, options);
    double right = 0;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        right += chosen[i] == wanted[i] ? 1 : 0;
    }
    return wanted.empty() ? NAN : right / static_cast<double>(wanted.size());
}

EarlyStopping::EarlyStopping(Integer delay, const EarlyStoppingOptions& options)
    : delay_(delay.value),
      options_(options),
      best_(options.init_score.value_or(options.maximise ? -HUGE_VAL : HUGE_VAL)) {
    check_at_least("early_stopping", "delay", delay_, 1);
    check_not_negative("early_stopping", "min_dist", options.min_dist);
    if (std::isnan(best_)) {
        throw ArgumentError("early_stopping", "init_score is NaN");
    }
}

bool EarlyStopping::operator()(double score) {
    improved_ = (options_.maximise ? score - best_ : best_ - score) > options_.min_dist;
    best_ = improved_ ? score : best_;
    waited_ = improved_ ? 0 : waited_ + 1;
    return waited_ >= delay_;
}

ConfusionMatrix::ConfusionMatrix(Integer classes) : ConfusionMatrix(numbered(checked_classes(classes.value))) {}

ConfusionMatrix::ConfusionMatrix(std::vector<std::string> names) : names_(std::move(names)) {
    const Index classes = checked_classes(std::ssize(names_));
    allocating(matrix_name, [&] { counts_.resize(classes * classes); });
}

ConfusionMatrix& ConfusionMatrix::add(const Tensor& predicted, const Tensor& target, ClassOptions options) {
    const Index classes = std::ssize(names_);
    Verdicts verdicts;
    if (is_floating(predicted.dtype())) {
        const Index axis = options.axis.value_or(1);
        if (axis >= predicted.rank() ||
            predicted.shape()[class_axis(matrix_name, options.axis, predicted.rank())] != classes) {
            throw ShapeError(matrix_name,
                             text("expected scores for ", classes, " classes on axis ", axis, ", got shape ",
                                  predicted.shape(), ". For a single logit, pass logits > 0."));
        }
        verdicts = judge(matrix_name, predicted, target, options);
    } else {
        check_shape(matrix_name, "the target", target, predicted.shape());
        verdicts = {read_classes(matrix_name, target, classes), read_classes(matrix_name, predicted, classes)};
    }
    if (const auto found = std::ranges::find(verdicts.chosen, Verdicts::none); found != verdicts.chosen.end()) {
        throw ArgumentError(matrix_name, text("sample ", found - verdicts.chosen.begin(), " has a NaN score"));
    }
    for (std::size_t i = 0; i < verdicts.wanted.size(); ++i) {
        ++counts_[verdicts.wanted[i] * classes + verdicts.chosen[i]];
    }
    return *this;
}

Tensor ConfusionMatrix::counts() const { return tensor<Index>({names_.size(), names_.size()}, counts_); }
Tensor ConfusionMatrix::recall() const { return right_fractions(counts_, std::ssize(names_), true); }
Tensor ConfusionMatrix::precision() const { return right_fractions(counts_, std::ssize(names_), false); }

double ConfusionMatrix::accuracy() const {
    double right = 0;
    double total = 0;
    for (std::size_t i = 0; i < counts_.size(); ++i) {
        right += i % (names_.size() + 1) == 0 ? counts_[i] : 0;
        total += counts_[i];
    }
    return total > 0 ? right / total : NAN;
}

std::ostream& operator<<(std::ostream& out, const ConfusionMatrix& matrix) {
    const std::vector<std::string>& names = matrix.names_;
    const std::vector<std::string> numbers = numbered(std::ssize(names));
    constexpr std::size_t room_for_names = 60;
    std::size_t width = 0;
    std::ranges::for_each(names, [&](const std::string& name) { width += width_of(name); });
    const bool by_number = width > room_for_names && names != numbers;

    TextRow header = by_number ? numbers : names;
    header.insert(header.begin(), "true \\ predicted");
    header.emplace_back("recall");
    std::vector<TextRow> rows{header};
    TextRow footer{"precision"};
    const std::vector<double> recall = matrix.recall().to_vector<double>();
    const std::vector<double> precision = matrix.precision().to_vector<double>();
    for (std::size_t i = 0; i < names.size(); ++i) {
        TextRow& row = rows.emplace_back(1, by_number ? numbers[i] + ' ' + names[i] : names[i]);
        for (std::size_t j = 0; j < names.size(); ++j) {
            row.push_back(std::to_string(matrix.counts_[i * names.size() + j]));
        }
        row.push_back(percentage(recall[i]));
        footer.push_back(percentage(precision[i]));
    }
    rows.push_back(footer);
    print_aligned(out, rows, 1);
    return out;
}

}  // namespace fluxnn
