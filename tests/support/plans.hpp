// Running a function through a plan, and reading that.
#pragma once

#include <fluxnn/internal/os/thread_number.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/plan.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/check.hpp"

namespace test {

using Program = std::function<std::vector<fluxnn::Tensor>()>;

inline std::vector<fluxnn::Tensor> planned(fluxnn::detail::Planner& planner, const Program& program) {
    std::vector<fluxnn::Tensor> results;
    planner.run(device(), {}, [&] { results = program(); });
    return results;
}

/// While one lives, plans reorder sums as it says.
struct Reorder : fluxnn::detail::Scoped<fluxnn::detail::Reordering> {
    static constexpr auto never = fluxnn::detail::Reordering::never;
    static constexpr auto wherever_possible = fluxnn::detail::Reordering::wherever_possible;

    explicit Reorder(fluxnn::detail::Reordering how) : Scoped(fluxnn::detail::context.overrides.reordering, how) {}
};

/// Unlike a ThreadLimit, it may give more threads than the process has.
class Threads {
public:
    explicit Threads(int count) { fluxnn::detail::os::set_thread_number(count); }
    ~Threads() { fluxnn::detail::os::set_thread_number(previous_); }
    Threads(const Threads&) = delete;
    Threads& operator=(const Threads&) = delete;

private:
    int previous_ = fluxnn::detail::os::thread_number();
};

/// The one graph of a planner's latest run, after all passes.
struct Optimised {
    using Stage = fluxnn::detail::FusedOps;
    using Pattern = std::function<bool(const Stage&)>;

    explicit Optimised(const fluxnn::detail::Planner& planner) {
        const std::vector<fluxnn::detail::Graph> graphs = planner.graphs();
        BOOST_TEST_REQUIRE(graphs.size() == 1U);
        fluxnn::detail::Graph graph = lowered(graphs[0]);
        arena_bytes = fluxnn::detail::Plan(graph.clone()).arena_bytes();
        stages = optimise(graph);
    }

    /// How many stages match all of the patterns.
    template <class... Patterns>
    std::int64_t count(const Patterns&... patterns) const {
        return std::ranges::count_if(stages, [&](const Stage& stage) { return (patterns(stage) && ...); });
    }

    std::vector<Stage> stages;
    std::int64_t arena_bytes;
};

/// The stage's op that is no formula is of this kind.
template <class Kind>
bool led_by(const Optimised::Stage& stage) {
    return stage.head && stage.head->as<Kind>() != nullptr;
}

/// The stage's formula has this UnaryOp or BinaryOp.
template <class Code>
Optimised::Pattern computes(Code code) {
    using Term = fluxnn::detail::Formula::Term;
    const Term::Kind kind = std::same_as<Code, fluxnn::detail::UnaryOp> ? Term::Kind::unary : Term::Kind::binary;
    return [=](const Optimised::Stage& stage) {
        return stage.fused && std::ranges::any_of(stage.fused->formula.terms(), [&](const Term& term) {
                   return term.kind == kind && term.code == static_cast<std::uint8_t>(code);
               });
    };
}

inline Optimised::Pattern reduces(fluxnn::detail::Formula::ReductionKind kind) {
    return [=](const Optimised::Stage& stage) {
        return stage.fused && std::ranges::any_of(stage.fused->formula.results(),
                                                  [&](const auto& result) { return result.reduction_kind == kind; });
    };
}

inline Outcome all_close(const std::vector<fluxnn::Tensor>& actual, const std::vector<fluxnn::Tensor>& expected,
                         double tolerance) {
    Outcome outcome(actual.size() == expected.size());
    for (std::size_t i = 0; outcome && i < actual.size(); ++i) {
        outcome = close(actual[i], expected[i], tolerance);
        outcome.message() << " in result " << i;
    }
    return outcome;
}

/// Whether the shapes and all values are equal. One NaN is as good as another.
inline Outcome identical(const std::vector<fluxnn::Tensor>& actual, const std::vector<fluxnn::Tensor>& expected) {
    return all_close(actual, expected, 0);
}

}  // namespace test
