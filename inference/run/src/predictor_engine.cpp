// A Predictor's plans: one for each of the latest lengths, all over one copy of the weights and one block of memory.
#include <fluxnn/internal/engine.hpp>
#include <fluxnn/internal/on_exit.hpp>
#include <fluxnn/internal/perform.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <cstring>
#include <list>

#include "kernel_choice.hpp"

namespace fluxnn::detail {
namespace {

class PlanPerLength final : public Engine {
public:
    PlanPerLength(const ModelFile& file, int threads, Forward forward)
        : Engine("Predictor", file.model),
          threads_(threads),
          forward_(std::move(forward)),
          generator_(file.state.generator) {
        start(plans_.emplace_front(make_plan(model->longest_lengths())));
    }

    PlanPerLength(const PlanPerLength& other)
        : Engine(other), threads_(other.threads_), forward_(other.forward_), generator_(other.generator_) {
        start(plans_.emplace_front(*other.current_));
    }

private:
    struct SizedPlan {
        Integers lengths;
        FrozenPlan plan;
        std::vector<Port> inputs;
        std::vector<Port> outputs;
        std::uint64_t draws;
        std::vector<Index> starts{};  ///< after the arena: of the inputs, the generator, the outputs and the end
    };

    std::unique_ptr<Engine> clone() const override { return std::make_unique<PlanPerLength>(*this); }
    const FrozenPlan& main_plan() const override { return current_->plan; }
    SavedState state() const override { return {generator_}; }
    void resize(std::span<const Shape> shapes) override { use(plan_for(shapes)); }

    void with_shapes(std::span<const Shape> shapes, FunctionRef<void(const std::vector<Port>&)> call) override {
        if (std::ranges::equal(shapes, inputs, {}, {}, &Port::shape)) {
            call(outputs);
            return;
        }
        const OnExit back([&, before = current_] { use(*before); });
        resize(shapes);
        call(outputs);
    }

    void start(SizedPlan& sized) {
        use(sized);
        sized.plan.warm_up(memory_.data());
    }

    [[noreturn]] void refuse_shape(std::size_t i, const Shape& shape, const std::string& cause = "") const {
        const ModelInput& input = model->inputs[i];
        std::string axes;
        for (Index axis = 0; axis < input.shape.size(); ++axis) {
            axes += input.lengths[axis] == ModelInput::fixed
                        ? ""
                        : text(axes.empty() ? " or shorter on axis " : " and ", axis);
        }
        throw ShapeError(name, text("input ", i, " is planned for shape ", input.shape, axes, ", got ", shape, cause));
    }

    Integers lengths_of(std::span<const Shape> shapes) const {
        if (shapes.size() != inputs.size()) {
            refuse_arrays("shape", inputs.size(), shapes.size());
        }
        Integers lengths(model->lengths.size(), -1);
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            const ModelInput& input = model->inputs[i];
            if (shapes[i].size() != input.shape.size()) {
                refuse_shape(i, shapes[i]);
            }
            for (Index axis = 0; axis < input.shape.size(); ++axis) {
                const Index length = shapes[i][axis];
                const Index place = input.lengths[axis];
                if (length > input.shape[axis] || length < (place == ModelInput::fixed ? input.shape[axis] : 0)) {
                    refuse_shape(i, shapes[i]);
                }
                if (place == ModelInput::fixed) {
                    continue;
                }
                const NamedLength& rule = model->lengths[place];
                if ((rule.longest - length) % rule.step != 0) {
                    refuse_shape(i, shapes[i], text(". Axis ", axis, " gets shorter by multiples of ", rule.step, '.'));
                }
                if (const Index earlier = std::exchange(lengths[place], length); earlier >= 0 && earlier != length) {
                    refuse_shape(i, shapes[i],
                                 text(". Axis ", axis, " has to be as long as an earlier one, ", earlier, '.'));
                }
            }
        }
        for (std::size_t i = 0; i < lengths.size(); ++i) {
            const NamedLength& rule = model->lengths[i];
            if (const Index sum = rule.sum_at(lengths, model->lengths); !rule.terms.empty() && sum != lengths[i]) {
                const auto name_of = [&](std::size_t term) { return quote(model->lengths[term].name); };
                throw ShapeError(name,
                                 text("the length ", quote(rule.name), " follows ", comma_list(rule.terms, name_of),
                                      ", and so has to be ", sum, ", got ", lengths[i]));
            }
        }
        return lengths;
    }

    SizedPlan make_plan(const Integers& lengths) const {
        const std::vector<Port> given = transformed(
            model->inputs, [&](const ModelInput& input) { return Port(input.shape_at(lengths), input.dtype); });
        const std::optional<Graph> graph = forward_ ? std::nullopt : model->graph_at(0, lengths);
        if (graph) {
            check_ports(*graph, given, model->output_names.size());
        } else if (!forward_) {
            throw ShapeError(name, text("the model does not take ", given.size() == 1 ? "shape " : "shapes ",
                                        comma_list(given, &Port::shape)));
        }
        Freezer freezer(threads_, model->shared);
        KernelChoice choice{*model};
        FrozenPlan plan = freezer.freeze([&] {
            const auto variables =
                transformed(given, [&](const Port& port) { return freezer.variable(port.shape, port.dtype); });
            choice.generator = freezer.variable({2}, DType::int64);
            std::vector<Tensor> results =
                graph ? perform(*graph, variables, Device::cpu(), std::ref(choice)) : forward_(variables);
            choice.generator = {};
            return results;
        });
        std::vector<Port> results =
            transformed(plan.results(), [](const Tensor& y) { return Port(y.shape(), y.dtype()); });
        if (!outputs.empty() && !std::ranges::equal(results, outputs, {}, &Port::dtype, &Port::dtype)) {
            throw ShapeError(name, text("the model has other outputs for shapes ", comma_list(given, &Port::shape)));
        }
        SizedPlan sized{lengths, std::move(plan), given, std::move(results), choice.draws};
        lay_out(sized);
        return sized;
    }

    void lay_out(SizedPlan& sized) const {
        sized.starts = {round_up(sized.plan.arena_bytes(), 64)};
        const auto add = [&](const Port& port) {
            const Index bytes = port.count * static_cast<Index>(element_bytes(port.dtype));
            sized.starts.push_back(sized.starts.back() + round_up(bytes, 64) +
                                   static_cast<Index>(CachingAllocator::slack));
            model->check_bytes(static_cast<double>(sized.starts.back()));
        };
        std::ranges::for_each(sized.inputs, add);
        add({{2}, DType::int64});
        std::ranges::for_each(sized.outputs, add);
    }

    SizedPlan& plan_for(std::span<const Shape> shapes) {
        const Integers lengths = lengths_of(shapes);
        if (const auto known = std::ranges::find(plans_, lengths, &SizedPlan::lengths); known != plans_.end()) {
            plans_.splice(plans_.begin(), plans_, known);
            return plans_.front();
        }
        plans_.push_front(allocating(name, [&] { return make_plan(lengths); }));
        // A plan takes some kilobytes for each op, and holds what it has computed from its lengths.
        constexpr std::size_t most_bytes = std::size_t{24} << 20;
        constexpr std::size_t least_plans = 4;
        std::size_t bytes = 0;
        std::size_t count = 0;
        plans_.remove_if([&](const SizedPlan& sized) {
            bytes += sized.plan.own_bytes();
            return ++count > least_plans && bytes > most_bytes && &sized != current_;
        });
        return plans_.front();
    }

    /// Going back to an earlier plan cannot fail.
    void use(SizedPlan& sized) {
        if (sized.starts.back() > memory_.size()) {
            memory_ = Memory(sized.starts.back());
        }
        inputs = sized.inputs;
        outputs = sized.outputs;
        current_ = &sized;
        for (std::size_t i = 0; i <= inputs.size(); ++i) {
            sized.plan.place_variable(i, memory_at(i));
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            sized.plan.place_result(i, memory_at(inputs.size() + 1 + i));
        }
    }

    std::byte* memory_at(std::size_t port) const { return memory_.data() + current_->starts[port]; }

    void run_checked(Inputs given, Outputs wanted, bool profiled) override {
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            wanted[i].count == outputs[i].count ? void() : refuse_count("output", i, outputs[i].shape, wanted[i].count);
        }
        for (std::size_t i = 0; i < given.size(); ++i) {
            given[i].count == inputs[i].count ? void() : refuse_count("input", i, inputs[i].shape, given[i].count);
            std::copy_n(static_cast<const std::byte*>(given[i].data), given[i].count * element_bytes(given[i].dtype),
                        memory_at(i));
        }
        std::memcpy(memory_at(given.size()), &generator_, sizeof generator_);
        current_->plan.run(memory_.data(), profiled);
        generator_.draws += current_->draws;
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            std::copy_n(memory_at(given.size() + 1 + i), wanted[i].count * element_bytes(wanted[i].dtype),
                        static_cast<std::byte*>(wanted[i].data));
        }
    }

    int threads_;
    Forward forward_;
    Rng::State generator_;
    std::list<SizedPlan> plans_;  ///< the latest first
    SizedPlan* current_ = nullptr;
    Memory memory_;
};

}  // namespace

std::unique_ptr<Engine> predictor_engine(const ModelFile& file, int threads, Forward forward) {
    return std::make_unique<PlanPerLength>(file, threads, std::move(forward));
}

}  // namespace fluxnn::detail
