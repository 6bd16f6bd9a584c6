// A loop runs its body's plan again and again, and between the turns moves that plan's ports along their stacks.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/plan.hpp>

#include <cstring>

namespace fluxnn::detail {
namespace {

/// All the turns, for the whole batch or for one part of it.
class alignas(64) Turns {
public:
    /// The body has been lowered.
    Turns(Kernel& kernel, const Graph& body, const op::Loop& loop, const OpCall& call)
        : count_(loop.count), states_(loop.states), plan_(body), arena_(kernel, plan_.arena_bytes()) {
        for (std::size_t i = 0; i < body.inputs.size(); ++i) {
            inputs_.emplace_back(body.inputs[i], call.inputs[i], i >= loop.states && i < loop.states + loop.sequences);
        }
        for (std::size_t i = 0; i < body.outputs.size(); ++i) {
            outputs_.emplace_back(body.outputs[i], call.outputs[i], true);
        }
        for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
            for (Port& port : *ports) {
                const auto used = std::ranges::find(plan_.ports(), port.storage, &Plan::Port::storage);
                constexpr Index longest_row = 4096;
                if (used != plan_.ports().end() && port.row_bytes != 0 &&
                    used->bytes.end - used->bytes.begin <= longest_row) {
                    port.prefetched = used->bytes;
                }
            }
        }
    }

    void find_memory() {
        for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
            for (Port& port : *ports) {
                port.first = elements<std::byte>(port.operand);
                port.move_to(0);
            }
        }
    }

    void redirect(std::size_t input, void* memory) const { inputs_[input].storage->block.pointer = memory; }

    void run() {
        for (turn = 0; turn < count_; ++turn) {
            for (std::size_t i = 0; turn > 0 && i < inputs_.size(); ++i) {
                if (i < states_) {
                    inputs_[i].storage->block.pointer = outputs_[i].storage->block.pointer;
                } else if (inputs_[i].row_bytes != 0) {
                    inputs_[i].move_to(turn);
                }
            }
            std::ranges::for_each(outputs_, [&](const Port& port) { port.move_to(turn); });
            constexpr Index turns_ahead = 2;
            for (const std::vector<Port>* ports : {&inputs_, &outputs_}) {
                std::ranges::for_each(*ports, [&](const Port& port) { port.prefetch(turn + turns_ahead); });
            }
            plan_.run_unwatched(arena_.part());
        }
    }

    Index turn = 0;  ///< at which the latest run stopped
    std::exception_ptr error;

private:
    struct Port {
        Port(const Tensor& inside, const Tensor& operand, bool is_stack)
            : storage(inside.data().storage),
              operand(operand),
              rows(is_stack ? operand.shape()[0] : 1),
              row_bytes(is_stack ? operand.strides()[0] * static_cast<Index>(element_bytes(operand.dtype())) : 0) {}

        void move_to(Index turn) const {
            storage->block.pointer = first + (turn < rows ? turn : turn % rows) * row_bytes;
        }

        /// A processor's own prefetching does not follow many stacks of short rows, least of all backwards.
        void prefetch(Index turn) const {
            constexpr Index cache_line = 64;
            for (Index i = prefetched.begin; turn < rows && i < prefetched.end; i += cache_line) {
                __builtin_prefetch(first + turn * row_bytes + i, 0, 2);
            }
        }

        std::shared_ptr<Storage> storage;
        Tensor operand;
        Index rows;
        Index row_bytes;
        IndexRange prefetched{};  ///< the bytes of a row that this part uses
        std::byte* first = nullptr;
    };

    Index count_;
    std::size_t states_;
    std::vector<Port> inputs_;
    std::vector<Port> outputs_;
    Plan plan_;
    Scratch<std::byte> arena_;
};

class LoopKernel final : public Kernel {
public:
    LoopKernel(const op::Loop& loop, const OpCall& call) {
        const Graph given = loop.body->clone();
        // Kernels pack a frozen plan's weights as they are prepared.
        for (std::size_t i = loop.states + loop.sequences; i < given.inputs.size(); ++i) {
            if (Constants* constants = call.inputs[i].data().storage->constants) {
                given.buffer(given.inputs[i]).storage->constants = constants;
                given.buffer(given.inputs[i]).storage->block.pointer = memory_of(call.inputs[i]);
            }
        }
        const Graph body = lowered(given);
        const Reordering reordering = context.overrides.reordering;
        const bool may_split = body.device == Device::cpu() && backend(body.device).fuses() && thread_count() > 1 &&
                               reordering != Reordering::never;
        const std::optional<SplitBody> split =
            may_split ? split_body(body, loop, reordering == Reordering::wherever_possible) : std::nullopt;
        if (!split) {
            parts_.emplace_back(*this, body, loop, call);
            return;
        }
        const WorkerLimit one_thread_each(1);
        parts_.reserve(split->parts.size());
        for (const Graph& part : split->parts) {
            parts_.emplace_back(*this, part, loop, call);
        }
        for (const std::size_t input : split->sums) {
            const Tensor& total = call.inputs[input];
            const auto bytes = static_cast<Index>(byte_count(total) + CachingAllocator::slack);
            sums_.push_back({input, total, Scratch<std::byte>(*this, bytes, std::ssize(parts_) - 1)});
        }
    }

private:
    /// The first part adds to the total itself, and the others to shares that start at zero.
    struct Sum {
        std::size_t input;
        Tensor total;
        Scratch<std::byte> shares;
    };

    void execute() override {
        std::ranges::for_each(parts_, &Turns::find_memory);
        if (parts_.size() == 1) {
            parts_.front().run();
            return;
        }
        run_workers(static_cast<int>(parts_.size()), [&](int part) { run_part(part); });
        const Turns& first_to_stop = *std::ranges::min_element(parts_, {}, &Turns::turn);
        if (first_to_stop.error) {
            std::rethrow_exception(first_to_stop.error);
        }
        for (const Sum& sum : sums_) {
            with_floating_type(sum.total.dtype(), [&]<class T>(T) {
                T* total = elements<T>(sum.total);
                for (Index part = 0; part + 1 < std::ssize(parts_); ++part) {
                    std::transform(total, total + sum.total.size(), reinterpret_cast<const T*>(sum.shares.part(part)),
                                   total, std::plus<>());
                }
            });
        }
    }

    void run_part(int part) {
        Turns& turns = parts_[part];
        for (const Sum& sum : part > 0 ? std::span(sums_) : std::span<Sum>()) {
            turns.redirect(sum.input, std::memset(sum.shares.part(part - 1), 0, byte_count(sum.total)));
        }
        turns.error = nullptr;
        try {
            turns.run();
        } catch (...) {
            turns.error = std::current_exception();
        }
    }

    std::vector<Turns> parts_;
    std::vector<Sum> sums_;
};

}  // namespace

std::unique_ptr<Kernel> prepare(Backend& backend, const OpCall& call) {
    const auto* loop = call.as<op::Loop>();
    return loop != nullptr ? std::make_unique<LoopKernel>(*loop, call) : backend.prepare(call);
}

}  // namespace fluxnn::detail
