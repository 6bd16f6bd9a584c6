// A short element-wise program, perhaps with reductions at its end, which a kernel runs in one pass over memory.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

#include <span>

namespace fluxnn::detail {

/// Every value has the formula's one type. Truth is 1 or 0.
class Formula {
public:
    static constexpr int max_terms = 120;
    static constexpr int max_inputs = 32;
    static constexpr int max_results = 16;

    struct Term {
        enum class Kind : std::uint8_t { input, unary, binary, compare, select };

        Kind kind;
        std::uint8_t code;                  ///< which input, UnaryOp, BinaryOp or CompareOp
        std::array<std::uint8_t, 3> terms;  ///< the earlier ones that it reads

        int arity() const { return kind == Kind::input ? 0 : kind == Kind::unary ? 1 : kind == Kind::select ? 3 : 2; }
        friend bool operator==(const Term&, const Term&) = default;
    };

    /// What goes into an output. A `mean` is followed by the `variance`, divided by n, of the same term.
    enum class ReductionKind : std::uint8_t { none, sum, max, min, mean, variance };

    struct Result {
        std::uint8_t term;
        ReductionKind reduction_kind;
    };

    /// A term, for writing a formula with operators.
    struct Value {
        Formula* formula;
        std::uint8_t term;
    };

    /// Adds the term, unless an equal one is there.
    Value add(const Term& term);
    Value input() { return add({Term::Kind::input, static_cast<std::uint8_t>(inputs_++), {}}); }
    void result(Value value, ReductionKind reduction_kind = ReductionKind::none) {
        results_.at(result_count_++) = {value.term, reduction_kind};
    }

    std::span<const Term> terms() const { return std::span(terms_).first(term_count_); }
    std::span<const Result> results() const { return std::span(results_).first(result_count_); }
    int inputs() const { return inputs_; }
    bool reduces() const;

private:
    std::array<Term, max_terms> terms_;
    std::array<Result, max_results> results_;
    int term_count_ = 0;
    int result_count_ = 0;
    int inputs_ = 0;
};

/// The largest that a GPU runs. Its walks are a kernel's argument, and its reductions stay in registers.
namespace gpu_limits {
/// All are over the same elements. A mean and its variance count as two.
inline constexpr int most_reductions = 4;
/// In the walks of all its element-wise operands, those aside that are dense or a single number.
inline constexpr int most_axes = 32;
}  // namespace gpu_limits

const Formula& builtin_formula(BuiltinFormula name, bool relu);

/// About how many simple operations the term costs.
int cost_of(const Formula::Term& term);

Formula::Value apply(UnaryOp op, Formula::Value x);
Formula::Value apply(BinaryOp op, Formula::Value a, Formula::Value b);
Formula::Value apply(CompareOp op, Formula::Value a, Formula::Value b);
Formula::Value select(Formula::Value condition, Formula::Value a, Formula::Value b);

inline Formula::Value operator+(Formula::Value a, Formula::Value b) { return apply(BinaryOp::add, a, b); }
inline Formula::Value operator-(Formula::Value a, Formula::Value b) { return apply(BinaryOp::subtract, a, b); }
inline Formula::Value operator*(Formula::Value a, Formula::Value b) { return apply(BinaryOp::multiply, a, b); }
inline Formula::Value operator/(Formula::Value a, Formula::Value b) { return apply(BinaryOp::divide, a, b); }

}  // namespace fluxnn::detail
