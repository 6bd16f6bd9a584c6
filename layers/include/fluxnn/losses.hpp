// Losses take (prediction, target), of one shape and element type: they never broadcast. 0 log 0 counts as 0.
#pragma once

#include <fluxnn/softmax.hpp>

namespace fluxnn {

/// What a loss does with its values for each element or observation.
enum class Agg : std::uint8_t {
    mean,  ///< returns the mean of the values, as a scalar
    sum,   ///< returns the sum of the values, as a scalar
    none,  ///< returns the value of each element or observation
};

/// The options of a loss that has nothing to set but its aggregation.
struct LossOptions {
    Agg agg = Agg::mean;  ///< whether to return the mean, the sum or every value
};

/// The options of `msle` and `binarycrossentropy`.
struct LogLossOptions {
    Agg agg = Agg::mean;          ///< whether to return the mean, the sum or every value
    std::optional<double> eps{};  ///< added inside logarithms; by default the type's machine epsilon
};

/// The options of `huber_loss`.
struct HuberOptions {
    Agg agg = Agg::mean;  ///< whether to return the mean, the sum or every value
    double delta = 1;     ///< the size of error at which the loss turns from quadratic to linear
};

/// The options of `crossentropy` and `kldivergence`.
struct CrossEntropyOptions {
    Agg agg = Agg::mean;                 ///< whether to return the mean, the sum or every value
    std::optional<std::int64_t> axis{};  ///< where the classes are: 1 unless given. With three axes it must be given
    std::optional<double> eps{};         ///< added inside logarithms; by default the type's machine epsilon
};

/// The options of `logitcrossentropy`.
struct LogitCrossEntropyOptions {
    Agg agg = Agg::mean;                 ///< whether to return the mean, the sum or every value
    std::optional<std::int64_t> axis{};  ///< where the classes are: 1 unless given. With three axes it must be given
    /// A factor for each class, or none. With int64 targets, the mean divides by the sum of the targets' weights.
    Tensor class_weights{};
    /// An int64 target that counts for nothing. With a floating target, it is an `ArgumentError`.
    std::optional<std::int64_t> ignore_index{};
    /// The share of each target that is divided among all classes.
    double label_smoothing = 0;
};

/// The options of `focal_loss`.
struct FocalOptions {
    Agg agg = Agg::mean;                 ///< whether to return the mean, the sum or every value
    std::optional<std::int64_t> axis{};  ///< where the classes are: 1 unless given. With three axes it must be given
    double gamma = 2;                    ///< how strongly easy examples are discounted; 0 gives the cross-entropy
    std::optional<double> eps{};         ///< added to the probabilities; by default the type's machine epsilon
};

/// The options of `binary_focal_loss`.
struct BinaryFocalOptions {
    Agg agg = Agg::mean;          ///< whether to return the mean, the sum or every value
    double gamma = 2;             ///< how strongly easy examples are discounted; 0 discounts none
    std::optional<double> eps{};  ///< added to the probabilities; by default the type's machine epsilon
};

/// The options of `siamese_contrastive_loss`.
struct ContrastiveOptions {
    Agg agg = Agg::mean;  ///< whether to return the mean, the sum or every value
    double margin = 1;    ///< the distance from which a pair that should lie apart costs nothing
};

/// The options of `dice_coeff_loss`.
struct DiceOptions {
    double smooth = 1;  ///< added to the numerator and the denominator, so that empty masks cost 0
};

/// The options of `tversky_loss`.
struct TverskyOptions {
    double beta = 0.7;  ///< the weight of false positives; false negatives get the rest
};

/// The options of `ctc_loss`.
struct CtcOptions {
    /// How the sequences' losses are combined. The mean first divides each by its target's length, as PyTorch's does.
    Agg agg = Agg::mean;
    Tensor lengths{};            ///< int64 (N): the steps of each sequence; T unless given
    Tensor target_lengths{};     ///< int64 (N): the labels of each target; S unless given
    std::int64_t blank = -1;     ///< the class that stands for no label: the last, as in Flux. PyTorch's is 0
    bool zero_infinity = false;  ///< a target that does not fit into its sequence costs 0, and not infinity
};

/// The absolute error `|p - y|`, averaged by default. `p` and `y` have one shape and type.
Tensor mae(const Tensor& p, const Tensor& y, LossOptions options = {});
/// The squared error `(p - y)²`, averaged by default. `p` and `y` have one shape and type.
Tensor mse(const Tensor& p, const Tensor& y, LossOptions options = {});
/// The squared logarithmic error `log((p + eps) / (y + eps))²`, averaged by default. `p` and `y` have one shape and
/// type.
Tensor msle(const Tensor& p, const Tensor& y, const LogLossOptions& options = {});
/// Huber's loss, averaged by default: `e² / 2` while `e = |p - y|` is below delta, and `delta (e - delta / 2)` from
/// there on. `p` and `y` have one shape and type.
Tensor huber_loss(const Tensor& p, const Tensor& y, HuberOptions options = {});

/// The cross-entropy of probabilities, `-Σ y log(p + eps)` over the classes, averaged by default. `p` and `y` have one
/// shape and type.
Tensor crossentropy(const Tensor& p, const Tensor& y, const CrossEntropyOptions& options = {});
/// The cross-entropy of logits, `-Σ y logsoftmax(logits)` over the classes, averaged by default. The target is
/// probabilities shaped like the logits, or int64 classes without their axis. The mean of int64 classes is 0 if none is
/// kept, and a class out of range is an `ArgumentError`.
Tensor logitcrossentropy(const Tensor& logits, const Tensor& target, const LogitCrossEntropyOptions& options = {});
/// The binary cross-entropy of probabilities, `-y log(p + eps) - (1 - y) log(1 - p + eps)`, averaged by default. `p`
/// and `y` have one shape and type.
Tensor binarycrossentropy(const Tensor& p, const Tensor& y, const LogLossOptions& options = {});
/// The binary cross-entropy of `sigmoid(logits)`, without rounding or overflow, and averaged by default. `logits` and
/// `y` have one shape and type.
Tensor logitbinarycrossentropy(const Tensor& logits, const Tensor& y, LossOptions options = {});
/// The Kullback-Leibler divergence `Σ y log(y / (p + eps))` over the classes, averaged by default. `p` and `y` are
/// probabilities of one shape and type.
Tensor kldivergence(const Tensor& p, const Tensor& y, const CrossEntropyOptions& options = {});
/// The Poisson loss `p - y log p` of rates `p` for counts `y`, averaged by default. Both have one shape and type.
Tensor poisson_loss(const Tensor& p, const Tensor& y, LossOptions options = {});

/// The hinge loss `max(0, 1 - p y)` for `y` of 1 or -1, averaged by default. `p` and `y` have one shape and type.
Tensor hinge_loss(const Tensor& p, const Tensor& y, LossOptions options = {});
/// The loss `max(0, 1 - p y)²` for `y` of 1 or -1, averaged by default. `p` and `y` have one shape and type.
Tensor squared_hinge_loss(const Tensor& p, const Tensor& y, LossOptions options = {});
/// The focal loss of probabilities, `-Σ y (1 - q)^gamma log q` over the classes with `q = p + eps`, averaged by
/// default. `p` and `y` have one shape and type.
Tensor focal_loss(const Tensor& p, const Tensor& y, const FocalOptions& options = {});
/// The binary focal loss `-(1 - q)^gamma log q`, averaged by default, where q is eps plus the probability of the true
/// label. `p` and `y` have one shape and type.
Tensor binary_focal_loss(const Tensor& p, const Tensor& y, const BinaryFocalOptions& options = {});
/// The contrastive loss `(1 - y) d² + y max(0, margin - d)²` of distances d, averaged by default. `y` has their shape
/// and type, and is 1 for a pair that should lie apart.
Tensor siamese_contrastive_loss(const Tensor& distance, const Tensor& y, ContrastiveOptions options = {});
/// The Dice loss `1 - (2 Σ p y + smooth) / (Σ p² + Σ y² + smooth)`, over all elements. `p` and `y` have one shape and
/// type.
Tensor dice_coeff_loss(const Tensor& p, const Tensor& y, DiceOptions options = {});
/// The Tversky loss `1 - (TP + 1) / (TP + beta FP + (1 - beta) FN + 1)`, from the true positives, false positives and
/// false negatives of all elements. `p` and `y` have one shape and type.
Tensor tversky_loss(const Tensor& p, const Tensor& y, TverskyOptions options = {});

/// Connectionist temporal classification: minus the log-probability of all the ways to spell each target, which is a
/// row of the int64 (N, S), with the steps of logits or log-probabilities (N, T, classes).
///
/// ```cpp
/// const Tensor letters = tensor<std::int64_t>({2, 3}, {3, 1, 20, 1, 20, 0});
/// const Tensor counts = tensor<std::int64_t>({2}, {3, 2});
/// const Tensor loss = ctc_loss(randn({2, 9, 27}), letters, {.target_lengths = counts, .blank = 0});  // {}
/// ```
Tensor ctc_loss(const Tensor& logits, const Tensor& targets, const CtcOptions& options = {});

/// Softens floating one-hot targets to `y (1 - alpha) + alpha / classes`, for `alpha` in [0, 1].
Tensor label_smoothing(const Tensor& y, double alpha, ClassOptions options = {});

}  // namespace fluxnn
