// Seeded random programs give the same values and gradients through a plan as op by op, to the last bit unless the
// plan reorders sums.
#include <fluxnn/fluxnn.hpp>

#include "support/dice.hpp"
#include "support/plans.hpp"
#include "support/repeatable.hpp"
#include "support/targets.hpp"

BOOST_FIXTURE_TEST_SUITE(random_programs_test, test::Repeatable)

using namespace fluxnn;
using test::Dice;

namespace {

/// Adds one result after another to a pool of tensors, each made from earlier ones.
class Writer {
public:
    Writer(const Dice& dice, Tensors inputs, Buffer state)
        : dice_(dice), pool_(std::move(inputs)), state_(std::move(state)) {}

    void add_one() {
        const Tensor x = recent();
        switch (dice_.between(0, 13)) {
            case 0:
            case 1: return keep(mapped(x));
            case 2:
            case 3:
            case 4: return keep(combined(x));
            case 5: return keep(chosen(x));
            case 6: return keep(reduced(x));
            case 7: return keep(viewed(x));
            case 8: return keep(rearranged(x));
            case 9: return keep(through_a_kernel(x));
            case 10: return keep(x * (dice_.flip() ? rand_like(x) : randn_like(x)));
            case 11: return keep(overwritten(x));
            case 12: return keep(tanh(x) * tanh(x) + sigmoid(2 * x) / (1 + sigmoid(2 * x)));
            default: return keep(x + gradient([](const Tensor& v) { return sum(sin(v) * v); }, x)[x]);
        }
    }

    Tensor any() const { return pool_[dice_.between(0, std::ssize(pool_) - 1)]; }
    Tensor recent() const { return dice_.between(0, 3) == 0 ? any() : pool_.back(); }

private:
    void keep(const Tensor& y) { pool_.push_back(y.size() <= 400'000 && y.rank() <= 5 ? y : mean(y)); }
    std::int64_t axis_of(const Tensor& x) const { return dice_.between(0, x.rank() - 1); }

    /// A tensor that broadcasts to `x`: one from the pool if there is one, else a part of `x`.
    Tensor partner(const Tensor& x) const {
        for (int attempt = 0; attempt < 4; ++attempt) {
            const Tensor other = any();
            bool fits = other.rank() <= x.rank();
            for (std::int64_t axis = -other.rank(); fits && axis < 0; ++axis) {
                fits = other.shape()[axis] == 1 || other.shape()[axis] == x.shape()[axis];
            }
            if (fits) {
                return other;
            }
        }
        return x.rank() == 0 || x.size() == 0 ? x : slice(x, axis_of(x), 0, 1);
    }

    Tensor mapped(const Tensor& x) const {
        return dice_.pick<TensorFunction>({relu, tanh, sigmoid, abs,      square, sin,       cos,
                                           atan, erf,  exp,     log,      log1p,  sqrt,      floor,
                                           sign, gelu, swish,   softplus, elu,    hardswish, deepcopy})(x);
    }

    Tensor combined(const Tensor& x) const {
        const Operand other = dice_.between(0, 3) == 0 ? Operand(dice_.pick({0.0, 0.5, 2.0, -3.0})) : partner(x);
        const auto& [a, b] =
            dice_.flip() ? std::pair<Operand, Operand>(x, other) : std::pair<Operand, Operand>(other, x);
        switch (dice_.between(0, 8)) {
            case 0: return a - b;
            case 1: return a / b;
            case 2: return dice_.flip() ? maximum(a, b) : dice_.flip() ? minimum(a, b) : pow(a, b);
            case 3:
            case 4:
            case 5: return a * b;
            default: return a + b;
        }
    }

    Tensor chosen(const Tensor& x) const {
        const Tensor other = partner(x);
        const Tensor mask = dice_.flip() ? x > other : dice_.flip() ? isfinite(x) : (x <= 0.5) & !(other == 0);
        return dice_.flip() ? where(mask, x, other) : dice_.flip() ? where(mask, 1, x) : x * cast(mask, x.dtype());
    }

    Tensor reduced(const Tensor& x) const {
        Ints axes;
        for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
            if (dice_.flip()) {
                axes.push_back(axis);
            }
        }
        const ReduceOptions options{.keepdims = dice_.between(0, 3) > 0};
        const Tensor y = dice_.flip() || x.size() == 0 ? sum(x, axes, options)
                         : dice_.flip()                ? max(x, axes, options)
                                                       : mean(square(x), axes, options);
        return options.keepdims && dice_.flip() ? x - y : y;
    }

    Tensor viewed(const Tensor& x) const {
        if (x.rank() == 0) {
            return broadcast_to(x, {3, 5});
        }
        const std::int64_t axis = axis_of(x);
        const std::int64_t first = dice_.between(0, x.shape()[axis] / 2);
        switch (dice_.between(0, 4)) {
            case 0: return slice(x, axis, first, dice_.between(0, 30) == 0 ? first : to_end, dice_.between(1, 2));
            case 1: return x.rank() > 1 ? transpose(x) : unsqueeze(x, 1);
            case 2: return reshape(x, {x.size()});
            case 3: return x.rank() > 1 ? flatten(x) : x;
            default: return dice_.flip() ? channels_last(x) : channels_first(x);
        }
    }

    Tensor rearranged(const Tensor& x) const {
        if (x.rank() == 0 || x.size() == 0) {
            return cast(cast(x, x.dtype() == DType::float32 ? DType::float64 : DType::float32), x.dtype());
        }
        const std::int64_t axis = axis_of(x);
        switch (dice_.between(0, 4)) {
            case 0: return cat({x, 2 * x}, axis);
            case 1: return reverse(x, axis);
            case 2: return pad(x, {1, 0}, {.mode = dice_.flip() ? PadMode::constant : PadMode::edge});
            case 3: return gather(x, axis, argmax(x, axis, {.keepdims = true}));
            default: return softmax(x, {axis});
        }
    }

    Tensor through_a_kernel(const Tensor& x) const {
        if (x.rank() == 0 || x.size() == 0 || x.shape()[-1] > 2000) {
            return -x;
        }
        const auto weight = [&](const Shape& shape) { return 0.3 * randn(shape, options_of(x)) + mean(pool_[1]); };
        if (x.rank() < 3 || x.shape()[1] > 40 || x.size() == x.shape()[1] || dice_.between(0, 3) == 0) {
            const std::int64_t outputs = dice_.pick({1, 7, 32});
            return linear(x, weight({outputs, x.shape()[-1]}), weight({outputs}), dice_.flip() ? relu : identity);
        }
        const std::int64_t channels = x.shape()[1];
        const Ints window = Ints::filled(x.rank() - 2, 3);
        switch (dice_.between(0, 2)) {
            case 0: {
                const std::int64_t groups = dice_.flip() ? 1 : channels;
                return conv(x, weight(test::image_shape(channels, channels / groups, window)),
                            {.stride = dice_.pick({1, 1, 2}), .pad = 1, .groups = groups});
            }
            case 1: return maxpool(relu(x), window, {.stride = dice_.between(2, 3), .pad = 1});
            default: return batch_norm(x, weight({channels}), weight({channels}), 1e-3, relu).output;
        }
    }

    /// Reads state, writes some of it, and reads it again.
    Tensor overwritten(const Tensor& x) const {
        const Tensor before = x + sum(state_);
        const Tensor cells = dice_.flip() ? Tensor(state_) : slice(state_, 0, dice_.between(0, 3), to_end, 2);
        copyto(cells, dice_.flip() ? 0.5 * cells + 1 : reverse(cells, 0) + atan(sum(x)));
        return before * (selectdim(state_, 0, 3) + 1);
    }

    const Dice& dice_;
    Tensors pool_;
    Buffer state_;
};

Tensors random_inputs(const Dice& dice, bool large) {
    const Shape shape = large
                            ? dice.pick<Shape>({{300, 70}, {9, 16, 20, 21}, {3, 5000}, {40, 13, 50}, {12, 32, 24, 24}})
                            : dice.list(dice.between(1, 4), 1, 7);
    const TensorOptions options = test::on_device(dice.flip() ? DType::float32 : DType::float64);
    Tensors inputs{randn(shape.from(dice.between(0, shape.size())), options), randn(shape, options),
                   randn(shape, options)};
    if (dice.between(0, 7) == 0) {
        inputs[2] = where(inputs[2] > 1.5, dice.pick({NAN, INFINITY, -INFINITY}), inputs[2]);
    }
    return inputs;
}

/// Some values, the state, and the gradients.
Tensors run_program(int number, const Tensors& inputs, const Buffer& state) {
    const Dice dice(number);
    Tensors results;
    const auto loss = [&](const Tensors& given) {
        Writer writer(dice, given, state);
        for (std::int64_t ops = dice.between(1, 14); ops > 0; --ops) {
            writer.add_one();
        }
        results = {writer.any(), writer.recent() + state.size()};
        const Tensor last = writer.recent();
        return sum(square(last)) + mean(writer.any());
    };
    const auto [value, grads] = withgradient(loss, inputs);
    results.insert(results.end(), {value, grads[inputs[0]], grads[inputs[1]], grads[inputs[2]], deepcopy(state)});
    return results;
}

void check_programs(int first, int count, bool large) {
    const test::Reorder reorder(test::Reorder::never);
    for (int number = first; number < first + test::cases(count); ++number) {
        const ThreadLimit threads(number % 3 == 0 ? 1 : number % 3 == 1 ? 2 : 7);
        detail::Planner planner;
        for (int round = 0; round < 2; ++round) {  // the second finds the first one's plan, and new values
            seed(2 * number + round);
            const Tensors inputs = random_inputs(Dice(~number), large);
            const Tensor start = randn({8}, options_of(inputs[0]));
            const Buffer state = deepcopy(start);
            const Rng::State draws = Rng().state();
            const Tensors expected = [&] {
                const detail::Scoped interpreted(detail::context.overrides.interprets, true);
                return run_program(number, inputs, state);
            }();
            Rng().set_state(draws);
            copyto(state, start);
            const Tensors found = test::planned(planner, [&] { return run_program(number, inputs, state); });
            BOOST_TEST_INFO("program " << number << ", round " << round << ": " << planner);
            BOOST_TEST(test::identical(found, expected));
        }
    }
}

bool on_cpu() { return test::device() == Device::cpu(); }

}  // namespace

BOOST_AUTO_TEST_CASE(small_tensors) { check_programs(0, on_cpu() ? 3000 : 200, false); }

// Only these are divided among threads, follow a kernel in parts, and are worth computing twice.
BOOST_AUTO_TEST_CASE(large_tensors) { check_programs(10'000, on_cpu() ? 240 : 3, true); }

BOOST_AUTO_TEST_CASE(split_among_threads, *test::only_on_the_cpu()) {
    const test::Reorder reorder(test::Reorder::wherever_possible);
    const int count = test::cases(1500);
    int split = 0;
    for (int number = 20'000; number < 20'000 + count; ++number) {
        const test::Threads threads(Dice(number).pick({2, 3, 7, 16}));
        seed(number);
        const Tensors inputs = f64(random_inputs(Dice(~number), number % 50 == 0));
        const Tensor start = randn({8}, options_of(inputs[0]));
        const Buffer state = deepcopy(start);
        const Rng::State draws = Rng().state();
        const Tensors expected = run_program(number, inputs, state);
        Rng().set_state(draws);
        copyto(state, start);
        detail::Planner planner;
        const Tensors found = test::planned(planner, [&] { return run_program(number, inputs, state); });
        BOOST_TEST_INFO("program " << number << ": " << planner);
        BOOST_TEST(test::all_close(found, expected, 1e-9));
        split += test::mentions(detail::text(planner), "on each of") ? 1 : 0;
    }
    BOOST_TEST(split > count / 2);
}

BOOST_AUTO_TEST_SUITE_END()
