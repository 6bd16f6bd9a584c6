#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/metrics.hpp>

#include <cmath>
#include <iomanip>

#include "loop/verdicts.hpp"
#include "text_table.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view caller = "ConfusionMatrix";

Index checked_classes(Index classes) {
    if (constexpr Index most = 10'000; classes < 2 || classes > most) {
        throw ArgumentError(caller, text("expected 2 to ", most, " classes, got ", classes));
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

ConfusionMatrix::ConfusionMatrix(Integer classes) : ConfusionMatrix(numbered(checked_classes(classes.value))) {}

ConfusionMatrix::ConfusionMatrix(std::vector<std::string> names) : names_(std::move(names)) {
    const Index classes = checked_classes(std::ssize(names_));
    allocating(caller, [&] { counts_.resize(classes * classes); });
}

ConfusionMatrix& ConfusionMatrix::add(const Tensor& predicted, const Tensor& target, ClassOptions options) {
    const Index classes = std::ssize(names_);
    Verdicts verdicts;
    if (is_floating(predicted.dtype())) {
        const Index axis = options.axis.value_or(1);
        if (axis >= predicted.rank() ||
            predicted.shape()[class_axis(caller, options.axis, predicted.rank())] != classes) {
            throw ShapeError(caller, text("expected scores for ", classes, " classes on axis ", axis, ", got shape ",
                                          predicted.shape(), ". For a single logit, pass logits > 0."));
        }
        verdicts = judge(caller, predicted, target, options);
    } else {
        check_shape(caller, "the target", target, predicted.shape());
        verdicts = {read_classes(caller, target, classes), read_classes(caller, predicted, classes)};
    }
    if (const auto found = std::ranges::find(verdicts.chosen, Verdicts::none); found != verdicts.chosen.end()) {
        throw ArgumentError(caller, text("sample ", found - verdicts.chosen.begin(), " has a NaN score"));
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
