#include "saving/variants.hpp"

#include <fluxnn/internal/dynamic_graph.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <bit>
#include <numeric>
#include <random>

namespace fluxnn::detail {
namespace {

/// A form with a word in place of each `?`.
std::string filled_in(std::string_view form, FunctionRef<std::string(std::size_t)> word_for) {
    std::string words;
    std::size_t count = 0;
    for (const char letter : form) {
        letter == '?' ? words += word_for(count++) : words += letter;
    }
    return words;
}

class VariantFinder {
public:
    // NOLINTNEXTLINE(bugprone-random-generator-seed): the same model must give the same file
    VariantFinder(const SavedModel& model, TextAt text_at, Index budget)
        : model_(model), text_at_(text_at), budget_(budget) {}

    Variants run(Index least) {
        Variant all;
        for (const NamedLength& length : model_.lengths) {
            length.terms.empty() ? free_.push_back(all.longest.size()) : void();
            all.longest.push_back(length.longest);
            all.steps.push_back(length.terms.empty() ? length.step : 1);
            all.shortest.push_back(least + (length.longest - least) % all.steps.back());
        }
        if (size_of(all) > static_cast<double>(budget_)) {
            // Each axis in full, while the others are longest.
            for (const std::size_t axis : free_) {
                for (Index i = 0; count(all, axis) * std::ssize(free_) <= budget_ && i < count(all, axis); ++i) {
                    form_at(below(all, all.longest, axis, i));
                }
            }
        }
        for (std::vector<Variant> left{all}; !left.empty();) {
            const Variant part = left.back();
            left.pop_back();
            sample(part, size_of(all) <= static_cast<double>(budget_));
            std::ranges::copy(settle(part), std::back_inserter(left));
        }
        return std::move(found_);
    }

private:
    static constexpr Index fails = -1;

    struct Sample {
        Index form = fails;
        Integers numbers{};
    };
    using Point = std::pair<const Integers, Sample>;

    static Index count(const Variant& part, std::size_t axis) {
        return (part.longest[axis] - part.shortest[axis]) / part.steps[axis] + 1;
    }
    double size_of(const Variant& part) const {
        double size = 1;
        std::ranges::for_each(free_, [&](std::size_t axis) { size *= static_cast<double>(count(part, axis)); });
        return size;
    }
    /// The lengths, with this axis some steps below the part's longest.
    static Integers below(const Variant& part, Integers at, std::size_t axis, Index steps) {
        at[axis] = part.longest[axis] - steps * part.steps[axis];
        return at;
    }

    Index form_at(const Integers& free) {
        const auto [entry, is_new] = samples_.try_emplace(with_sums(free, model_.lengths));
        const Integers& at = entry->first;
        constexpr std::size_t most_forms = 600;
        constexpr std::size_t most_variants = 2048;
        constexpr std::size_t most_bytes = std::size_t{1} << 24;
        if (forms_.size() > most_forms || found_.size() > most_variants || bytes_ > most_bytes ||
            std::ssize(samples_) > 4 * budget_ + 8192) {
            throw Unsavable(
                "dynamic",
                "the model does something else at too many of its lengths. Give a `.multiple`, or shorter shapes");
        }
        if (is_new && std::ranges::none_of(at, [](Index length) { return length < 0; })) {
            if (std::optional<GraphText> graph = text_at_(at); graph && can_run(*graph, at)) {
                const auto known = forms_.try_emplace(std::move(graph->form), std::ssize(forms_)).first;
                entry->second = {known->second, std::move(graph->numbers)};
            }
        }
        return entry->second.form;
    }

    /// The reader judges what kernels can run. Some ops take an empty tensor only on shapes.
    bool can_run(const GraphText& graph, const Integers& at) const {
        const bool has_empty_axis = std::ranges::count(at, 0) > 0;
        try {
            if (has_empty_axis || !forms_.contains(graph.form)) {
                read_graph(filled_in(graph.form, [&](std::size_t i) { return std::to_string(graph.numbers[i]); }), {},
                           model_);
            }
        } catch (const FileError& error) {
            return has_empty_axis ? false : throw Unsavable("a saved model cannot hold its graph", error.what());
        }
        return true;
    }

    void sample(const Variant& part, bool is_exhaustive) {
        constexpr double few = 48;
        if (is_exhaustive || size_of(part) <= few) {
            for (Index i = 0; i < static_cast<Index>(size_of(part)); ++i) {
                Integers at = part.longest;
                Index rest = i;
                for (const std::size_t axis : free_) {
                    at = below(part, at, axis, rest % count(part, axis));
                    rest /= count(part, axis);
                }
                form_at(at);
            }
            return;
        }
        for (const std::size_t axis : free_) {
            const Index last = count(part, axis) - 1;
            for (const Index steps : ladder_of_lengths(1, last + 1, 1)) {
                form_at(below(part, part.longest, axis, steps - 1));
                form_at(below(part, part.longest, axis, last + 1 - steps));
                form_at(below(part, part.shortest, axis, last + 1 - steps));
            }
        }
        for (Index i = 0; i < 16 * std::ssize(free_); ++i) {
            Integers at = part.longest;
            for (const std::size_t axis : free_) {
                at = below(part, at, axis, static_cast<Index>(scatter_() % count(part, axis)));
            }
            form_at(at);
        }
    }

    std::vector<const Point*> points_in(const Variant& part) const {
        std::vector<const Point*> points;
        for (const Point& point : samples_) {
            part.holds(point.first) ? points.push_back(&point) : void();
        }
        std::ranges::reverse(points);
        return points;
    }

    /// Makes a variant of the part if it can, and else returns smaller parts.
    std::vector<Variant> settle(const Variant& part) {
        const Index form = form_at(part.longest);
        const Point* other = nullptr;
        const auto differences = [&](const Point* point) {
            return std::ranges::count_if(free_,
                                         [&](std::size_t axis) { return point->first[axis] != part.longest[axis]; });
        };
        for (const Point* point : points_in(part)) {
            other = point->second.form != form && (other == nullptr || differences(point) < differences(other)) ? point
                                                                                                                : other;
        }
        if (other != nullptr) {
            return split_by_form(part, other->first);
        }
        if (form == fails || add_variant(part)) {
            return {};
        }
        // A period shows only in a run of lengths that is longer than it.
        for (const std::size_t axis : free_) {
            for (Index i = 0; i < std::min(count(part, axis), longest_period + 16); ++i) {
                if (form_at(below(part, part.longest, axis, i)) != form) {
                    return {part};
                }
            }
        }
        return add_variant(part) ? std::vector<Variant>() : split_by_numbers(part);
    }

    static std::vector<Variant> split_at(const Variant& part, std::size_t axis, Index upper_count) {
        std::vector halves{part, part};
        halves[0].longest[axis] -= upper_count * part.steps[axis];
        halves[1].shortest[axis] = halves[0].longest[axis] + part.steps[axis];
        return halves;
    }

    /// The greatest count in [1, most) for which the test holds, if it holds for all below that and for none above.
    static Index last_that(Index most, FunctionRef<bool(Index)> holds) {
        Index least = 1;
        while (most - least > 1) {
            const Index middle = std::midpoint(least, most);
            (holds(middle) ? least : most) = middle;
        }
        return least;
    }

    std::vector<Variant> split_by_form(const Variant& part, const Integers& other) {
        const Index form = form_at(part.longest);
        Integers at = part.longest;
        std::size_t axis = 0;
        for (const std::size_t next : free_) {
            at[axis = next] = other[next];
            if (form_at(at) != form) {
                break;
            }
        }
        const auto form_below = [&](Index steps) { return form_at(below(part, at, axis, steps)); };
        if (std::vector<Variant> parts = split_by_remainder(part, axis, form_below); !parts.empty()) {
            return parts;
        }
        const Index steps = (part.longest[axis] - other[axis]) / part.steps[axis];
        return split_at(part, axis, last_that(steps + 1, [&](Index upper) { return form_below(upper - 1) == form; }));
    }

    /// For a model that pads only odd lengths, or takes only multiples of its strides. None for another.
    static std::vector<Variant> split_by_remainder(const Variant& part, std::size_t axis,
                                                   FunctionRef<Index(Index)> form_below) {
        const Index all = count(part, axis);
        const Index limit = std::min(all, form_below(1) == fails ? 4 * longest_period : 32);
        Index change = 1;
        while (change < limit && form_below(change) == form_below(0)) {
            ++change;
        }
        for (Index period = change + 1; period < limit; ++period) {
            bool repeats = true;
            for (Index i = 0; repeats && i + period < all && i <= period; ++i) {
                repeats =
                    form_below(i + period) == form_below(i) || i + period >= all - 2;  // the shortest are often special
            }
            if (!repeats || form_below(period) != form_below(0)) {
                continue;
            }
            std::vector<Variant> parts;
            for (Index i = 0; i < period; ++i) {
                Variant own = part;
                own.longest[axis] -= i * part.steps[axis];
                own.steps[axis] *= period;
                own.shortest[axis] = own.longest[axis] - (count(own, axis) - 1) * own.steps[axis];
                if (form_below(i) != fails || period <= 8) {
                    parts.push_back(std::move(own));
                }
            }
            return parts;
        }
        return {};
    }

    /// Cuts an axis on which the numbers bend, as those of `min(n, 64)` do.
    std::vector<Variant> split_by_numbers(const Variant& part) {
        for (const std::size_t axis : free_) {
            Variant line = part;
            std::ranges::for_each(free_, [&](std::size_t own) { line.shortest[own] = line.longest[own]; });
            const auto has_formulas = [&](Index upper) {
                line.shortest = below(part, line.shortest, axis, upper - 1);
                form_at(line.shortest);
                return described(line).has_value();
            };
            if (!has_formulas(count(part, axis))) {
                return split_at(part, axis, last_that(count(part, axis), has_formulas));
            }
        }
        const std::size_t widest = std::ranges::max(free_, {}, [&](std::size_t axis) { return count(part, axis); });
        return split_at(part, widest, count(part, widest) / 2);
    }

    bool add_variant(const Variant& part) {
        std::optional<Variant> variant = described(part);
        if (variant) {
            bytes_ += found_.emplace_back(std::move(*variant)).graph.size();
        }
        return variant.has_value();
    }

    /// The part with its formulas and its text, if all of its samples have one form, and their numbers have formulas.
    std::optional<Variant> described(Variant part) const {
        const std::vector<const Point*> points = points_in(part);
        const Sample& first = points[0]->second;
        if (std::ranges::any_of(points, [&](const Point* point) { return point->second.form != first.form; })) {
            return std::nullopt;
        }
        Lengths known;
        for (std::size_t axis = 0; axis < part.longest.size(); ++axis) {
            known.push_back(
                Length::sampled(transformed(points, [&](const Point* point) { return point->first[axis]; })));
        }
        std::vector<std::string> words;
        for (std::size_t i = 0; i < first.numbers.size(); ++i) {
            const Length number =
                Length::sampled(transformed(points, [&](const Point* point) { return point->second.numbers[i]; }));
            const auto place = std::ranges::find(known, number) - known.begin();
            if (number.varies() && place == std::ssize(known)) {
                std::optional<LengthFormula> formula = periodic_formula_for(number, known, 1, short_period);
                formula = formula ? formula : formula_for(number, known);
                formula = formula ? formula : periodic_formula_for(number, known, short_period + 1, longest_period);
                if (!formula) {
                    return std::nullopt;
                }
                part.formulas.push_back(std::move(*formula));
                known.push_back(number);
            }
            words.push_back(number.varies() ? '$' + std::to_string(place) : std::to_string(number.at(0)));
        }
        const auto form = std::ranges::find(forms_, first.form, [](const auto& entry) { return entry.second; });
        part.graph = filled_in(form->first, [&](std::size_t i) { return words[i]; });
        return part;
    }

    static constexpr Index short_period = 16;
    static constexpr Index longest_period = 1024;

    const SavedModel& model_;
    TextAt text_at_;
    Index budget_;
    std::vector<std::size_t> free_;  ///< the lengths that are no sums
    std::map<Integers, Sample> samples_;
    std::unordered_map<std::string, Index> forms_;
    std::minstd_rand scatter_;
    Variants found_;
    std::size_t bytes_ = 0;
};

}  // namespace

Integers with_sums(Integers at, const std::vector<NamedLength>& lengths) {
    for (std::size_t i = 0; i < at.size(); ++i) {
        at[i] = lengths[i].terms.empty() ? at[i] : lengths[i].sum_at(at, lengths);
    }
    return at;
}

void find_sums(std::vector<NamedLength>& lengths, FunctionRef<bool(const Integers&)> takes) {
    const auto takes_shorter = [&](const std::vector<std::size_t>& axes) {
        Integers at = transformed(lengths, &NamedLength::longest);
        std::ranges::for_each(axes, [&](std::size_t axis) { at[axis] -= lengths[axes[0]].step; });
        return std::ranges::min(at) >= 0 && takes(at);
    };
    std::vector<std::size_t> stuck;
    for (std::size_t axis = 0; lengths.size() > 1 && axis < lengths.size(); ++axis) {
        takes_shorter({axis}) ? void() : stuck.push_back(axis);
    }
    // A sum is no shorter than its terms.
    std::ranges::sort(stuck, {}, [&](std::size_t axis) { return std::pair(lengths[axis].longest, axis); });
    constexpr std::size_t most_tried = 8;
    for (std::size_t i = 0; i < stuck.size(); ++i) {
        const std::size_t others = std::min(stuck.size() - 1 - i, most_tried);
        for (unsigned chosen = 1; lengths[stuck[i]].terms.empty() && chosen < 1U << others; ++chosen) {
            std::vector axes{stuck[i]};
            for (std::size_t bit = 0; bit < others; ++bit) {
                (chosen >> bit & 1) != 0 ? axes.push_back(stuck[stuck.size() - 1 - bit]) : void();
            }
            if (takes_shorter(axes)) {
                std::for_each(axes.begin() + 1, axes.end(),
                              [&](std::size_t sum) { lengths[sum].terms.push_back(stuck[i]); });
                break;
            }
        }
    }
}

Variants find_variants(const SavedModel& model, TextAt text_at, Index least, Index budget) {
    return VariantFinder(model, text_at, budget).run(least);
}

}  // namespace fluxnn::detail
