#include "cpu/tuned/generate.hpp"

#include <fluxnn/internal/context.hpp>
#include <fluxnn/internal/dispatch.hpp>

#include "cpu/tuned/traced_vectors.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace traced {
namespace {

using Kind = Formula::Term::Kind;

/// The other functions are Highway's or the C library's, which cannot be traced.
constexpr bool is_traced(UnaryOp op) {
    using enum UnaryOp;
    return op != expm1 && op != sin && op != cos && op != tan && op != atan && op != lgamma;
}
constexpr bool is_traced(BinaryOp op) { return op != BinaryOp::power && op != BinaryOp::fmod && op != BinaryOp::atan2; }

Vector trace_unary(UnaryOp kind, Vector x) {
    switch (kind) {
        case UnaryOp::exp: return exp_of(x);
        case UnaryOp::log: return log_of(x);
        case UnaryOp::log1p: return log1p_of(x);
        case UnaryOp::tanh: return tanh_of(x);
        case UnaryOp::sigmoid: return sigmoid_of(x);
        case UnaryOp::erf: return erf_of(x);
        case UnaryOp::erfc: return erfc_of(x);
        default: break;
    }
    with_constant(kind, [&]<class Op>(Op) {
        if constexpr (!is_transcendental(Op::value)) {
            x = apply<Op::value>(x);
        }
    });
    return x;
}

/// A comparison's mask chooses as it is, and need not become 1 or 0 first.
Vector trace_select(Vector condition, Vector a, Vector b) {
    const VectorOp made = program->ops[condition.place];
    if (made.code == VectorOp::bit_and && made.reads[1] == splat(1).place) {
        return hn::IfThenElse({made.reads[0]}, a, b);
    }
    return hn::IfThenElse(hn::Eq(condition, splat(0)), b, a);
}

Vector trace_term(const Formula::Term& term, std::span<const Vector> earlier) {
    Vector a = earlier[term.terms[0]];
    const Vector b = earlier[term.terms[1]];
    if (term.kind == Kind::unary) {
        return trace_unary(static_cast<UnaryOp>(term.code), a);
    }
    if (term.kind == Kind::select) {
        return trace_select(a, b, earlier[term.terms[2]]);
    }
    if (term.kind == Kind::compare) {
        with_constant(static_cast<CompareOp>(term.code), [&]<class Op>(Op) { a = apply<Op::value>(a, b); });
        return a;
    }
    with_constant(static_cast<BinaryOp>(term.code), [&]<class Op>(Op) {
        if constexpr (is_traced(Op::value)) {
            a = apply<Op::value>(a, b);
        }
    });
    return a;
}

void drop_unused(std::vector<VectorOp>& ops) {
    std::vector<bool> used(ops.size());
    for (std::size_t i = ops.size(); i-- > 0;) {
        used[i] = used[i] || ops[i].code == VectorOp::store;
        for (const std::int16_t read : ops[i].reads) {
            if (used[i] && read >= 0) {
                used[read] = true;
            }
        }
    }
    std::vector<std::int16_t> places(ops.size());
    std::int16_t kept = 0;
    for (std::size_t i = 0; i < ops.size(); ++i) {
        if (used[i]) {
            std::ranges::for_each(ops[i].reads, [&](std::int16_t& read) { read = read >= 0 ? places[read] : read; });
            ops[places[i] = kept++] = ops[i];
        }
    }
    ops.resize(kept);
}

VectorProgram trace(const Formula& formula, const Bytecode& code, std::bitset<Formula::max_inputs> broadcast) {
    const auto results = formula.results();
    VectorProgram written{sizeof(Real), static_cast<int>(simd::generated_vector_bytes()),
                          formula.inputs() + static_cast<int>(results.size())};
    const Scoped into(program, &written);
    std::vector<Vector> values;
    std::vector<std::pair<Vector, int>> outputs;
    for (const Formula::Term& term : formula.terms()) {
        values.push_back(term.kind == Kind::input ? add_op(broadcast[term.code] ? VectorOp::broadcast : VectorOp::load,
                                                           {}, {}, {}, term.code)
                                                  : trace_term(term, values));
        for (int i = 0; i < std::ssize(results); ++i) {
            const int operand = formula.inputs() + i;
            if (results[i].term + 1U != values.size()) {
                continue;
            }
            if (results[i].reduction_kind == Formula::ReductionKind::none) {
                outputs.emplace_back(term.kind == Kind::input ? add_op(VectorOp::move, values.back()) : values.back(),
                                     operand);
            } else if (std::cmp_equal(code.reduced_slots[i], operand)) {
                add_op(VectorOp::store, values.back(), {}, {}, operand);
            }
        }
    }
    // Outputs are written last, since one may be the memory of an input.
    for (const auto& [value, operand] : outputs) {
        add_op(VectorOp::store, value, {}, {}, operand);
    }
    drop_unused(written.ops);
    return written;
}

}  // namespace
}  // namespace traced

bool can_generate(const Formula& formula) {
    using Kind = Formula::Term::Kind;
    return generates_code && !context.overrides.interprets && simd::generated_vector_bytes() > 0 &&
           std::ranges::all_of(formula.terms(), [](const Formula::Term& term) {
               return term.kind == Kind::unary
                          ? traced::is_traced(static_cast<UnaryOp>(term.code))
                          : term.kind != Kind::binary || traced::is_traced(static_cast<BinaryOp>(term.code));
           });
}

std::shared_ptr<const Routine> generate(const Formula& formula, const Bytecode& code,
                                        std::bitset<Formula::max_inputs> broadcast) {
    if constexpr (generates_code) {
        std::string key;
        const auto append = [&]<class T>(std::span<const T> items) {
            key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
        };
        const std::array<std::uint64_t, 4> settings{sizeof(Real),
                                                    static_cast<std::uint64_t>(simd::generated_vector_bytes()),
                                                    broadcast.to_ullong(), formula.terms().size()};
        append(std::span<const std::uint64_t>(settings));
        append(formula.terms());
        append(formula.results());
        return routine_for(key, [&] { return traced::trace(formula, code, broadcast); });
    } else {
        return nullptr;
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
