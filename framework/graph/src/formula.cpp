#include <fluxnn/internal/formula.hpp>

namespace fluxnn::detail {

using Kind = Formula::Term::Kind;
using Value = Formula::Value;

Value Formula::add(const Term& term) {
    const auto place = static_cast<std::uint8_t>(std::ranges::find(terms(), term) - terms().begin());
    if (std::cmp_equal(place, term_count_)) {
        terms_.at(term_count_++) = term;
    }
    return {this, place};
}

bool Formula::reduces() const {
    return std::ranges::any_of(results(),
                               [](const Result& result) { return result.reduction_kind != ReductionKind::none; });
}

int cost_of(const Formula::Term& term) {
    constexpr int division = 5;
    constexpr int series = 20;
    if (term.kind == Kind::unary) {
        const auto op = static_cast<UnaryOp>(term.code);
        return is_transcendental(op) ? series : op == UnaryOp::sqrt ? division : 1;
    }
    if (term.kind == Kind::binary) {
        const auto op = static_cast<BinaryOp>(term.code);
        return op >= BinaryOp::fmod && op <= BinaryOp::atan2 ? 2 * series : op == BinaryOp::divide ? division : 1;
    }
    return 1;
}

Value apply(UnaryOp op, Value x) { return x.formula->add({Kind::unary, static_cast<std::uint8_t>(op), {x.term}}); }

Value apply(BinaryOp op, Value a, Value b) {
    return a.formula->add({Kind::binary, static_cast<std::uint8_t>(op), {a.term, b.term}});
}

Value apply(CompareOp op, Value a, Value b) {
    return a.formula->add({Kind::compare, static_cast<std::uint8_t>(op), {a.term, b.term}});
}

Value select(Value condition, Value a, Value b) {
    return a.formula->add({Kind::select, 0, {condition.term, a.term, b.term}});
}

}  // namespace fluxnn::detail
