// Losses take (prediction, target), of one shape and element type: they never broadcast. 0 log 0 counts as 0.
#pragma once

#include <fluxnn/softmax.hpp>

namespace fluxnn {

/// What a loss does with its values for each element or observation.
enum class Agg : std::uint8_t { mean, sum, none };

struct LossOptions {
    Agg agg = Agg::mean;
};

struct LogLossOptions {
    Agg agg = Agg::mean;
    std::optional<double> eps{};  ///< added inside logarithms; by default the type's machine epsilon
};

struct HuberOptions {
    Agg agg = Agg::mean;
    double delta = 1;
};

struct CrossEntropyOptions {
    Agg agg = Agg::mean;
    std::optional<std::int64_t> axis{};  ///< of the classes, as in ClassOptions
    std::optional<double> eps{};
};

struct LogitCrossEntropyOptions {
    Agg agg = Agg::mean;
    std::optional<std::int64_t> axis{};  ///< of the classes, as in ClassOptions
    /// One for each class. With int64 targets, the mean divides by the sum of the targets' weights.
    Tensor class_weights{};
    /// An int64 target that counts for nothing.
    std::optional<std::int64_t> ignore_index{};
    /// The share of each target that is divided among all classes.
    double label_smoothing = 0;
};

struct FocalOptions {
    Agg agg = Agg::mean;
    std::optional<std::int64_t> axis{};  ///< of the classes, as in ClassOptions
    double gamma = 2;
    std::optional<double> eps{};
};

struct BinaryFocalOptions {
    Agg agg = Agg::mean;
    double gamma = 2;
    std::optional<double> eps{};
};

struct ContrastiveOptions {
    Agg agg = Agg::mean;
    double margin = 1;
};

struct DiceOptions {
    double smooth = 1;
};

struct TverskyOptions {
    double beta = 0.7;  ///< the weight of false positives; false negatives get the rest
};

struct CtcOptions {
    Agg agg = Agg::mean;         ///< the mean first divides each loss by its target's length, as PyTorch's does
    Tensor lengths{};            ///< int64 (N): the steps of each sequence; T unless given
    Tensor target_lengths{};     ///< int64 (N): the labels of each target; S unless given
    std::int64_t blank = -1;     ///< the class that stands for no label: the last, as in Flux. PyTorch's is 0
    bool zero_infinity = false;  ///< a target that does not fit into its sequence costs 0, and not infinity
};

/// |p - y|.
Tensor mae(const Tensor& p, const Tensor& y, LossOptions options = {});
/// (p - y)².
Tensor mse(const Tensor& p, const Tensor& y, LossOptions options = {});
/// log((p + eps) / (y + eps))².
Tensor msle(const Tensor& p, const Tensor& y, const LogLossOptions& options = {});
/// e² / 2 while e = |p - y| is below delta, and linear from there on.
Tensor huber_loss(const Tensor& p, const Tensor& y, HuberOptions options = {});

/// -Σ y log(p + eps) over the classes, of probabilities.
Tensor crossentropy(const Tensor& p, const Tensor& y, const CrossEntropyOptions& options = {});
/// -Σ y logsoftmax(logits). The target is probabilities shaped like the logits, or int64 classes without their axis.
/// The mean of int64 classes is 0 if none is kept.
Tensor logitcrossentropy(const Tensor& logits, const Tensor& target, const LogitCrossEntropyOptions& options = {});
/// -y log(p + eps) - (1 - y) log(1 - p + eps).
Tensor binarycrossentropy(const Tensor& p, const Tensor& y, const LogLossOptions& options = {});
/// `binarycrossentropy` of sigmoid(logits), without rounding or overflow.
Tensor logitbinarycrossentropy(const Tensor& logits, const Tensor& y, LossOptions options = {});
/// Σ y log(y / (p + eps)) over the classes.
Tensor kldivergence(const Tensor& p, const Tensor& y, const CrossEntropyOptions& options = {});
/// p - y log p.
Tensor poisson_loss(const Tensor& p, const Tensor& y, LossOptions options = {});

/// max(0, 1 - p y), for y of 1 or -1.
Tensor hinge_loss(const Tensor& p, const Tensor& y, LossOptions options = {});
/// The square of `hinge_loss`.
Tensor squared_hinge_loss(const Tensor& p, const Tensor& y, LossOptions options = {});
/// -Σ y (1 - q)^gamma log q over the classes, with q = p + eps.
Tensor focal_loss(const Tensor& p, const Tensor& y, const FocalOptions& options = {});
/// -(1 - q)^gamma log q, with q = eps + the probability of the true label.
Tensor binary_focal_loss(const Tensor& p, const Tensor& y, const BinaryFocalOptions& options = {});
/// (1 - y) d² + y max(0, margin - d)², where y is 1 for a pair that should lie apart.
Tensor siamese_contrastive_loss(const Tensor& distance, const Tensor& y, ContrastiveOptions options = {});
/// 1 - (2 Σ p y + smooth) / (Σ p² + Σ y² + smooth), over all elements.
Tensor dice_coeff_loss(const Tensor& p, const Tensor& y, DiceOptions options = {});
/// 1 - (TP + 1) / (TP + beta FP + (1 - beta) FN + 1), over all elements.
Tensor tversky_loss(const Tensor& p, const Tensor& y, TverskyOptions options = {});

/// Connectionist temporal classification: minus the log-probability of all the ways to spell each target, which is a
/// row of the int64 (N, S), with the steps of logits or log-probabilities (N, T, classes).
///
///     ctc_loss(model(audio), letters, {.lengths = frames, .target_lengths = counts, .blank = 0});
Tensor ctc_loss(const Tensor& logits, const Tensor& targets, const CtcOptions& options = {});

/// y (1 - alpha) + alpha / classes.
Tensor label_smoothing(const Tensor& y, double alpha, ClassOptions options = {});

}  // namespace fluxnn
