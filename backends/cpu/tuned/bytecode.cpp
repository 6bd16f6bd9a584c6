// Compiles a formula for an accumulator machine: a * b + c becomes load a, multiply by b, add c, store.
#include "cpu/tuned/bytecode.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

using simd::Opcode;
using Term = Formula::Term;
using ReductionKind = Formula::ReductionKind;

class Compiler {
public:
    Compiler(const Formula& formula, Bytecode& out)
        : terms_(formula.terms()),
          results_(formula.results()),
          first_result_(formula.inputs()),
          first_temporary_(first_result_ + static_cast<int>(results_.size())),
          out_(out) {
        std::fill_n(uses_.begin(), terms_.size(), 0);
        for (const Term& term : terms_) {
            std::for_each_n(term.terms.begin(), term.arity(), [&](int read) { ++uses_[read]; });
        }
        stores_ = std::ranges::count(results_, ReductionKind::none, &Formula::Result::reduction_kind);
    }

    void run() {
        for (int term = 0; term < std::ssize(terms_); ++term) {
            if (terms_[term].arity() == 0) {
                take_input(term);
            } else {
                compute(term);
                keep(term);
            }
        }
        // Outputs are written last, since one may be the memory of an input.
        const int computed_last = accumulator_;
        for (const bool in_accumulator : {true, false}) {
            for (std::size_t i = 0; i < results_.size(); ++i) {
                if (results_[i].reduction_kind == ReductionKind::none &&
                    std::cmp_equal(results_[i].term, computed_last) == in_accumulator) {
                    load(results_[i].term);
                    add(Opcode::store, first_result_ + static_cast<int>(i));
                }
            }
        }
    }

private:
    void add(Opcode code, int a = 0, int b = 0) {
        out_.code.at(out_.length++) = {code, static_cast<std::uint8_t>(a), static_cast<std::uint8_t>(b)};
    }

    void load(int term) {
        if (std::exchange(accumulator_, term) != term) {
            add(Opcode::load, slots_[term]);
        }
    }

    bool has_result(int term, bool reduced) const {
        return std::ranges::any_of(results_, [&](const Formula::Result& result) {
            return std::cmp_equal(result.term, term) && (result.reduction_kind != ReductionKind::none) == reduced;
        });
    }

    /// An input that is itself a result is set aside first, if a store could come between.
    void take_input(int term) {
        slots_[term] = terms_[term].code;
        const bool reduced = has_result(term, true);
        if (reduced && stores_ == 0) {
            note_reduced_slot(term);
        } else if (reduced || (stores_ > 1 && has_result(term, false))) {
            spill_accumulator();
            load(term);
            store_aside(term);
        }
    }

    /// The accumulator was left unstored for the next term, and is needed for something else first.
    void spill_accumulator() {
        if (accumulator_ >= 0 && slots_[accumulator_] == nowhere) {
            store_aside(accumulator_);
        }
    }

    void note_reduced_slot(int term) {
        for (std::size_t i = 0; i < results_.size(); ++i) {
            out_.reduced_slots[i] = std::cmp_equal(results_[i].term, term) ? slots_[term] : out_.reduced_slots[i];
        }
    }

    void store_aside(int term) {
        const auto reduced = std::ranges::find_if(results_, [&](const Formula::Result& result) {
            return std::cmp_equal(result.term, term) && result.reduction_kind != ReductionKind::none;
        });
        if (reduced != results_.end()) {
            slots_[term] = static_cast<std::uint8_t>(first_result_ + (reduced - results_.begin()));
            note_reduced_slot(term);
        } else {
            slots_[term] = free_count_ > 0 ? free_[--free_count_] : first_temporary_ + out_.temporaries++;
        }
        add(Opcode::store, slots_[term]);
    }

    void compute(int place) {
        const Term& term = terms_[place];
        const auto& [a, b, c] = term.terms;
        const auto held = std::find(term.terms.begin(), term.terms.begin() + term.arity(), accumulator_);
        const int position = held - term.terms.begin() < term.arity() ? static_cast<int>(held - term.terms.begin()) : 0;
        load(term.terms[position]);
        const auto of = [&](Opcode first) { return static_cast<Opcode>(static_cast<int>(first) + term.code); };
        if (term.kind == Term::Kind::unary) {
            add(of(Opcode::unary));
        } else if (is_square(term)) {
            add(Opcode::square);
        } else if (term.kind == Term::Kind::binary) {
            add(of(position == 0 ? Opcode::binary : Opcode::swapped_binary), slots_[position == 0 ? b : a]);
        } else if (term.kind == Term::Kind::compare) {
            add(of(position == 0 ? Opcode::compare : Opcode::swapped_compare), slots_[position == 0 ? b : a]);
        } else {
            constexpr std::array choices{Opcode::choose, Opcode::keep_if, Opcode::keep_unless};
            add(choices.at(position), slots_[position == 0 ? b : a], slots_[position == 2 ? b : c]);
        }
        std::for_each_n(term.terms.begin(), term.arity(), [&](int read) {
            if (--uses_[read] == 0 && std::cmp_greater_equal(slots_[read], first_temporary_) &&
                slots_[read] != nowhere && !has_result(read, false)) {
                free_[free_count_++] = slots_[read];
            }
        });
        accumulator_ = place;
        slots_[place] = nowhere;
    }

    static bool is_square(const Term& term) {
        return term.kind == Term::Kind::binary && static_cast<BinaryOp>(term.code) == BinaryOp::multiply &&
               term.terms[0] == term.terms[1];
    }

    /// Stores the term just computed, unless the accumulator serves its only use.
    void keep(int term) {
        const auto next =
            std::find_if(terms_.begin() + term + 1, terms_.end(), [](const Term& t) { return t.arity() > 0; });
        const bool is_last = next == terms_.end();
        const bool next_reads =
            !is_last && std::count(next->terms.begin(), next->terms.begin() + next->arity(), term) > 0;
        const int served = !next_reads ? 0 : is_square(*next) ? 2 : 1;
        if (uses_[term] > served || has_result(term, true) || (!is_last && has_result(term, false))) {
            store_aside(term);
        }
    }

    static constexpr std::uint8_t nowhere = 255;

    std::span<const Term> terms_;
    std::span<const Formula::Result> results_;
    int first_result_;
    int first_temporary_;
    Bytecode& out_;
    Index stores_;
    int accumulator_ = -1;                      ///< the term in it
    std::array<int, Formula::max_terms> uses_;  ///< that are still to come
    std::array<std::uint8_t, Formula::max_terms> slots_;
    std::array<std::uint8_t, Formula::max_terms> free_;
    int free_count_ = 0;
};

}  // namespace

Bytecode::Bytecode(const Formula& formula) { Compiler(formula, *this).run(); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
