/// \file
/// Judging a model, and deciding when to stop.
#pragma once

#include <fluxnn/softmax.hpp>

#include <string>

namespace fluxnn {

/// The fraction of the samples whose highest score is at the right class. `target` holds int64 classes, or is one-hot
/// and shaped like `scores`. A sample with a NaN score is wrong, and no samples give NaN. It waits for the device.
double accuracy(const Tensor& scores, const Tensor& target, ClassOptions options = {});

/// Counts how often each class was taken for each other, over any number of batches, for up to 10,000 classes.
///
///     ConfusionMatrix confusion({"cat", "dog", "bird"});
///     for (const auto& [x, y] : batches) confusion.add(model(x), y);
///     std::cout << confusion << '\n';
class ConfusionMatrix {
public:
    /// No counts yet, for this many classes, which print as their numbers.
    explicit ConfusionMatrix(Integer classes);
    /// No counts yet, for a class of each of these names.
    explicit ConfusionMatrix(std::vector<std::string> names);

    /// Counts a batch: floating scores with int64 classes or a one-hot target, or integer or bool classes with a target
    /// of their shape. It waits for the device. A NaN score is an ArgumentError, and a call that throws counts nothing.
    ConfusionMatrix& add(const Tensor& predicted, const Tensor& target, ClassOptions options = {});

    /// The counts as int64 on the CPU, with a row for each true class and a column for each predicted one.
    Tensor counts() const;
    /// For each class, the float64 fraction of its samples that were found. It is NaN if there were none.
    Tensor recall() const;
    /// For each class, the float64 fraction of the predictions of it that were right. It is NaN if there were none.
    Tensor precision() const;
    /// The fraction of all samples that were right. No samples give NaN.
    double accuracy() const;

    /// Prints the counts as a table, with the recall and the precision at its edges.
    friend std::ostream& operator<<(std::ostream& out, const ConfusionMatrix& matrix);

private:
    std::vector<std::string> names_;
    std::vector<std::int64_t> counts_;
};

/// What counts as a better score for EarlyStopping.
struct EarlyStoppingOptions {
    bool maximise = false;               ///< higher scores are better, as for an accuracy
    std::optional<double> init_score{};  ///< the score to beat; by default the first one is the best so far
    double min_dist = 0;                 ///< a score counts as better if it beats the best by more than this
};

/// Watches a score, and says when it has not got better for `delay` calls in a row.
class EarlyStopping {
public:
    /// Says to stop once the score has not got better for `delay` calls in a row.
    explicit EarlyStopping(Integer delay, const EarlyStoppingOptions& options = {});

    /// Takes the latest score, and returns whether to stop. NaN is never better.
    bool operator()(double score);
    /// Takes the latest score as a tensor of one element, and returns whether to stop. NaN is never better.
    bool operator()(const Tensor& score) { return (*this)(score.item<double>()); }
    /// Whether the latest score was the best so far: the time to keep a copy of the model.
    bool improved() const { return improved_; }

private:
    std::int64_t delay_;
    EarlyStoppingOptions options_;
    double best_;
    std::int64_t waited_ = 0;
    bool improved_ = false;
};

/// Flux's form of EarlyStopping: a function that passes its arguments to `score`, and returns whether the score has not
/// got better for `delay` calls in a row.
template <class F>
auto early_stopping(F score, Integer delay, const EarlyStoppingOptions& options = {}) {
    return [score = std::move(score), stop = EarlyStopping(delay, options)](const auto&... arguments) mutable {
        return stop(score(arguments...));
    };
}

}  // namespace fluxnn
