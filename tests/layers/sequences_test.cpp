// What reference values cannot show of padded sequences, cached keys, CTC, bags and weight norms.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <cmath>

#include "../../examples/gpt/model.hpp"
#include "support/dice.hpp"
#include "support/placed.hpp"

BOOST_AUTO_TEST_SUITE(sequences_test)

using namespace fluxnn;
using namespace test;

namespace {

using In = const Tensor&;

Tensor integers(const Shape& shape, const std::vector<double>& list) { return values(shape, list, DType::int64); }

/// A GPU finds a bad integer later, by an index that is out of range.
std::string_view on_cpu_or_late(std::string_view message) {
    return device() == Device::cpu() ? message : "out of range";
}

template <class L>
void check_padding_changes_nothing(const Dice& dice) {
    const RecurrentOptions options{.layers = dice.between(1, 3), .bidirectional = dice.flip()};
    const L layer = placed(f64(L({3, dice.between(1, 9)}, options)));
    std::vector<Tensor> sequences(dice.between(1, 4));
    std::ranges::generate(sequences, [&] { return randn({dice.between(0, 5), 3}, on_device(DType::float64)); });
    const auto padded = batchseq(sequences, NAN);
    const auto together = withgradient(
        [&](const L& m) {
            const Tensor y = m(padded.first, {.lengths = padded.second});
            return std::pair{sum(sin(y)), y};
        },
        layer);
    const auto apart = withgradient(
        [&](const L& m) {
            Tensors outputs;
            for (const Tensor& x : sequences) {
                outputs.push_back(squeeze(m(unsqueeze(x, 0)), 0));
            }
            const Tensor y = batchseq(outputs).first;
            return std::pair{sum(sin(y)), y};
        },
        layer);
    BOOST_TEST(close(together.value.second, apart.value.second, 1e-12));
    for (const bool looks_for_nan : {false, true}) {
        const DetectAnomaly guard(looks_for_nan);
        BOOST_TEST(close(layer(padded.first, {.lengths = padded.second}), apart.value.second, 1e-12));
    }
    for (const Tensor& weight : trainables(layer)) {
        BOOST_TEST(close(together.grads[weight], apart.grads[weight], 1e-11));
    }
}

/// A running sum, which starts from a trained value.
struct Totals {
    Tensor start = full({1}, 10);

    Tensor initialstates(In x) const { return start + zeros_like(x); }
    std::pair<Tensor, Tensor> operator()(In x, In total) const { return {2 * (total + x), total + x}; }
    FLUXNN_LAYER(Totals, start)
};

/// Returns the input of two steps before. Its state is a list that starts empty.
struct Delay {
    using State = Tensors;

    std::pair<Tensor, State> operator()(In x, const State& past) const {
        const State known = past.empty() ? State(2, zeros_like(x)) : past;
        return {known[0], State{known[1], x}};
    }
    FLUXNN_LAYER(Delay)
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_padded_batch_gives_what_its_sequences_give_alone) {
    for (int seed = 0; seed < 8; ++seed) {
        BOOST_TEST_CONTEXT("seed " << seed) {
            const Dice dice(seed);
            check_padding_changes_nothing<RNN>(dice);
            check_padding_changes_nothing<LSTM>(dice);
            check_padding_changes_nothing<GRU>(dice);
            check_padding_changes_nothing<GRUv3>(dice);
        }
    }
}

BOOST_AUTO_TEST_CASE(states_of_several_levels) {
    const GRU gru = placed(GRU({3, 4}, {.layers = 2}));
    const Tensor x = noise({2, 5, 3});
    const auto [start, state] = gru.with_state(slice(x, 1, 0, 2));
    BOOST_TEST(state.shape() == (Shape{2, 2, 4}));
    BOOST_TEST(close(cat({start, gru(slice(x, 1, 2), state)}, 1), gru(x, {})));
    BOOST_TEST(close(gru.with_state(x, state, {.lengths = integers({2}, {0, 0})}).second, state));
    const Tensor for_all = noise({2, 1, 4});
    BOOST_TEST(close(gru(x, {for_all}), gru(x, broadcast_to(for_all, {2, 2, 4}))));
    BOOST_TEST(throws<ShapeError>([&] { gru(x, noise({2, 4})); }, "(2, 2, 4) or (2, 1, 4)"));
}

BOOST_AUTO_TEST_CASE(dropout_falls_between_the_levels_in_training) {
    const GRU gru = placed(GRU({3, 4}, {.layers = 2, .dropout = 0.5, .rng = Rng(7)}));
    const Tensor x = noise({2, 5, 3});
    const Recurrence below(gru.cell);
    const Recurrence above(gru.later_cells[0]);
    BOOST_TEST(close(gru(x), above(below(x))));
    trainmode(gru);
    BOOST_TEST(close(gru(x), above(dropout(below(x), 0.5, {.rng = Rng(7)}))));
}

BOOST_AUTO_TEST_CASE(each_layer_and_direction_is_one_node) {
    const LSTM model({3, 4}, {.layers = 3, .bidirectional = true});
    const Tensor x = zeros({2, 5, 3}, {.device = Device::shape_only()});
    const Tensor lengths = zeros({2}, {DType::int64, Device::shape_only()});
    detail::Listener listener(Device::shape_only());
    const detail::Graph graph = listener.finish({x, lengths}, {model(x, {.lengths = lengths})});
    BOOST_TEST(graph.outputs[0].shape() == (Shape{2, 5, 8}));
    BOOST_TEST(
        std::ranges::count_if(graph.nodes, [](const detail::Node& node) { return node.as<detail::op::Recur>(); }) == 6);
}

BOOST_AUTO_TEST_CASE(a_step_with_lengths_follows_the_plain_loop) {
    const auto loss = [](const LSTM& m, In x, In lengths, In letters) {
        return ctc_loss(m(x, {.lengths = lengths}), letters, {.lengths = lengths});
    };
    const LSTM planned = placed(LSTM({3, 2}, {.layers = 2, .bidirectional = true}));
    const LSTM plain = deepcopy(planned);
    const OptimiserState state = setup(Descent(), plain);
    TrainStep step(loss, planned, setup(Descent(), planned));
    const Tensor x = noise({2, 5, 3});
    const Tensor letters = integers({2, 2}, {0, 1, 2, 2});
    for (const double length : {2, 5, 3}) {
        const Tensor lengths = integers({2}, {length, 4});
        const auto [value, grads] = withgradient([&](const LSTM& m) { return loss(m, x, lengths, letters); }, plain);
        update(state, plain, grads);
        BOOST_TEST(close(step(x, lengths, letters), value, 1e-5));
    }
    BOOST_TEST(!mentions(detail::text(step), "once the host has seen"));
    BOOST_TEST(throws<ArgumentError>([&] { step(x, integers({2}, {6, 4}), letters); }, on_cpu_or_late("got 6")));
}

BOOST_AUTO_TEST_CASE(a_predictor_takes_lengths) {
    const GRU gru({3, 4}, {.bidirectional = true});
    const auto model = stateless([&](In x, In lengths) { return gru(x, {.lengths = lengths}); });
    Predictor predict(model, {{2, 5, 3}, {2}}, {.dtypes = {DType::float32, DType::int64}});
    const Tensor x = randn({2, 5, 3});
    const Tensor lengths = tensor<std::int64_t>({2}, {3, 5});
    BOOST_TEST(close(predict(x, lengths), model(x, lengths)));
    BOOST_TEST(throws<ArgumentError>([&] { predict(x, lengths + 1); }, "6 is out of range"));
}

BOOST_AUTO_TEST_CASE(recurrence_runs_any_cell) {
    const Recurrence layer = placed(Recurrence(Totals()));
    const Tensor x = values({2, 3, 1}, {1, 2, 3, 4, NAN, NAN});
    const auto [y, total] = layer.with_state(x, {.lengths = integers({2}, {3, 1})});
    BOOST_TEST(holds(y, {22, 26, 32, 28, 0, 0}));
    BOOST_TEST(holds(total, {16, 14}));
    BOOST_TEST(holds(layer(slice(x, 1, 0, 1), total), {34, 36}));
    BOOST_TEST(named_tensors(Chain{layer}).at(0).path == "0.cell.start");
    BOOST_TEST(throws<ShapeError>([&] { layer(noise({2, 0, 1})); }, "at least one step"));

    const auto [delayed, past] = Recurrence(Delay()).with_state(x, {.lengths = integers({2}, {3, 1})});
    BOOST_TEST(holds(delayed, {0, 0, 1, 0, 0, 0}));
    BOOST_TEST(holds(cat(past, 1), {2, 3, 0, 4}));
}

BOOST_AUTO_TEST_CASE(bad_lengths_and_options_are_refused) {
    const LSTM lstm = placed(LSTM({3, 2}));
    const Tensor x = noise({2, 5, 3});
    const auto call = [&](In lengths) { lstm(x, {.lengths = lengths}); };
    BOOST_TEST(throws<ArgumentError>([&] { call(integers({2}, {5, 6})); }, on_cpu_or_late("got 6 for sequence 1")));
    BOOST_TEST(throws<ArgumentError>([&] { call(integers({2}, {-1, 5})); }, on_cpu_or_late("got -1 for sequence 0")));
    BOOST_TEST(throws<ArgumentError>([&] { call(noise({2})); }, "LSTM({3, 2}): expected the lengths to be int64"));
    BOOST_TEST(throws<ShapeError>([&] { call(integers({1}, {5})); }, "the lengths to have shape (2)"));
    BOOST_TEST(throws<ShapeError>([&] { placed(GRU({3, 4}))(x, integers({2}, {5, 5})); }, "{.lengths = n}"));
    BOOST_TEST(throws<ArgumentError>([] { GRU({3, 2}, {.layers = 0}); }, "GRU: layers must be at least 1"));
    BOOST_TEST(throws<ArgumentError>([] { GRU({3, 2}, {.layers = 1 << 30}); }, "the limit is 4096"));
    BOOST_TEST(throws<ArgumentError>([] { RNN({3, 2}, {.layers = 2, .dropout = 2}); }, "dropout"));
    BOOST_TEST(throws<ArgumentError>([] { LSTMCell({3, 2}, {.bidirectional = true}); }, "for its layer"));
}

BOOST_AUTO_TEST_CASE(cached_keys_give_what_the_whole_text_gives) {
    const gpt::Gpt model = placed(gpt::Gpt(5));
    const Tensor text = randint(0, 5, {2, 7}, {.device = device()});
    for (const Tensor& matrix : model.matrices()) {  // some start at 0
        copyto(matrix, randn_like(matrix) / 16);
    }
    const Tensor whole = model(text);
    Tensor caches = zeros({gpt::depth, 2, 0, 2 * gpt::kv_width}, options_of(whole));
    for (const auto& [begin, end] : {std::pair{0, 3}, {3, 4}, {4, 7}}) {
        Tensor last;
        std::tie(last, caches) = model(slice(text, 1, begin, end), caches);
        BOOST_TEST(close(last, selectdim(whole, 1, end - 1), 1e-5));
    }

    const auto attention = placed(MultiHeadAttention(4, {.nheads = 2}));
    const Tensor x = noise({2, 3, 4});
    BOOST_TEST(throws<ArgumentError>([&] { attention(x, {.offset = 1}); }, ".causal = true"));
    BOOST_TEST(throws<ArgumentError>([&] { attention(x, {.causal = true, .offset = -1}); }, "offset"));
    BOOST_TEST(throws<ShapeError>([&] { attention(x, {.key_mask = noise({3}) > 0}); }, "the key mask"));
}

BOOST_AUTO_TEST_CASE(ctc_on_paper) {
    // Of the 8 paths of 3 steps, 6 spell one label, 1 spells it twice, and 1 spells nothing.
    const Tensor even = zeros({4, 3, 2}, on_device());
    const Tensor targets = integers({4, 3}, {0, -1, 99, 0, 0, 1, 1, 1, 1, 0, 0, 0});
    const CtcOptions options{.agg = Agg::none, .target_lengths = integers({4}, {1, 2, 0, 3})};
    BOOST_TEST(holds(ctc_loss(even, targets, options), {std::log(8.0 / 6), std::log(8), std::log(8), INFINITY}));

    // One step, which cannot be a blank, and then padding.
    const Tensor certain = values({1, 2, 2}, {0, -INFINITY, NAN, NAN});
    const auto [loss, grads] = withgradient(
        [](In x) {
            return ctc_loss(x, integers({1, 1}, {0}), {.lengths = integers({1}, {1})});
        },
        certain);
    BOOST_TEST(holds(loss, {0}));
    BOOST_TEST(holds(grads[certain], {0, 0, 0, 0}));
    BOOST_TEST(holds(ctc_loss(slice(even, 0, 0, 1), integers({1, 0}, {})), {std::log(8)}));
}

BOOST_AUTO_TEST_CASE(ctc_refuses_bad_input) {
    const Tensor logits = noise({1, 4, 3});
    const Tensor good = integers({1, 2}, {0, 1});
    BOOST_TEST(throws<ArgumentError>([&] { ctc_loss(logits, good + 1); }, on_cpu_or_late("2, which is the blank")));
    BOOST_TEST(throws<ArgumentError>([&] { ctc_loss(logits, good * 3); }, on_cpu_or_late("not among the 3 classes")));
    BOOST_TEST(throws<ArgumentError>([&] { ctc_loss(logits, good, {.blank = 3}); }, "the blank, 3,"));
    BOOST_TEST(throws<ArgumentError>([&] { ctc_loss(logits, good, {.target_lengths = integers({1}, {3})}); },
                                     on_cpu_or_late("target_lengths from 0 to 2")));
    BOOST_TEST(throws<ShapeError>([&] { ctc_loss(permutedims(logits, {1, 0, 2}), good); }, "(N, T, classes)"));
}

BOOST_AUTO_TEST_CASE(bags) {
    const EmbeddingBag bag(values({3, 1}, {1, 2, 6}));
    const Tensor all = integers({3}, {0, 1, 2});
    BOOST_TEST(holds(bag(all), {3}));
    BOOST_TEST(holds(bag(integers({2, 0}, {})), {0, 0}));
    BOOST_TEST(holds(bag(integers({0}, {}), integers({2}, {0, 0})), {0, 0}));
    BOOST_TEST(outputsize(bag, {{7}, {4}}) == (Shape{4, 1}));
    for (const std::vector<double>& offsets : {std::vector<double>{1, 2, 2}, {0, 2, 1}, {0, 1, 4}}) {
        BOOST_TEST(
            throws<ArgumentError>([&] { bag(all, integers({3}, offsets)); }, on_cpu_or_late("the offsets must")));
    }
    BOOST_TEST(throws<ArgumentError>([&] { bag(all + 1); }, "index 3 is out of range"));
    BOOST_TEST(throws<ArgumentError>([&] { bag(all, {}, noise({3})); }, "BagReduction::sum"));
    BOOST_TEST(throws<ShapeError>([&] { bag(unsqueeze(all, 0), all); }, "one list with its offsets"));
}

BOOST_AUTO_TEST_CASE(a_weight_norm_starts_as_its_layer_and_can_be_removed) {
    const Conv conv = placed(Conv({3}, {2, 2}, relu, {.pad = 1}));
    const WeightNorm normed(conv);
    const Tensor x = noise({2, 2, 5});
    BOOST_TEST(close(normed(x), conv(x)));

    const Chain model{normed, normed};
    const Tensor before = model(x);
    TrainStep([](const Chain& m, In in) { return sum(m(in)); }, model, setup(Adam(0.1), model))(x);
    BOOST_TEST(!close(model(x), before));
    const Chain plain = remove_weight_norms(model);
    BOOST_TEST(close(plain(x), model(x)));
    BOOST_TEST(trainables(plain).size() == 2);
    BOOST_TEST(detail::text(plain) == detail::text(Chain{conv, conv}));

    const TemporaryFolder folder;
    save(folder.path() / "normed", normed);
    save(folder.path() / "plain", remove_weight_norms(normed));
    const Conv loaded = placed(Conv({3}, {2, 2}, relu, {.pad = 1}));
    load(folder.path() / "plain", loaded);
    BOOST_TEST(close(loaded(x), normed(x)));
    BOOST_TEST(throws<Error>([&] { load(folder.path() / "normed", WeightNorm(Conv({3}, {2, 2}))); }, "pad"));

    BOOST_TEST(throws<ArgumentError>([] { WeightNorm(GRUCell({1, 1})); }, "It has weight_ih, weight_hh"));
    BOOST_TEST(throws<ArgumentError>([&] { WeightNorm(conv, {.axis = 3}); }, "axis 3"));
    BOOST_TEST(throws<ShapeError>([&] { model(noise({2, 3, 5})); }, "Chain[0] WeightNorm(Conv({3}, {2, 2}, relu"));
    BOOST_TEST(holds(WeightNorm(placed(Embedding({2, 2}, {.padding_idx = 0})))(integers({1}, {0})), {0, 0}));
}

BOOST_AUTO_TEST_SUITE_END()
