// Connectionist temporal classification (Graves et al., 2006), by its forward recursion on log-probabilities.
#include <fluxnn/internal/op.hpp>
#include <fluxnn/losses.hpp>
#include <fluxnn/scan.hpp>

#include "common.hpp"
#include "lengths.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr std::string_view ctc_name = "ctc_loss";
constexpr double impossible = -std::numeric_limits<double>::infinity();

Tensor picked(const Tensor& x, Index axis, const Tensor& index) { return gather(x, axis, index, IndexCheck::never); }

/// The targets, with blanks after their ends. `lengths` may be none.
Tensor checked_labels(const Tensor& targets, const Tensor& lengths, Index classes, Index blank) {
    const auto padded = [&](const Tensor& labels) {
        return lengths.is_none() ? labels : where(within_lengths(lengths, targets), labels, blank);
    };
    const std::optional<std::vector<Index>> labels = peek(targets);
    const std::optional<std::vector<Index>> counts = lengths.is_none() ? std::nullopt : peek(lengths);
    if (!labels || (!lengths.is_none() && !counts)) {
        return checked_by_kernel(padded(where(targets == blank, -1, targets)), classes);
    }
    const Index width = targets.shape()[1];
    for (Index i = 0; i < targets.size(); ++i) {
        const Index label = (*labels)[i];
        if ((counts && i % width >= (*counts)[i / width]) || (label >= 0 && label < classes && label != blank)) {
            continue;
        }
        throw ArgumentError(ctc_name,
                            text("target ", i / width, " holds ", label, ", which ",
                                 label == blank ? "is the blank. Say which class that is with .blank, or where "
                                                  "the targets end with .target_lengths."
                                                : text("is not among the ", classes, " classes, counted from 0")));
    }
    return padded(targets);
}

/// (N, S) to (N, 2 S + 1): the places that a path goes through, with a blank on each side of every label.
Tensor between_blanks(const Tensor& labels, Index blank) {
    const Index batch = labels.shape()[0];
    const Tensor pairs = stack({full_like(labels, blank), labels}, 2);
    return cat({reshape(pairs, {batch, 2 * labels.shape()[1]}), full({batch, 1}, blank, options_of(labels))}, 1);
}

/// (N, T + 1, places): the log-probability of standing at each place after each number of steps.
Tensor forward_variables(const Tensor& log_probabilities, const Tensor& spelling) {
    const Shape ways{spelling.shape()[0], 3, spelling.shape()[1]};
    const Tensor place = arange(ways[2], options_of(spelling));
    // A path stays, moves on by one place, or jumps the blank between two different labels.
    const Tensor stride = unsqueeze(arange(3, options_of(spelling)), 1);
    const Tensor origins = reshape(maximum(place - stride, 0), {1, 3 * ways[2]});
    const auto at_origins = [&](const Tensor& x) { return reshape(picked(x, 1, origins), ways); };
    const Tensor allowed = (place >= stride) & ((stride < 2) | (at_origins(spelling) != unsqueeze(spelling, 1)));

    const Tensor start = where(place == 0, zeros(spelling.shape(), options_of(log_probabilities)), impossible);
    const auto advance = [&](const Tensor& emitted, const Tensor& before) {
        const Tensor after = logsumexp(where(allowed, at_origins(before), impossible), {1}) + emitted;
        return std::pair{after, after};
    };
    const Tensor emissions = picked(log_probabilities, 2, unsqueeze(spelling, 1));
    return cat({unsqueeze(start, 1), emissions.shape()[1] > 0 ? scan(advance, emissions, start).first : emissions}, 1);
}

}  // namespace

Tensor ctc_loss(const Tensor& logits, const Tensor& targets, const CtcOptions& options) {
    check_floating(ctc_name, logits);
    check_dtype(ctc_name, "the targets", targets, DType::int64);
    if (logits.rank() != 3 || targets.rank() != 2 || targets.shape()[0] != logits.shape()[0]) {
        throw ShapeError(ctc_name,
                         text("expected logits (N, T, classes) and targets (N, S), got ", logits.shape(), " and ",
                              targets.shape(), logits.rank() == 2 ? ". For one sequence use unsqueeze(x, 0)." : ""));
    }
    common_device(ctc_name, logits.device(), targets);
    const Index batch = logits.shape()[0];
    const Index classes = logits.shape()[2];
    if (classes < 2) {
        throw ShapeError(ctc_name, text("expected classes for the blank and at least one label on the last axis, got "
                                        "logits of shape ",
                                        logits.shape()));
    }
    if (options.blank < -classes || options.blank >= classes) {
        throw ArgumentError(ctc_name, text("the blank, ", options.blank, ", is not among the ", classes, " classes"));
    }
    const Index blank = options.blank < 0 ? options.blank + classes : options.blank;
    const Tensor lengths = checked_lengths(ctc_name, "lengths", options.lengths, logits);
    const Tensor target_lengths = checked_lengths(ctc_name, "target_lengths", options.target_lengths, targets);
    const Tensor spelling = between_blanks(checked_labels(targets, target_lengths, classes, blank), blank);
    const Tensor table = forward_variables(logsoftmax(without_padding(logits, lengths), {.axis = 2}), spelling);

    const auto column_of = [&](const Tensor& given, Index whole) {
        return given.is_none() ? full({batch, 1}, whole, options_of(targets)) : unsqueeze(given, 1);
    };
    const Tensor labels = column_of(target_lengths, targets.shape()[1]);
    const Index places = spelling.shape()[1];
    // A path ends at the last label or at the blank after it.
    const Tensor ends = 2 * labels - arange(2, options_of(targets));
    const Tensor at_ends = picked(reshape(table, {batch, table.shape()[1] * places}), 1,
                                  column_of(lengths, logits.shape()[1]) * places + maximum(ends, 0));
    Tensor losses = -logsumexp(where(ends >= 0, at_ends, impossible), {1});
    if (options.zero_infinity) {
        losses = where(isinf(losses), 0, losses);
    }
    return options.agg == Agg::none  ? losses
           : options.agg == Agg::sum ? sum(losses)
                                     : mean(losses / cast(maximum(squeeze(labels, 1), 1), losses.dtype()));
}

}  // namespace fluxnn
