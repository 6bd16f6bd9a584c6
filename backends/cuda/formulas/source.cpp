// Each job becomes a struct, whose members are its share of the argument. For y = x + bias:
//
//     struct Job0 {
//       Division division; float* p0; float* p1; Walk<2> w1; float* p2;
//       __device__ bool operator()(unsigned block) const {
//         using T = float; using I = int; constexpr int N = 4;
//         struct Inputs { Pack<float, N> x0; Pack<float, N> x1; };
//         const auto load = [&](I at) { return Inputs{load_aligned<N>(p0, Dense(), at), load_aligned<N>(p1, w1, at)};
//         };
//         ...
#include "cuda/formulas/source.hpp"

namespace fluxnn::detail::cuda {
namespace {

using ReductionKind = Formula::ReductionKind;

const char* type_name(DType dtype) {
    return dtype == DType::float32 ? "float" : dtype == DType::float64 ? "double" : "unsigned char";
}

/// Whether an int can count the elements, with the steps of a reduction past their end, and the offsets in every
/// operand.
bool fits_int(const FusedFormula& fused) {
    const auto is_near = [](const StridedOperand& operand) {
        const Strides& strides = operand.strides;
        Index reach = 0;
        for (int axis = 0; axis < strides.rank; ++axis) {
            reach += strides.lengths[axis] * std::abs(strides.steps[axis]);
        }
        return reach <= most_for_int;
    };
    return fused.count <= most_for_int / (fused.formula.reduces() ? 8 : 1) &&
           std::ranges::all_of(fused.operands, is_near);
}

bool needs_walk(const Strides& strides) { return !strides.is_dense() && strides.distinct_places() > 1; }

/// Which of the loads and stores in operands.cuh suits the operand.
const char* packing_of(const StridedOperand& operand, int size, bool is_written) {
    const Strides& strides = operand.strides;
    const bool stays_in_a_row = strides.lengths[0] % size == 0;
    const auto keeps_alignment = [&](Index step) { return step % size == 0; };
    const auto address = reinterpret_cast<std::uintptr_t>(memory_of(operand.tensor));
    const bool is_aligned = stays_in_a_row && strides.steps[0] == 1 &&
                            std::all_of(&strides.steps[1], strides.steps.data() + strides.rank, keeps_alignment) &&
                            address % (size * element_bytes(operand.tensor.dtype())) == 0;
    return size == 1 || is_aligned                                  ? "aligned"
           : stays_in_a_row && strides.steps[0] == 0 && !is_written ? "repeated"
                                                                    : "scattered";
}

/// Every op outside a step is written anew to find its kernel, so this uses no streams.
class Writer {
public:
    KernelSource write(std::span<const Job> jobs, unsigned* ticket) && {
        const bool reduces = std::ranges::any_of(jobs, [](const Job& job) { return job.fused->formula.reduces(); });
        put("#include <cuda/formulas/", reduces ? "reductions" : "operands",
            ".cuh>\nnamespace fluxnn::detail::cuda {\n");
        for (std::size_t i = 0; i < jobs.size(); ++i) {
            put("struct Job", i, " {\n");
            write_members(jobs[i]);
            write_call(jobs[i]);
            put("};\n");
        }
        write_entry(jobs, ticket);
        put("}\n");
        return std::move(kernel_);
    }

private:
    template <class... Pieces>
    void put(const Pieces&... pieces) {
        const auto put_one = [&]<class Piece>(const Piece& piece) {
            if constexpr (std::is_integral_v<Piece>) {
                kernel_.text += std::to_string(piece);
            } else {
                kernel_.text += piece;
            }
        };
        (put_one(pieces), ...);
    }

    /// Every member's size is a multiple of 8, so there is no padding between them.
    template <class Member>
    void pass(const Member& value) {
        static_assert(sizeof(Member) % 8 == 0 && alignof(Member) <= 8);
        const auto bytes = std::as_bytes(std::span(&value, 1));
        kernel_.argument.insert(kernel_.argument.end(), bytes.begin(), bytes.end());
    }

    /// Operands that are walked alike share their walk, so that the compiler works their offsets out once.
    void write_members(const Job& job) {
        put("  Division division;");
        pass(job.division);
        const std::vector<StridedOperand>& operands = job.fused->operands;
        walks_.clear();
        for (std::size_t i = 0; i < operands.size(); ++i) {
            put(" ", type_name(operands[i].tensor.dtype()), "* p", i, ";");
            pass(memory_of(operands[i].tensor));
            const Strides& strides = operands[i].strides;
            const auto first = std::ranges::find(operands, strides, &StridedOperand::strides) - operands.begin();
            walks_.push_back(needs_walk(strides)  ? 'w' + std::to_string(first)
                             : strides.is_dense() ? "Dense()"
                                                  : "Single()");
            if (needs_walk(strides) && std::cmp_equal(first, i)) {
                put(" Walk<", strides.rank, "> ", walks_.back(), ";");
                for (int axis = 0; axis < strides.rank; ++axis) {
                    pass(WalkAxis{Divisor(strides.lengths[axis]), strides.steps[axis]});
                }
            }
        }
    }

    /// It gives whether its block has ended a tile.
    void write_call(const Job& job) {
        const FusedFormula& fused = *job.fused;
        put("\n  __device__ bool operator()(unsigned block) const {\n    using T = ",
            fused.dtype == DType::float64 ? "double" : "float", "; using I = ", fits_int(fused) ? "int" : "Index",
            "; constexpr int N = ", job.pack_size, ";\n");
        if (fused.formula.reduces()) {
            for_each_reduction(fused, [&](std::size_t i, ReductionKind kind) {
                constexpr std::array names{"", "Total", "Largest", "Smallest", "Moments"};
                put("    Tally<", names.at(static_cast<std::size_t>(kind)),
                    job.is_long() ? "<T, Sum>, N> r" : "<T, ShortSum>, N> r", i, ";\n");
            });
        }
        write_load(job);
        write_compute(job);
        if (fused.formula.reduces()) {
            write_reduction(job);
        } else {
            put("    take_one_pack<I, N>(division, block, load, compute);\n    return true;\n");
        }
        put("  }\n");
    }

    void write_load(const Job& job) {
        const auto inputs = job.fused->inputs();
        put("    struct Inputs {");
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            put(" Pack<", type_name(inputs[i].tensor.dtype()), ", N> x", i, ";");
        }
        put(" };\n    const auto load = [&](I at) { return Inputs{");
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            put(i > 0 ? ", load_" : "load_", packing_of(inputs[i], job.pack_size, false), "<N>(p", i, ", ", walks_[i],
                ", at)");
        }
        put("}; };\n");
    }

    void write_compute(const Job& job) {
        const FusedFormula& fused = *job.fused;
        const auto for_each_store = [&](const auto& write) {
            for (std::size_t i = fused.inputs().size(); i < fused.operands.size(); ++i) {
                if (result_of(fused, i).reduction_kind == ReductionKind::none) {
                    write(i, fused.operands[i]);
                }
            }
        };
        put("    const auto compute = [&](I at, const Inputs& in) {\n");
        for_each_store([&](std::size_t i, const StridedOperand& y) {
            put("      Pack<", type_name(y.tensor.dtype()), ", N> y", i, ";\n");
        });
        put("#pragma unroll\n      for (int i = 0; i < N; ++i) {\n");
        for (std::size_t i = 0; i < fused.formula.terms().size(); ++i) {
            put("        const T t", i, " = ");
            write_term(fused.formula.terms()[i]);
            put(";\n");
        }
        for_each_store([&](std::size_t i, const StridedOperand& y) {
            put("        y", i, "[i] = t", result_of(fused, i).term,
                is_floating(y.tensor.dtype()) ? ";\n" : " != 0;\n");
        });
        for_each_reduction(fused, [&](std::size_t i, ReductionKind /*kind*/) {
            put("        r", i, ".places[i].take(t", result_of(fused, i).term, ");\n");
        });
        put("      }\n");
        for_each_store([&](std::size_t i, const StridedOperand& y) {
            put("      store_", packing_of(y, job.pack_size, true), "(p", i, ", ", walks_[i], ", at, y", i, ");\n");
        });
        put("    };\n");
    }

    void write_term(const Formula::Term& term) {
        using enum Formula::Term::Kind;
        const auto [a, b, c] = term.terms;
        switch (term.kind) {
            case input: return put("in.x", term.code, "[i]");
            case unary: return put("apply<UnaryOp(", term.code, ")>(t", a, ")");
            case binary: return put("apply<BinaryOp(", term.code, ")>(t", a, ", t", b, ")");
            case compare: return put("apply<CompareOp(", term.code, ")>(t", a, ", t", b, ")");
            case select: return put("t", a, " != 0 ? t", b, " : t", c);
        }
    }

    void write_reduction(const Job& job) {
        const FusedFormula& fused = *job.fused;
        const char* packing = job.division.inner == 1          ? "along"
                              : job.division.lanes.count() > 1 ? "across"
                                                               : "across_alone";
        // Loading ahead hides a short formula's wait for memory. A long one has no registers to spare for it.
        const std::size_t size = fused.formula.terms().size() + 2 * fused.inputs().size();
        const int ahead = job.turns() == 1 ? 1 : size <= 10 ? 4 : size <= 32 ? 2 : 1;
        put("    const Share<I, N, Packing::", packing, "> own(division, block);\n    own.take_packs<", ahead,
            ">(load, compute);\n    return own.finish([&](I at) {\n");
        for_each_reduction(fused, [&](std::size_t i, ReductionKind kind) {
            const auto deliver = [&](std::size_t to, const char* part) {
                put("      p", to, "[", walks_[to], "(at)] = r", i, ".result", part, ";\n");
            };
            if (kind == ReductionKind::mean) {
                deliver(i, ".mean()");
                deliver(i + 1, ".variance()");
            } else {
                deliver(i, "");
            }
        });
        put("    }");
        for_each_reduction(fused, [&](std::size_t i, ReductionKind /*kind*/) { put(", r", i); });
        put(");\n");
    }

    void write_entry(std::span<const Job> jobs, unsigned* ticket) {
        put("struct Argument {");
        Index tiles = 0;
        for (std::size_t i = 0; i < jobs.size(); ++i) {
            put(" Job", i, " job", i, ";");
            kernel_.blocks += jobs[i].follows ? 0 : jobs[i].division.blocks;
            tiles += jobs[i].follows ? 0 : jobs[i].tiles();
        }
        put(" unsigned* ticket; Index tiles; };\nextern \"C\" __global__ void __launch_bounds__(threads_per_block) ",
            KernelSource::entry,
            "(const __grid_constant__ Argument a) {\n  unsigned block = blockIdx.x;\n  [[maybe_unused]] bool ends;\n");
        pass(ticket);
        pass(tiles);
        // The first job is often the large one, so it gets the last blocks and the others do not wait for it.
        std::string braces;
        for (std::size_t i = 1; i < jobs.size(); ++i) {
            if (!jobs[i].follows) {
                put("  if (block < unsigned(a.job", i, ".division.blocks)) ends = a.job", i, "(block);\n");
                put("  else { block -= a.job", i, ".division.blocks;\n");
                braces += '}';
            }
        }
        put("  ends = a.job0(block);", braces, "\n");
        const char* wait = "  if (!ends || !is_last(a.ticket, a.tiles)) return;\n";
        for (std::size_t i = 1; i < jobs.size(); ++i) {
            if (jobs[i].follows) {
                put(std::exchange(wait, "  __syncthreads();\n"),
                    "#pragma unroll 1\n  for (block = 0; block < unsigned(a.job", i,
                    ".division.blocks); ++block) a.job", i, "(block);\n");
            }
        }
        put("}\n");
    }

    static const Formula::Result& result_of(const FusedFormula& fused, std::size_t operand) {
        return fused.formula.results()[operand - fused.inputs().size()];
    }

    /// Calls `write(operand, kind)`. A variance goes with the mean before it.
    template <class Write>
    static void for_each_reduction(const FusedFormula& fused, const Write& write) {
        for (std::size_t i = fused.inputs().size(); i < fused.operands.size(); ++i) {
            const ReductionKind kind = result_of(fused, i).reduction_kind;
            if (kind != ReductionKind::none && kind != ReductionKind::variance) {
                write(i, kind);
            }
        }
    }

    KernelSource kernel_;
    std::vector<std::string> walks_;  ///< of the present job's operands
};

}  // namespace

KernelSource write_kernel(std::span<const Job> jobs, unsigned* ticket) { return Writer().write(jobs, ticket); }

std::size_t argument_bytes(const Job& job) {
    std::size_t bytes = sizeof(Division) + sizeof(unsigned*) + sizeof(Index);
    for (const auto& [tensor, strides, reduced] : job.fused->operands) {
        bytes += sizeof(void*) + (needs_walk(strides) ? strides.rank * sizeof(WalkAxis) : 0);
    }
    return bytes;
}

}  // namespace fluxnn::detail::cuda
