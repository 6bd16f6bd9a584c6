// Each case holds a Recomputed layer to the same layer on its own.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/gradients.hpp"
#include "support/plans.hpp"

BOOST_AUTO_TEST_SUITE(recomputed_test)

using namespace fluxnn;
using namespace test;

namespace {

Layer wrapped(const Layer& layer, bool recomputes) { return recomputes ? Layer(Recomputed(layer)) : layer; }

Chain twelve_blocks(bool recompute) {
    seed(5);
    std::vector<Layer> blocks;
    while (blocks.size() < 12) {
        const Chain body{Dense({8, 32}), BatchNorm(32, relu), Dropout(0.2), Dense({32, 8})};
        blocks.push_back(wrapped(SkipConnection(body), recompute));
    }
    return to(Chain(blocks), device());
}

Tensors all_tensors(ModelRef model) {
    Tensors all;
    for (const NamedTensor& entry : named_tensors(model)) {
        all.push_back(entry.value);
    }
    return all;
}

/// The result and each gradient of `run(recomputes)`, and the draw that follows, must not depend on its argument.
void check_same(const std::function<Tensors(bool)>& run) {
    const auto outcome = [&](bool recomputes) {
        seed(3);
        Tensors results = run(recomputes);
        results.push_back(rand({2}, on_device()));
        return results;
    };
    BOOST_TEST(all_close(outcome(true), outcome(false), 1e-5));
}

template <class Loss>
Tensors differentiated(const Layer& model, const Loss& loss) {
    const Tensor x = randn({3, 9, 4}, on_device());
    const auto [value, grads] = withgradient(loss, model, x);
    Tensors results{value, grads[x]};
    for (const NamedTensor& entry : named_tensors(model)) {
        results.push_back(entry.trainable ? grads[entry.value] : entry.value);
    }
    return results;
}

/// Reads a buffer and moves it on, as spectral normalisation does, and has several inputs and outputs.
struct Drifting {
    Dense dense{{4, 4}, tanh};
    Buffer level = ones({4});
    Rng rng{7};

    std::tuple<Tensor, Tensor, Tensor, Tensor> operator()(const Tensor& x, const Tensor& y) const {
        const Tensor z = dense(x * (level + 0)) * rand({4}, {.device = x.device(), .rng = rng});
        copyto(level, level + ignore_derivatives(mean(z, {0, 1})));
        return {z + y, argmax(z), y, z};
    }
    FLUXNN_LAYER(Drifting, dense, level, rng)
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_step_has_the_same_values_in_a_smaller_arena) {
    const auto loss = [](const Chain& m, const Tensor& x) { return mean(square(m(x))); };
    const Tensor x = randn({256, 8}, on_device(DType::float64));
    std::array<Tensors, 2> results;
    std::array<std::int64_t, 2> arenas{};
    for (const bool recomputes : {false, true}) {
        const Chain model = f64(twelve_blocks(recomputes));
        const OptimiserState state = setup(Descent(1e-3), model);
        TrainStep step(loss, model, state);
        const Tensors losses{step(x), step(x), step(x)};
        Tensors& own = results.at(recomputes ? 1 : 0) = all_tensors(deepcopy(model));
        own.insert(own.end(), {stack(losses), rand({2}, on_device())});
        detail::Planner planner;
        planner.run(device(), {},
                    [&] { update(state, model, gradient([&](const Chain& m) { return loss(m, x); }, model)); });
        arenas.at(recomputes ? 1 : 0) = Optimised(planner).arena_bytes;
    }
    BOOST_TEST(all_close(results[1], results[0], 1e-10));
    BOOST_TEST(arenas[1] < arenas[0] * 2 / 5);
}

BOOST_AUTO_TEST_CASE(buffers_generators_and_several_outputs_come_out_the_same) {
    check_same([](bool recomputes) {
        return differentiated(wrapped(to(Drifting(), device()), recomputes), [](const Layer& m, const Tensor& x) {
            const Tensors first = m.apply({x, x});
            return sum(square(m.apply({first[0], first[2]})[0])) + sum(first[2]);
        });
    });
}

BOOST_AUTO_TEST_CASE(a_second_run_that_would_differ_is_refused) {
    const Tensor x = ones({4, 1}, on_device());
    Tensor scale;
    const auto reassigning = [&](const Tensor& a) {
        scale = a * 2;
        const Tensor y = Recomputed(stateless([&](const Tensor& v) { return v * scale; }))(a);
        scale = y * 0;
        return sum(y);
    };
    BOOST_TEST(throws<ArgumentError>([&] { gradient(reassigning, x); }, "by value"));
    const Dense dense = to(Dense({1, 1}), device());
    const auto overwriting = [&](const Tensor& a) {
        const Tensor y = Recomputed(dense)(a);
        copyto(dense.weight, dense.weight + 1);
        return sum(y);
    };
    BOOST_TEST(throws<ArgumentError>([&] { gradient(overwriting, x); }, "overwritten"));
    const BatchNorm norm = to(BatchNorm(1), device());
    const Recomputed hidden(stateless([&](const Tensor& v) { return norm(v); }));
    BOOST_TEST(throws<ArgumentError>([&] { gradient([&](const BatchNorm&) { return sum(hidden(x)); }, norm); },
                                     "through a reference"));
}

BOOST_AUTO_TEST_CASE(one_loss_may_call_it_in_both_modes) {
    check_same([](bool recomputes) {
        const Layer model = wrapped(to(Chain{Dense({4, 9}), BatchNorm(9)}, device()), recomputes);
        return differentiated(model, [](const Layer& m, const Tensor& x) {
            testmode(m);
            const Tensor first = m(x);
            trainmode(m);
            return sum(square(first + m(x)));
        });
    });
}

BOOST_AUTO_TEST_CASE(it_nests_and_goes_inside_and_around_a_scan) {
    const auto make = [](bool recomputes) {
        return to(
            wrapped(Chain{Dropout(0.3), wrapped(Chain{Dense({4, 4}, tanh), Dropout(0.3)}, recomputes)}, recomputes),
            device());
    };
    const auto looped = [](const Layer& m, const Tensor& x) {
        const auto turn = [&](const Tensor& slice, const Tensor& h) { return std::pair{h, m(slice + h)}; };
        return sum(square(scan(turn, x, selectdim(x, 1, 0)).first));
    };
    check_same([&](bool recomputes) { return differentiated(make(recomputes), looped); });
    check_same([&](bool recomputes) {
        return differentiated(make(false), [&](const Layer& m, const Tensor& x) {
            return wrapped(stateless([&m, looped](const Tensor& v) { return looped(m, v); }), recomputes)(x);
        });
    });
    check_same([&](bool recomputes) {
        return differentiated(make(recomputes), [](const Layer& m, const Tensor& x) {
            return sum(square(gradient([&](const Tensor& v) { return sum(square(m(v))); }, x)[x]));
        });
    });
}

BOOST_AUTO_TEST_CASE(a_later_change_of_mode_does_not_reach_the_second_run) {
    check_same([](bool recomputes) {
        return differentiated(wrapped(Dropout(0.5), recomputes), [](const Layer& m, const Tensor& x) {
            const Tensor y = m(x);
            testmode(m);
            return sum(y * m(x));
        });
    });
}

BOOST_AUTO_TEST_CASE(it_adds_nothing_to_the_paths) {
    const Chain model{Recomputed(Chain{Dense({2, 2})}), Recomputed(Dense({2, 1}))};
    BOOST_TEST(named_tensors(model)[0].path == "0.0.weight");
    BOOST_TEST(mentions(detail::text(model), "Recomputed(Dense({2, 1})),"));
    const TemporaryFolder folder;
    const Chain plain{Chain{Dense({2, 2})}, Dense({2, 1})};
    save(folder.path() / "plain.safetensors", plain);
    load(folder.path() / "plain.safetensors", model);
    BOOST_TEST(identical(all_tensors(model), all_tensors(plain)));
    BOOST_TEST(throws<ShapeError>([&] { model(zeros({1, 3})); }, "Dense({2, 2})"));
}

BOOST_AUTO_TEST_SUITE_END()
