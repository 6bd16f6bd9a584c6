#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/real_checks.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/metrics.hpp>
#include <fluxnn/reductions.hpp>

#include <cmath>

#include "loop/verdicts.hpp"

namespace fluxnn {

using namespace detail;

std::vector<Index> detail::read_classes(std::string_view caller, const Tensor& x, Index classes) {
    check_readable(caller, x);
    std::vector<Index> found;
    for (const double value : x.to_vector<double>()) {
        if (value < 0 || value >= static_cast<double>(classes) || value != std::floor(value)) {
            throw ArgumentError(
                caller, text("class ", value, " is out of range: there are ", classes, " classes, counted from 0"));
        }
        found.push_back(static_cast<Index>(value));
    }
    return found;
}

Verdicts detail::judge(std::string_view caller, const Tensor& scores, const Tensor& target, ClassOptions options) {
    const PauseRecording pause;
    check_readable(caller, scores);
    const Index axis = class_axis(caller, options.axis, scores.rank());
    Shape samples = scores.shape();
    samples.erase(axis);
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

}  // namespace fluxnn
