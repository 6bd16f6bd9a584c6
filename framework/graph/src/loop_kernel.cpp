// A loop runs its body's plan again and again, and between the turns moves that plan's ports along their stacks.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/plan.hpp>

namespace fluxnn::detail {
namespace {

class LoopKernel final : public Kernel {
public:
    LoopKernel(const op::Loop& loop, const OpCall& call) : count_(loop.count), states_(loop.states) {
        const Graph body = loop.body->clone();
        for (std::size_t i = 0; i < body.inputs.size(); ++i) {
            const Tensor& x = call.inputs[i];
            const bool moves = i < loop.states + loop.sequences;
            const Port& port = inputs_.emplace_back(body.inputs[i], x, moves && i >= loop.states);
            // Kernels pack a frozen plan's weights as they are prepared.
            if (Constants* constants = x.data().storage->constants; constants != nullptr && !moves) {
                port.storage->constants = constants;
                port.storage->block.pointer = memory_of(x);
            }
        }
        for (std::size_t i = 0; i < body.outputs.size(); ++i) {
            outputs_.emplace_back(body.outputs[i], call.outputs[i], true);
        }
        // Naming the values may move an output to a new buffer.
        const Graph graph = lowered(body);
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
            outputs_[i].storage = graph.outputs[i].data().storage;
        }
        plan_.emplace(graph);
        arena_ = Scratch<std::byte>(*this, plan_->arena_bytes());
    }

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
            constexpr Index longest_row = 4096;
            constexpr Index cache_line = 64;
            for (Index i = 0; turn < rows && std::abs(row_bytes) <= longest_row && i < std::abs(row_bytes);
                 i += cache_line) {
                __builtin_prefetch(first + turn * row_bytes + i, 0, 2);
            }
        }

        std::shared_ptr<Storage> storage;
        Tensor operand;
        Index rows;
        Index row_bytes;
        std::byte* first = nullptr;
    };

    void execute() override {
        for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
            for (Port& port : *ports) {
                port.storage->block.pointer = port.first = elements<std::byte>(port.operand);
            }
        }
        for (Index turn = 0; turn < count_; ++turn) {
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
            plan_->run_unwatched(arena_.part());
        }
    }

    Index count_;
    std::size_t states_;
    std::vector<Port> inputs_;
    std::vector<Port> outputs_;
    std::optional<Plan> plan_;
    Scratch<std::byte> arena_;
};

}  // namespace

std::unique_ptr<Kernel> prepare(Backend& backend, const OpCall& call) {
    const auto* loop = call.as<op::Loop>();
    return loop != nullptr ? std::make_unique<LoopKernel>(*loop, call) : backend.prepare(call);
}

}  // namespace fluxnn::detail
