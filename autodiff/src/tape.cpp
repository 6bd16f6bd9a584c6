// A tape lists, in order, the results that depend on its targets. Walking it backwards runs their rules.
#include <fluxnn/anomaly.hpp>
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/other_threads.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/running_layer.hpp>

#include <map>
#include <unordered_map>

#include "tape_memory.hpp"

namespace fluxnn::detail {
namespace {

constexpr Index untracked = -1;
// These two stand for a tensor that depends on the targets in a way that was not recorded.
constexpr Index copied_into = -2;
constexpr Index from_another_thread = -3;

void check_recorded(Index place) {
    if (place == copied_into) {
        throw ArgumentError(
            "gradient",
            "the result depends on a tensor that copyto has written, and copyto has no gradient. Build it with "
            "cat, stack or where; or to keep it a constant, copy from ignore_derivatives(x) or into a Buffer.");
    }
    if (place == from_another_thread) {
        throw ArgumentError("gradient",
                            "the result depends on a tensor that another thread computed from the targets, and only "
                            "the calling thread's ops have gradients. Compute it on this thread; or to keep it a "
                            "constant, pass it through ignore_derivatives on this thread.");
    }
}

bool can_add_in_place(const Tensor& gradient) {
    return !is_recording() && !gradient.is_shared() && is_dense(gradient, gradient.layout()) &&
           (!has_data(gradient) || !gradient.data().storage->is_borrowed());
}

struct Patchwork {
    Shape shape;
    Layout layout;
    std::vector<Patch> patches{};
};

/// Zeros, plus every patch.
Tensor sum_of(Patchwork work) {
    const Tensor& first = work.patches.front().values;
    const Tensor whole = emitted("fill", op::Fill{0}, empty(work.shape, first.dtype(), first.device(), work.layout));
    std::vector<Tensor> inputs;
    for (Patch& patch : work.patches) {
        patch.add_to(whole, patch.values);
        inputs.push_back(std::move(patch.values));
    }
    return record("patches", whole, inputs, [patches = std::move(work.patches)](Backward& back) {
        for (std::size_t i = 0; i < patches.size(); ++i) {
            back.give(i, [&] { return patches[i].take_from(back.dy); });
        }
    });
}

}  // namespace

class Tape {
public:
    explicit Tape(const std::vector<Tensor>& targets) : outer(context.tape) {
        entries_.reserve(targets.size() + 32);
        input_places_.reserve(64);
        for (const Tensor& target : targets) {
            if (places_.try_emplace(target.id(), entries_.size()).second) {
                entries_.push_back({.dtype = target.dtype(), .device = target.device()});
                other_threads_.mark(target);
            }
        }
        context.tape = this;
    }
    ~Tape() {
        context.tape = outer;
        context.training_tapes -= trains_ ? 1 : 0;
    }
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;

    void begin_training() { context.training_tapes += std::exchange(trains_, true) ? 0 : 1; }

    Index place_of(const Tensor& x) const {
        if (!writes_.empty() && was_copied_into(x)) {
            return copied_into;
        }
        const auto found = x.is_none() ? places_.end() : places_.find(x.id());
        if (found == places_.end()) {
            return !x.is_none() && other_threads_.has_seen(x) ? from_another_thread : untracked;
        }
        const Entry& entry = entries_[found->second];
        if (entry.op != nullptr && entry.version != version_of(x)) {
            throw ArgumentError("gradient", text("the result of ", entry.op,
                                                 " was overwritten and then used, and copyto has no gradient"));
        }
        return found->second;
    }

    Tensor& gradient_of_target(const Tensor& target) { return gradient(places_.at(target.id())); }

    void note_write(const Tensor& destination, bool is_tracked) {
        const Storage* storage = destination.data().storage.get();
        if (is_tracked) {
            writes_.emplace(storage, alias(destination));
        } else if (is_dense(destination, destination.layout())) {
            const IndexRange bytes = byte_range(destination);
            for (auto [entry, end] = writes_.equal_range(storage); entry != end;) {
                const IndexRange earlier = byte_range(entry->second);
                entry =
                    earlier.begin >= bytes.begin && earlier.end <= bytes.end ? writes_.erase(entry) : std::next(entry);
            }
        }
    }

    bool tracks(std::span<const Tensor> inputs) const {
        if (watcher != nullptr) {
            std::ranges::for_each(inputs, std::cref(*watcher));
        }
        return std::ranges::any_of(inputs, [&](const Tensor& x) { return place_of(x) != untracked; });
    }

    /// Each result has an entry. The last has the rule, which therefore runs before the others' gradients are gone.
    void add(const char* op, std::span<const Tensor> results, std::span<const Tensor> inputs, Rule rule) {
        const std::size_t first = input_places_.size();
        for (const Tensor& input : inputs) {
            input_places_.push_back(place_of(input));
        }
        for (const Tensor& result : results) {
            entries_.push_back({op, {}, first, inputs.size(), version_of(result), result.dtype(), result.device()});
            places_[result.id()] = std::ssize(entries_) - 1;
            other_threads_.mark(result);
        }
        entries_.back().rule = std::move(rule);
        entries_.back().results = static_cast<std::int32_t>(results.size());
        if (DetectAnomaly::is_enabled()) {
            layers_[entries_.size() - 1] = RunningLayer::name();
        }
    }

    Index size() const { return std::ssize(entries_); }
    bool has_op(IndexRange span, std::string_view op) const {
        return std::any_of(entries_.begin() + span.begin, entries_.begin() + span.end,
                           [&](const Entry& entry) { return entry.op == op; });
    }

    Backward::Repeated repeat(IndexRange span, std::span<const Tensor> results, std::span<const Tensor> dys,
                              std::span<const Tensor> inputs) {
        // Every gradient that the rules touch is put aside, but for the sums that they can add to in place.
        std::map<Index, Tensor> aside;
        const auto put_aside = [&](Index place) { aside.try_emplace(place, std::exchange(gradient(place), {})); };
        std::vector<Index> wanted;
        for (const Tensor& x : inputs) {
            if (wanted.push_back(place_of(x)); wanted.back() >= 0) {
                put_aside(wanted.back());
            }
        }
        for (Index place = span.begin; place < span.end; ++place) {
            put_aside(place);
            for (const Index input : inputs_of(entries_[place])) {
                if (input >= 0 && !aside.contains(input) &&
                    (gradient(input).is_none() || !can_add_in_place(gradient(input)))) {
                    put_aside(input);
                }
            }
        }
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (const Index place = place_of(results[i]); place >= 0) {
                gradient(place) = dys[i];
            }
        }
        for (Index place = span.end - 1; place >= span.begin; --place) {
            run_rule(place);
        }
        Backward::Repeated found;
        found.gradients = transformed(
            wanted, [&](Index place) { return place >= 0 ? std::exchange(gradient(place), {}) : Tensor(); });
        for (auto& [place, own] : aside) {
            if (const Tensor made = std::exchange(gradient(place), std::move(own));
                place < span.begin && !made.is_none()) {
                found.lacking.push_back({place, made.shape(), made.layout()});
            }
        }
        return found;
    }

    /// Only outer tapes record the rules' ops. Each entry frees what it saved as soon as it has run. Without `dys`,
    /// they are ones.
    void walk_from(std::span<const Tensor> values, std::span<const Tensor> dys) {
        context.tape = outer;
        const Scoped backward_pass(context.phase, Phase::backward);
        bool has_start = false;
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (const Index start = place_of(values[i]); start != untracked && (dys.empty() || !dys[i].is_none())) {
                check_recorded(start);
                const Tensor dy = dys.empty() ? ones_like(values[i]) : dys[i];
                gradient(start) = gradient(start).is_none() ? dy : gradient(start) + dy;
                has_start = true;
            }
        }
        if (!has_start) {
            return;
        }
        for (; entries_.back().op != nullptr; entries_.pop_back()) {
            try {
                run_rule(size() - 1);
            } catch (Error& error) {
                if (const auto layer = layers_.find(entries_.size() - 1); layer != layers_.end()) {
                    error.blame(text("the gradient of ", entries_.back().op));
                    if (!layer->second.empty()) {
                        error.trace(layer->second + ',');
                    }
                }
                throw;
            }
        }
        while (!patchworks_.empty()) {
            settle(patchworks_.begin()->first);
        }
    }

    void add_patch(const Backward::Sum& sum, Patch patch) {
        Patchwork& work = patchworks_.try_emplace(sum.place, Patchwork{sum.shape, sum.layout}).first->second;
        work.patches.push_back(std::move(patch));
    }

    Tensor& gradient(Index place) { return entries_[place].gradient; }
    Tensor new_gradient(const Backward::Sum& sum) const {
        return empty(sum.shape, entries_[sum.place].dtype, entries_[sum.place].device, sum.layout);
    }

    Tape* const outer;
    const std::function<void(const Tensor&)>* watcher = nullptr;

private:
    /// A later view is either recorded as an op on an older handle, or is meant as a constant.
    bool was_copied_into(const Tensor& x) const {
        if (x.is_none()) {
            return false;
        }
        const auto [first, end] = writes_.equal_range(x.data().storage.get());
        return std::any_of(
            first, end, [&](const auto& entry) { return x.id() < entry.second.id() && may_overlap(x, entry.second); });
    }

    struct Entry;
    std::span<const Index> inputs_of(const Entry& entry) const {
        return std::span(input_places_).subspan(entry.first_input, entry.inputs);
    }

    void run_rule(Index place) {
        Entry& entry = entries_[place];
        settle(place);
        std::vector<Tensor> dys;
        for (Index other = place + 1 - entry.results; entry.results > 1 && other <= place; ++other) {
            settle(other);
            dys.push_back(std::exchange(gradient(other), {}));
        }
        if (!entry.gradient.is_none() || !std::ranges::all_of(dys, &Tensor::is_none)) {
            std::ranges::for_each(inputs_of(entry), check_recorded);
            Backward backward(*this, std::exchange(entry.gradient, {}), inputs_of(entry));
            backward.dys = std::move(dys);
            entry.rule(backward);
        }
    }

    void settle(Index place) {
        if (auto waiting = patchworks_.extract(place)) {
            Tensor& total = gradient(place);
            const Tensor patched = sum_of(std::move(waiting.mapped()));
            total = total.is_none() ? patched : total + patched;
        }
    }

    struct Entry {
        const char* op = nullptr;  ///< null for a target
        Rule rule{};
        std::size_t first_input = 0;
        std::size_t inputs = 0;
        std::uint64_t version = 0;
        DType dtype;
        Device device;
        std::int32_t results = 1;
        Tensor gradient{};
    };

    bool trains_ = false;
    OtherThreadsWatch other_threads_;
    TapeMemory memory_;
    std::vector<Entry, TapeAllocator<Entry>> entries_{TapeAllocator<Entry>(memory_)};
    std::vector<Index, TapeAllocator<Index>> input_places_{TapeAllocator<Index>(memory_)};
    std::unordered_map<std::uint64_t, Index, std::hash<std::uint64_t>, std::equal_to<>,
                       TapeAllocator<std::pair<const std::uint64_t, Index>>>
        places_{32, memory_};
    std::map<Index, Patchwork> patchworks_;  ///< by place
    /// Views of what copyto wrote, made at the write, so that handles from before it have lower ids.
    std::unordered_multimap<const Storage*, Tensor> writes_;
    std::map<std::size_t, std::string> layers_;  ///< under DetectAnomaly, the layer that each entry came from
};

const Tensor& Saved::operator*() const {
    if (version_of(value_) != version_) {
        throw ArgumentError("gradient",
                            text("a tensor of shape ", value_.shape(),
                                 " was overwritten, by copyto or an update, while the tape still needed it"));
    }
    return value_;
}

void Backward::add(std::size_t input, Tensor gradient) {
    Tensor& total = tape_.gradient(inputs_[input]);
    if (total.is_none()) {
        total = std::move(gradient);
    } else if (total.device() == gradient.device() && !is_recording()) {
        // The sum has the same layout whether or not it is made in place, so later sums add in the same order.
        const Tensor& model = is_dense(total, total.layout()) ? total : gradient;
        Tensor sum =
            can_add_in_place(total) ? total : empty(total.shape(), total.dtype(), total.device(), model.layout());
        total = emitted("add", op::Binary{BinaryOp::add}, std::move(sum), {total, gradient});
    } else {
        total = total + gradient;
    }
}

Backward::Repeated Backward::repeat(IndexRange span, std::span<const Tensor> results, std::span<const Tensor> given,
                                    std::span<const Tensor> inputs) {
    return tape_.repeat(span, results, given, inputs);
}

Tensor Backward::accumulator(const Sum& sum) {
    Tensor& total = tape_.gradient(sum.place);
    if (total.is_none()) {
        total = emitted("fill", op::Fill{0}, tape_.new_gradient(sum));
    } else if (!can_add_in_place(total)) {
        total = deepcopy(total);
    }
    return total;
}

void Backward::add_patch(const Sum& sum, Patch patch) { tape_.add_patch(sum, std::move(patch)); }

bool Backward::owns_dy() const { return can_add_in_place(dy); }

bool is_tracked(std::span<const Tensor> inputs) {
    for (const Tape* tape = context.tape; tape != nullptr; tape = tape->outer) {
        if (tape->tracks(inputs)) {
            return true;
        }
    }
    return false;
}

Index tape_length() { return context.tape != nullptr ? context.tape->size() : 0; }
bool has_custom_rule(IndexRange span) {
    return context.tape != nullptr &&
           (context.tape->has_op(span, "custom_gradient") || context.tape->has_op(span, "Recomputed"));
}

void add_rule(const char* op, std::span<const Tensor> results, std::span<const Tensor> inputs, Rule rule) {
    Tape* tape = context.tape;
    for (; tape->outer != nullptr; tape = tape->outer) {
        if (tape->tracks(inputs)) {
            tape->add(op, results, inputs, rule);
        }
    }
    if (tape == context.tape || tape->tracks(inputs)) {
        tape->add(op, results, inputs, std::move(rule));
    }
}

int tape_depth() {
    int depth = 0;
    for (const Tape* tape = context.tape; tape != nullptr; tape = tape->outer) {
        ++depth;
    }
    return depth;
}

std::vector<Tensor> pull_back_through(const std::vector<Tensor>& targets, const std::function<std::vector<Tensor>()>& f,
                                      std::span<const Tensor> dys, const Watcher* of_f) {
    Tape tape(targets);
    tape.watcher = of_f;
    const std::vector<Tensor> results = f();
    tape.watcher = nullptr;
    tape.walk_from(results, dys);
    return transformed(targets, [&](const Tensor& target) { return std::move(tape.gradient_of_target(target)); });
}

void watch_unrecorded(const std::function<void()>& f, const Watcher& see) {
    const PauseRecording pause;
    Tape tape(std::vector<Tensor>{});
    tape.watcher = &see;
    f();
}

void watch_inputs(const std::function<void()>& f, const Watcher& see) {
    Tape tape(std::vector<Tensor>{});
    tape.begin_training();
    tape.watcher = &see;
    f();
}

bool is_training_a_model() { return context.tape != nullptr && context.training_tapes > 0; }

void note_as_parameters(const Tensor& x) {
    for (Tape* tape = context.tape; tape != nullptr; tape = tape->outer) {
        if (tape->tracks({&x, 1})) {
            tape->begin_training();
        }
    }
}

PauseRecording::PauseRecording() : paused_(std::exchange(context.tape, nullptr)) {}
PauseRecording::~PauseRecording() { context.tape = paused_; }

Gradients differentiate(const GradientTargets& targets, const std::function<Tensor()>& f, const CopyableModel* to_vet) {
    Tape tape(targets.tensors);
    if (targets.are_trained) {
        tape.begin_training();
    }
    UnnamedField unnamed;
    const std::function<void(const Tensor&)> watcher =
        to_vet != nullptr ? unnamed_field_finder(*to_vet, unnamed) : nullptr;
    tape.watcher = watcher ? &watcher : nullptr;
    const Tensor value = f();
    if (value.size() != 1) {
        throw ShapeError("gradient", text("expected the function to return one number, got shape ", value.shape(),
                                          ". Reduce it with sum or mean."));
    }
    check_floating("gradient", value);
    tape.walk_from({&value, 1}, {});
    const auto entry_of = [&](const Tensor& target) {
        // Users may write to a gradient, so each gets memory of its own.
        Tensor& gradient = tape.gradient_of_target(target);
        if (!gradient.is_none() && !can_add_in_place(gradient)) {
            gradient = deepcopy(gradient);
        }
        return Gradients::Entry{target, gradient};
    };
    return Gradients(transformed(targets.tensors, entry_of), std::move(unnamed));
}

}  // namespace fluxnn::detail

void fluxnn::copyto(const Tensor& destination, const Tensor& source) {
    using namespace detail;
    // Asked first, since the source may be a view of the destination.
    std::vector<std::pair<Tape*, bool>> tracked;
    for (Tape* tape = context.tape; tape != nullptr; tape = tape->outer) {
        tracked.emplace_back(tape, tape->tracks({&source, 1}));
    }
    write_over(destination, source);
    if (has_data(destination) && !destination.data().storage->is_state) {
        for (const auto& [tape, is_tracked] : tracked) {
            tape->note_write(destination, is_tracked);
        }
    }
}

bool fluxnn::is_training() { return detail::context.tape != nullptr; }
