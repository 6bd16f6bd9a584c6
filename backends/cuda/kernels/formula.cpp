// The interpreter of fused formulas. All threads take the same path through the instructions, each with a pack of
// elements.
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/formula.hpp>

#include "cuda/formula_program.hpp"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {
namespace {

using ReductionKind = Formula::ReductionKind;
using Kind = Formula::Term::Kind;
using Job = FormulaProgram::Job;
using Place = FormulaProgram::Place;

template <class T>
struct alignas(pack_bytes) Pack {
    static constexpr int size = pack_bytes / sizeof(T);
    std::array<T, size> values;
};

/// `op` on each element.
template <class T, class Op, int candidate = 0, class... Packs>
FLUXNN_SHARED Pack<T> mapped(Op op, const Packs&... operands) {
    if constexpr (candidate + 1 < static_cast<int>(Op::count)) {
        if (op != static_cast<Op>(candidate)) {
            return mapped<T, Op, candidate + 1>(op, operands...);
        }
    }
    Pack<T> result;
    for (int i = 0; i < Pack<T>::size; ++i) {
        result.values[i] = apply<static_cast<Op>(candidate)>(operands.values[i]...);
    }
    return result;
}

FLUXNN_SHARED Tally nothing_yet(ReductionKind reduction_kind) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return {reduction_kind == ReductionKind::max   ? -infinity
            : reduction_kind == ReductionKind::min ? infinity
                                                   : 0,
            0, 0};
}

FLUXNN_SHARED double closed(ReductionKind reduction_kind, double a, double b) {
    return reduction_kind == ReductionKind::sum   ? a + b
           : reduction_kind == ReductionKind::max ? apply<BinaryOp::maximum>(a, b)
                                                  : apply<BinaryOp::minimum>(a, b);
}

/// Means and variances merge as in Chan, Golub and LeVeque (1979).
FLUXNN_SHARED Tally merged(ReductionKind reduction_kind, const Tally& a, const Tally& b) {
    if (reduction_kind != ReductionKind::mean) {
        return {closed(reduction_kind, a.value, b.value), 0, 0};
    }
    if (a.count == 0 || b.count == 0) {
        return a.count == 0 ? b : a;
    }
    const double count = a.count + b.count;
    const double gap = b.value - a.value;
    const double shift = gap * (b.count / count);
    return {a.value + shift, count, a.squares + b.squares + gap * shift * a.count};
}

/// A thread's own share of a reduction. For a mean it sums the distances from its first value, which keeps the digits.
class Running {
public:
    FLUXNN_SHARED void start(ReductionKind reduction_kind) { sums_ = nothing_yet(reduction_kind); }

    FLUXNN_SHARED void take(ReductionKind reduction_kind, double x) {
        if (reduction_kind != ReductionKind::mean) {
            sums_.value = closed(reduction_kind, sums_.value, x);
            return;
        }
        first_ = sums_.count == 0 ? x : first_;
        sums_ = {sums_.value + (x - first_), sums_.count + 1, sums_.squares + (x - first_) * (x - first_)};
    }

    FLUXNN_SHARED Tally tally() const {
        if (sums_.count == 0) {
            return sums_;
        }
        const double shift = sums_.value / sums_.count;
        return {first_ + shift, sums_.count, apply<UnaryOp::relu>(sums_.squares - shift * sums_.value)};
    }

private:
    Tally sums_;
    double first_;
};

template <class T>
class Interpreter {
public:
    explicit Interpreter(const FormulaProgram& program) : program_(program) {}

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        auto number = static_cast<unsigned>(block.number());
        int job = 0;
        while (number >= program_.jobs[job].blocks) {
            number -= program_.jobs[job++].blocks;
        }
        while (job < int{program_.job_count}) {
            run(block, program_.jobs[job], number);
            if (job < int{program_.side_by_side}) {
                const bool goes_on =
                    program_.side_by_side < program_.job_count && block.is_last(program_.tickets, program_.blocks);
                job = goes_on ? program_.side_by_side : program_.job_count;
                number = 0;
            } else if (++number == program_.jobs[job].blocks) {
                ++job;
                number = 0;
            }
        }
    }

private:
    static constexpr int size = Pack<T>::size;
    /// For each reduction and each column of a pack.
    using Shares = std::array<std::array<Running, size>, gpu_limits::most_reductions>;

    FLUXNN_KERNEL void run(const ThreadBlock& block, const Job& job, unsigned number) const {
        const Lanes lanes = job.lanes;
        const unsigned tile = number / job.parts;
        const unsigned part = number % job.parts;
        PerThread<Shares> shares;
        block.each([&](int thread) {
            for (int i = job.first_reduction; i < int{job.end_result}; ++i) {
                for (Running& share : shares[thread][i - job.first_reduction]) {
                    share.start(program_.results[i].reduction_kind);
                }
            }
            Index outer = Index{tile} * lanes.groups() + lanes.group_of(thread);
            const Index end = outer < job.groups ? job.length : 0;
            const Index column = job.packs.peel(outer) * size;
            const Index rows = lanes.adjacent() ? size : 1;  // in a pack
            const auto take = [&](Index row) {
                const Index left = lanes.adjacent() ? job.length - row : job.inner - column;
                evaluate(job, (outer * job.length + row) * job.inner + column,
                         left < size ? static_cast<int>(left) : size, shares[thread]);
            };
            block.stride((Index{part} * lanes.count() + lanes.lane_of(thread)) * rows, end,
                         rows * job.parts * lanes.count(), take, size);
        });
        // The last part to end merges all the parts' results, in an order that does not depend on which it is.
        for (bool merges_parts = false; job.first_reduction < job.end_result; merges_parts = true) {
            reduce(block, job, tile, part, merges_parts ? nullptr : &shares);
            if (merges_parts || job.parts == 1 ||
                !block.is_last(program_.tickets + job.first_ticket + tile, job.parts)) {
                break;
            }
        }
    }

    /// Folds the threads' `shares`, or if that is null the parts' results.
    FLUXNN_KERNEL void reduce(const ThreadBlock& block, const Job& job, Index tile, Index part,
                              PerThread<Shares>* shares) const {
        const Lanes lanes = job.lanes;
        const int reductions = job.end_result - job.first_reduction;
        const int columns = lanes.adjacent() ? 1 : size;
        for (int i = 0; i < reductions * columns; ++i) {
            const FormulaProgram::Result result = program_.results[job.first_reduction + i / columns];
            const auto merge = [reduction_kind = result.reduction_kind](const Tally& a, const Tally& b) {
                return merged(reduction_kind, a, b);
            };
            const auto partial = [&](int group, Index of_part) -> Tally& {
                return job.partials[((tile * reductions * columns + i) * job.parts + of_part) * lanes.groups() + group];
            };
            const auto load = [&](int thread) {
                if (shares != nullptr) {
                    return (*shares)[thread][i / columns][i % columns].tally();
                }
                Tally total = nothing_yet(result.reduction_kind);
                block.stride(lanes.lane_of(thread), job.parts, lanes.count(),
                             [&](Index other) { total = merge(total, partial(lanes.group_of(thread), other)); });
                return total;
            };
            block.fold(lanes, load, merge, [&](int group, const Tally& total) {
                if (shares != nullptr && job.parts > 1) {
                    partial(group, part) = total;
                } else {
                    deliver(job, result, tile * lanes.groups() + group, i % columns, total);
                }
            });
        }
    }

    FLUXNN_KERNEL void deliver(const Job& job, const FormulaProgram::Result& result, Index group, int column_in_pack,
                               const Tally& total) const {
        Index outer = group;
        const Index column = job.packs.peel(outer) * size + column_in_pack;
        if (group < job.groups && column < job.inner) {
            write(program_.places[result.place], outer * job.inner + column, static_cast<T>(total.value));
            if (result.reduction_kind == ReductionKind::mean) {
                write(program_.places[result.place + 1], outer * job.inner + column,
                      static_cast<T>(total.squares / total.count));
            }
        }
    }

    /// Nothing is stored until all is loaded, since a result may lie over an input.
    FLUXNN_KERNEL void evaluate(const Job& job, Index first, int count, Shares& shares) const {
        std::array<Pack<T>, gpu_limits::most_terms> slots;
        for (int i = job.first_instruction; i < int{job.end_instruction}; ++i) {
            const Formula::Term& term = program_.instructions[i].term;
            slots[program_.instructions[i].slot] =
                term.kind == Kind::input ? load(program_.places[term.code], first, count) : compute(term, slots.data());
        }
        for (int i = job.first_result; i < int{job.end_result}; ++i) {
            const FormulaProgram::Result& result = program_.results[i];
            const Pack<T>& pack = slots[result.slot];
            if (i < int{job.first_reduction}) {
                store(program_.places[result.place], first, count, pack);
                continue;
            }
            for (int at = 0; at < count; ++at) {
                shares[i - job.first_reduction][job.lanes.adjacent() ? 0 : at].take(result.reduction_kind,
                                                                                    pack.values[at]);
            }
        }
    }

    FLUXNN_KERNEL static Pack<T> compute(const Formula::Term& term, const Pack<T>* slots) {
        const Pack<T> a = slots[term.terms[0]];
        if (term.kind == Kind::unary) {
            return mapped<T>(static_cast<UnaryOp>(term.code), a);
        }
        Pack<T> b = slots[term.terms[1]];
        if (term.kind != Kind::select) {
            return term.kind == Kind::binary ? mapped<T>(static_cast<BinaryOp>(term.code), a, b)
                                             : mapped<T>(static_cast<CompareOp>(term.code), a, b);
        }
        const Pack<T> otherwise = slots[term.terms[2]];
        for (int i = 0; i < size; ++i) {
            b.values[i] = a.values[i] != 0 ? b.values[i] : otherwise.values[i];
        }
        return b;
    }

    FLUXNN_KERNEL Index offset(const Place& place, Index element) const {
        Index at = 0;
        FLUXNN_ROLLED
        for (int axis = place.first_axis; axis < int{place.last_axis}; ++axis) {
            at += program_.axes[axis].length.peel(element) * program_.axes[axis].step;
        }
        return at + element * program_.axes[place.last_axis].step;
    }

    FLUXNN_KERNEL Pack<T> load(const Place& place, Index first, int count) const {
        const auto* floats = static_cast<const T*>(place.memory);
        if (place.packs == Place::Packs::aligned && count == size) {
            return *reinterpret_cast<const Pack<T>*>(floats + offset(place, first));
        }
        const int distinct = place.packs == Place::Packs::one_value ? 1 : count;
        Pack<T> pack;
        T value = 0;
        for (int i = 0; i < size; ++i) {
            if (i < distinct) {
                const Index at = offset(place, first + i);
                value = place.is_bytes ? T(static_cast<const std::uint8_t*>(place.memory)[at]) : floats[at];
            }
            pack.values[i] = value;
        }
        return pack;
    }

    FLUXNN_KERNEL void store(const Place& place, Index first, int count, const Pack<T>& pack) const {
        if (place.packs == Place::Packs::aligned && count == size) {
            *reinterpret_cast<Pack<T>*>(static_cast<T*>(place.memory) + offset(place, first)) = pack;
            return;
        }
        for (int i = 0; i < count; ++i) {
            write(place, first + i, pack.values[i]);
        }
    }

    FLUXNN_KERNEL void write(const Place& place, Index element, T value) const {
        if (place.is_bytes) {
            static_cast<std::uint8_t*>(place.memory)[offset(place, element)] = value != 0 ? 1 : 0;
        } else {
            static_cast<T*>(place.memory)[offset(place, element)] = value;
        }
    }

    FormulaProgram program_;
};

}  // namespace

void run_program(Device device, DType dtype, const FormulaProgram& program) {
    with_floating_type(dtype, [&]<class T>(T) { launch_blocks(device, program.blocks, Interpreter<T>(program)); });
}

std::vector<int> compiled_architectures() {
    std::vector<int> all{__CUDA_ARCH_LIST__};
    std::ranges::for_each(all, [](int& architecture) { architecture /= 10; });
    return all;
}

const void* sample_kernel() { return reinterpret_cast<const void*>(&run_blocks<Interpreter<float>>); }

}  // namespace fluxnn::detail::cuda
