// Every op, layer and loss, forward and backward, with one operand at a time made wrong.
#include "api/misuse.hpp"

#include <fluxnn/fluxnn.hpp>

BOOST_AUTO_TEST_SUITE(misuse_test)

using namespace fluxnn;
using namespace test;
using fluxnn::detail::text;

namespace {

using In = const Tensor&;
using Function = Tensor (*)(In, In, In);

struct Parameter {
    Shape shape;
    DType dtype = DType::float32;
    bool optional = false;
};

/// Which changes of a single operand's type are errors.
enum class Types : std::uint8_t { unchecked, floating, fixed };

struct Call {
    std::string name;
    std::function<Tensor(In, In, In)> function;
    Types types;
    std::vector<Parameter> parameters;
    Tensors weights{};
    std::optional<Layer> layer{};

    /// The result, after its gradients have been taken too.
    Tensor run(const Tensors& operands) const {
        Tensors all = operands;
        all.resize(3);
        Tensor y;
        const auto total = [&](const Tensors&, const Tensors&) {
            y = function(all[0], all[1], all[2]);
            return sum(f32(y));
        };
        seed(0);
        gradient(total, operands, weights);
        return y;
    }
};

/// Positive reals, and integers that are in range wherever any is.
Tensor operand(const Shape& shape, DType dtype, Device where = device()) {
    return is_floating(dtype) ? rand(shape, {dtype, where}) : zeros(shape, {dtype, where});
}

Tensors operands_of(const Call& call) {
    Tensors operands;
    for (const Parameter& parameter : call.parameters) {
        operands.push_back(operand(parameter.shape, parameter.dtype));
    }
    return operands;
}

Tensors replaced(Tensors operands, std::size_t position, const Tensor& value) {
    operands[position] = value;
    return operands;
}

std::string label(const Call& call, const Tensors& operands) {
    std::string line = call.name + " of";
    for (const Tensor& x : operands) {
        line += x.is_none() ? " none" : text(' ', x.dtype(), x.shape(), '@', x.device());
    }
    return line;
}

/// None if the call is refused.
Tensor attempt(const Call& call, const Tensors& operands) {
    Tensor y;
    return refusal(label(call, operands), [&] { y = call.run(operands); }) ? Tensor() : y;
}

void expect(bool valid, const Call& call, const Tensors& operands) {
    judge(label(call, operands), valid, [&] { call.run(operands); });
}

#define OF_OPERANDS(...) \
    #__VA_ARGS__,        \
        Function([]([[maybe_unused]] In a, [[maybe_unused]] In b, [[maybe_unused]] In c) { return __VA_ARGS__; })
#define NAMED(function) #function, TensorFunction(function)

// NOLINTBEGIN(bugprone-throwing-static-initialization): a shape throws only if it has too many axes
const Parameter matrix{{2, 3}};
const Parameter image{{2, 4, 3, 3}};
const Parameter sequence{{2, 3, 4}};
const Parameter mask{{2, 3}, DType::boolean};
const Parameter channels{{4}, DType::float32, true};
// NOLINTEND(bugprone-throwing-static-initialization)

void add_functions(std::vector<Call>& calls) {
    const auto add = [&](Types types, const std::vector<std::pair<const char*, TensorFunction>>& functions) {
        for (const auto& [name, function] : functions) {
            calls.push_back({name, [f = function](In a, In, In) { return f(a); }, types, {sequence}});
        }
    };
    // clang-format off
    add(Types::floating,
        {{NAMED(sqrt)}, {NAMED(exp)}, {NAMED(expm1)}, {NAMED(log)}, {NAMED(log1p)}, {NAMED(sin)}, {NAMED(cos)},
         {NAMED(tan)}, {NAMED(atan)}, {NAMED(erf)}, {NAMED(tanh)}, {NAMED(sigmoid)}, {NAMED(floor)}, {NAMED(ceil)},
         {NAMED(round)}, {NAMED(leakyrelu)}, {NAMED(rrelu)}, {NAMED(elu)}, {NAMED(celu)}, {NAMED(selu)},
         {NAMED(softplus)}, {NAMED(mish)}, {NAMED(logcosh)}, {NAMED(logsigmoid)}, {NAMED(hardsigmoid)}, {NAMED(swish)},
         {NAMED(hardswish)}, {NAMED(hardtanh)}, {NAMED(tanhshrink)}, {NAMED(lisht)}, {NAMED(softsign)},
         {NAMED(softshrink)}, {NAMED(gelu)}, {NAMED(gelu_erf)}, {NAMED(mean)},
         {NAMED(var)}, {NAMED(logsumexp)}, {NAMED(rand_like)}, {NAMED(randn_like)}});
    add(Types::unchecked,
        {{NAMED(operator-)}, {NAMED(abs)}, {NAMED(sign)}, {NAMED(square)}, {NAMED(relu)}, {NAMED(relu6)},
         {NAMED(trelu)}, {NAMED(isnan)}, {NAMED(isfinite)}, {NAMED(sum)}, {NAMED(max)}, {NAMED(min)}, {NAMED(argmax)},
         {NAMED(argmin)}, {NAMED(flatten)}, {NAMED(transpose)}, {NAMED(f32)}, {NAMED(f64)}, {NAMED(cpu)},
         {NAMED(deepcopy)}, {NAMED(channels_last)}, {NAMED(channels_first)}, {NAMED(zeros_like)}, {NAMED(ones_like)},
         {NAMED(make_causal_mask)}});
    // clang-format on
}

void add_ops(std::vector<Call>& calls) {
    const auto add = [&](const char* name, Function function, Types types, const std::vector<Parameter>& parameters) {
        calls.push_back({name, function, types, parameters});
    };
    using enum Types;
    add(OF_OPERANDS(a + b), fixed, {matrix, matrix});
    add(OF_OPERANDS(a - b), fixed, {matrix, matrix});
    add(OF_OPERANDS(b * a), fixed, {matrix, matrix});
    add(OF_OPERANDS(a / b), fixed, {matrix, matrix});
    add(OF_OPERANDS(0.5 * a), floating, {matrix});
    add(OF_OPERANDS(pow(a, b)), fixed, {matrix, matrix});
    add(OF_OPERANDS(maximum(a, b)), fixed, {matrix, matrix});
    add(OF_OPERANDS(minimum(a, b)), fixed, {matrix, matrix});
    add(OF_OPERANDS(clamp(a, b, c)), fixed, {matrix, matrix, matrix});
    add(OF_OPERANDS((a == b) | (a != b) | (a < b) | (a <= b) | (a > b) | (a >= b)), fixed, {matrix, matrix});
    add(OF_OPERANDS(b & a), fixed, {mask, mask});
    add(OF_OPERANDS(a | b), fixed, {mask, mask});
    add(OF_OPERANDS(!a), fixed, {mask});
    add(OF_OPERANDS(where(a, b, c)), fixed, {mask, matrix, matrix});
    add(OF_OPERANDS(where(a, 1, 2)), fixed, {mask});
    add(OF_OPERANDS(cast<std::uint8_t>(a)), unchecked, {matrix});

    add(OF_OPERANDS(sum(a, {0, 2})), unchecked, {sequence});
    add(OF_OPERANDS(mean(a, 1)), floating, {sequence});
    add(OF_OPERANDS(var(a, 1)), floating, {sequence});
    add(OF_OPERANDS(logsumexp(a, 1)), floating, {sequence});
    add(OF_OPERANDS(max(a, 1)), unchecked, {sequence});
    add(OF_OPERANDS(median(a, 1)), floating, {sequence});
    add(OF_OPERANDS(argmin(a, 1)), unchecked, {sequence});
    add(OF_OPERANDS(sort(a)), unchecked, {sequence});

    add(OF_OPERANDS(reshape(a, {2, -1})), unchecked, {sequence});
    add(OF_OPERANDS(permutedims(a, {2, 0, 1})), unchecked, {sequence});
    add(OF_OPERANDS(squeeze(unsqueeze(a, 1), 1)), unchecked, {sequence});
    add(OF_OPERANDS(broadcast_to(a, {5, 2, 3})), unchecked, {matrix});
    add(OF_OPERANDS(slice(a, 1, 1, to_end, 2)), unchecked, {sequence});
    add(OF_OPERANDS(selectdim(a, 1, -1)), unchecked, {sequence});
    add(OF_OPERANDS(reverse(a, {0, 1})), unchecked, {sequence});
    add(OF_OPERANDS(cat({a, b}, 1)), fixed, {matrix, matrix});
    add(OF_OPERANDS(stack({a, b}, 1)), fixed, {matrix, matrix});
    add(OF_OPERANDS(chunk(a, 2, 1).back()), unchecked, {sequence});
    add(OF_OPERANDS(stack(unstack(a, 1))), unchecked, {sequence});
    add(OF_OPERANDS(gather(a, 1, b)), unchecked, {matrix, {{2, 5}, DType::int64}});
    add(OF_OPERANDS(scatter_add(a, 1, b, 4)), unchecked, {matrix, {{2, 3}, DType::int64}});
    add(OF_OPERANDS(scatter(ScatterOp::mean, a, 1, b, 4)), unchecked, {matrix, {{3}, DType::int64}});
    add(OF_OPERANDS(index_select(a, 1, b)), unchecked, {matrix, {{5}, DType::int64}});
    add(OF_OPERANDS(slice_scatter(a, b, 1, 1)), fixed, {matrix, {{2, 2}}});
    add(OF_OPERANDS(cumsum(a, 1)), unchecked, {sequence});
    add(OF_OPERANDS(prod(a, 1)), unchecked, {sequence});
    add(OF_OPERANDS(topk(a, 2).first), unchecked, {sequence});
    add(OF_OPERANDS(repeat(a, {2, 1})), unchecked, {matrix});
    add(OF_OPERANDS(triu(a) + tril(a)), unchecked, {sequence});
    for (int mode = 0; mode <= static_cast<int>(PadMode::median); ++mode) {
        const PadOptions options{.mode = static_cast<PadMode>(mode)};
        const auto padded = [=](In a, In, In) { return pad(a, {-1, 4}, options); };
        calls.push_back({text("pad with ", options.mode), padded, unchecked, {matrix}});
    }

    add(OF_OPERANDS(matmul(a, b)), fixed, {matrix, {{3, 4}}});
    add(OF_OPERANDS(matmul(a, b)), fixed, {sequence, {{2, 4, 2}}});
    add(OF_OPERANDS(linear(a, b, c, relu)), fixed, {matrix, {{4, 3}}, channels});
    add(OF_OPERANDS(conv(a, b, {.pad = SamePad(), .groups = 2})), fixed, {image, {{2, 2, 2, 3}}});
    add(OF_OPERANDS(maxpool(a, {2, 2})), floating, {image});
    add(OF_OPERANDS(meanpool(a, {2, 2}, {.pad = 1, .ceil_mode = true})), floating, {image});
    add(OF_OPERANDS(adaptive_maxpool(a, {2, 5})), floating, {image});
    add(OF_OPERANDS(adaptive_meanpool(a, {2, 5})), floating, {image});
    add(OF_OPERANDS(batch_norm(a, b, c, 1e-5, relu).output), fixed, {image, channels, channels});
    add(OF_OPERANDS(scale_channels(a, b, c, relu)), fixed, {image, {{4}}, channels});

    const Parameter classes{{2}, DType::int64};
    add(OF_OPERANDS(onehotbatch(a, 3)), fixed, {classes});
    add(OF_OPERANDS(softmax(a, {.axis = 1})), floating, {sequence});
    add(OF_OPERANDS(logsoftmax(a, {.axis = 1})), floating, {sequence});
    add(OF_OPERANDS(onecold(a)), unchecked, {matrix});
    add(OF_OPERANDS(sample_categorical(a)), floating, {matrix});
    add(OF_OPERANDS(label_smoothing(a, 0.1)), floating, {matrix});
    add(OF_OPERANDS(logitcrossentropy(a, b)), floating, {matrix, classes});
    add(OF_OPERANDS(logitcrossentropy(a, b, {.class_weights = c, .ignore_index = 1, .label_smoothing = 0.1})), fixed,
        {matrix, classes, {{3}, DType::float32, true}});

    add(OF_OPERANDS(ctc_loss(a, b, {.lengths = c})), floating,
        {sequence, {{2, 1}, DType::int64}, {{2}, DType::int64, true}});

    // Given weights, which a layer's constructor checks.
    add(OF_OPERANDS(Dense(b, c)(a)), fixed, {matrix, {{4, 3}}, channels});
    add(OF_OPERANDS(Scale(b, c)(a)), fixed, {sequence, {{4}}, channels});
    add(OF_OPERANDS(Bilinear(b, c)(a)), fixed, {matrix, {{4, 3, 3}}, channels});
    add(OF_OPERANDS(Conv(b, c, relu, {.pad = 1, .flip = true})(a)), fixed, {image, {{4, 4, 3, 3}}, channels});
    add(OF_OPERANDS(CrossCor(b, c)(a)), fixed, {image, {{4, 4, 2, 2}}, channels});
    add(OF_OPERANDS(DepthwiseConv(b, c)(a)), fixed, {image, {{4, 1, 2, 2}}, channels});
    add(OF_OPERANDS(ConvTranspose(b, c, relu, {.stride = 2})(a)), fixed, {image, {{4, 4, 2, 2}}, channels});
    add(OF_OPERANDS(Embedding(a).weight), floating, {matrix});
}

void add_losses(std::vector<Call>& calls) {
    const auto add = [&](const char* name, Function function) {
        calls.push_back({name, function, Types::fixed, {matrix, matrix}});
    };
    add(OF_OPERANDS(mae(a, b)));
    add(OF_OPERANDS(mse(a, b)));
    add(OF_OPERANDS(msle(a, b)));
    add(OF_OPERANDS(huber_loss(a, b)));
    add(OF_OPERANDS(crossentropy(a, b)));
    add(OF_OPERANDS(logitcrossentropy(a, b)));
    add(OF_OPERANDS(binarycrossentropy(a, b)));
    add(OF_OPERANDS(logitbinarycrossentropy(a, b)));
    add(OF_OPERANDS(kldivergence(a, b)));
    add(OF_OPERANDS(poisson_loss(a, b)));
    add(OF_OPERANDS(hinge_loss(a, b)));
    add(OF_OPERANDS(squared_hinge_loss(a, b)));
    add(OF_OPERANDS(focal_loss(a, b)));
    add(OF_OPERANDS(binary_focal_loss(a, b)));
    add(OF_OPERANDS(siamese_contrastive_loss(a, b)));
    add(OF_OPERANDS(dice_coeff_loss(a, b)));
    add(OF_OPERANDS(tversky_loss(a, b)));
}

void add_layers(std::vector<Call>& calls) {
    const auto add = [&](const Layer& given, Types types, const std::vector<Parameter>& parameters) {
        const Layer layer = to(given, device());
        const auto first_output = [layer, count = parameters.size()](In a, In b, In c) {
            Tensors inputs{a, b, c};
            inputs.resize(count);
            return layer.apply(inputs).front();
        };
        calls.push_back({text(layer), first_output, types, parameters, trainables(layer), layer});
    };
    using enum Types;
    const Dense dense({4, 4});
    const Parameter features{{2, 4}};
    const Parameter state{{2, 3}, DType::float32, true};
    add(dense, fixed, {sequence});
    add(Scale({4}), fixed, {sequence});
    add(Bilinear({{4, 3}, 2}), fixed, {features, matrix});
    add(Embedding({3, 2}, {.padding_idx = 0}), fixed, {{{2, 3}, DType::int64}});
    add(Conv({2}, {3, 2}, {.pad = CausalPad(), .dilation = 2}), fixed, {sequence});
    add(Conv({3, 3}, {4, 2}, {.pad = 2, .pad_mode = PadMode::reflect}), fixed, {image});
    add(Conv({1, 2, 2}, {2, 2}), fixed, {{{1, 2, 2, 2, 3}}});
    add(ConvTranspose({3, 2}, {4, 2}, {.stride = 2, .pad = SamePad()}), fixed, {image});
    add(MaxPool({2, 2}, {.pad = 1, .dilation = 2}), floating, {image});
    add(MeanPool({2}, {.pad = SamePad()}), floating, {sequence});
    add(LPPool({2, 2}, 2), floating, {image});
    add(AdaptiveMaxPool({2, 2}), floating, {image});
    add(AdaptiveMeanPool({5}), floating, {sequence});
    add(GlobalMaxPool(), floating, {image});
    add(GlobalMeanPool(), floating, {image});
    add(Pad(1, {.mode = PadMode::wrap}), unchecked, {image});
    add(Upsample({.scale = 2}), unchecked, {image});
    add(Upsample(UpsampleMode::linear, {.size = {4, 2}}), floating, {image});
    add(PixelShuffle(2), unchecked, {image});
    add(Dropout(0.5, {.dims = {0, 1}, .active = true}), floating, {image});
    add(AlphaDropout(0.5, {.active = true}), floating, {image});
    const auto training = [](const auto& layer) {
        trainmode(layer);
        return layer;
    };
    add(training(BatchNorm(4, relu)), fixed, {image});
    const BatchNorm running(4);
    testmode(running);
    add(running, fixed, {image});
    add(training(InstanceNorm(4, {.affine = true, .track_stats = true})), fixed, {image});
    add(InstanceNorm(4), floating, {image});
    add(GroupNorm(4, 2), fixed, {image});
    add(LayerNorm({3, 4}), fixed, {sequence});
    add(RNNCell({4, 3}), fixed, {features, state});
    add(GRUCell({4, 3}), fixed, {features, state});
    add(LSTMCell({4, 3}), fixed, {features});
    add(RNN({4, 3}), fixed, {sequence, state});
    add(GRU({4, 3}), fixed, {sequence, state});
    add(LSTM({4, 3}), fixed, {sequence});
    add(GRUv3({4, 3}), fixed, {sequence, state});
    add(LSTM({4, 3}, {.layers = 2, .bidirectional = true}), fixed, {sequence});
    add(Recurrence(GRUv3Cell({4, 3})), fixed, {sequence, state});
    add(EmbeddingBag({3, 2}, {.reduction = BagReduction::max}), fixed, {{{2, 3}, DType::int64}});
    add(WeightNorm(dense), fixed, {sequence});
    add(PairwiseFusion(Add(), dense, dense), fixed, {sequence});
    add(MultiHeadAttention(4, {.nheads = 2}), fixed, {sequence, sequence, sequence});
    add(Chain{dense, flatten, softmax}, fixed, {sequence});
    add(SkipConnection(dense), fixed, {sequence});
    add(Parallel(Cat(-1), dense, dense), fixed, {sequence, sequence});
    add(Maxout(dense, dense), fixed, {sequence});
    add(Add(), fixed, {sequence, sequence});

    const MultiHeadAttention attention = to(MultiHeadAttention(4, {.nheads = 2}), device());
    calls.push_back({"attention's masks",
                     [=](In a, In b, In c) { return attention(a, {.bias = b, .mask = c, .causal = true}).first; },
                     fixed,
                     {sequence, {{3, 3}, DType::float32, true}, {{2, 1, 3, 3}, DType::boolean, true}},
                     trainables(attention)});
    calls.push_back({"attention's key mask",
                     [=](In a, In b, In) { return attention(a, {.causal = true, .offset = 1, .key_mask = b}).first; },
                     fixed,
                     {sequence, {{2, 3}, DType::boolean, true}},
                     trainables(attention)});
    const GRU gru = to(GRU({4, 3}, {.bidirectional = true}), device());
    calls.push_back({"a GRU's lengths",
                     [=](In a, In b, In) { return gru(a, {.lengths = b}); },
                     fixed,
                     {sequence, {{2}, DType::int64, true}},
                     trainables(gru)});
}

/// Calls `check` with each call, operands that suit it, and the position of one of them.
void for_each_operand(const std::function<void(const Call&, const Tensors&, std::size_t)>& check) {
    std::vector<Call> calls;
    for (const auto add : {add_functions, add_ops, add_losses, add_layers}) {
        add(calls);
    }
    for (const Call& call : calls) {
        const Tensors operands = operands_of(call);
        for (std::size_t i = 0; i < operands.size(); ++i) {
            check(call, operands, i);
        }
    }
}

/// Other ranks, and each axis in turn empty, of length 1 and longer.
std::vector<Shape> neighbours_of(const Shape& shape) {
    Shape taller = shape;
    taller.insert(0, 2);
    std::vector<Shape> shapes{{}, {0}, shape.from(1), taller, Ints::filled(max_rank, 1), Ints::filled(shape.size(), 0)};
    for (std::int64_t axis = 0; axis < shape.size(); ++axis) {
        for (const std::int64_t length : Ints{0, 1, shape[axis] + 1}) {
            shapes.emplace_back(shape)[axis] = length;
        }
    }
    return shapes;
}

/// Puts `value` wherever a layer holds `old`.
struct Replacer : Walker {
    Tensor old;
    Tensor value;

    void tensor(Tensor& field, bool /*trainable*/) override { field = field.id() == old.id() ? value : field; }
};

Tensors without_data(const Tensors& operands) { return to(operands, Device::shape_only()); }

}  // namespace

BOOST_AUTO_TEST_CASE(none_is_refused_unless_the_operand_is_optional) {
    for_each_operand([](const Call& call, const Tensors& operands, std::size_t i) {
        expect(true, call, operands);
        expect(call.parameters[i].optional, call, replaced(operands, i, {}));
    });
}

BOOST_AUTO_TEST_CASE(other_types_are_refused_where_they_would_mix) {
    for_each_operand([](const Call& call, const Tensors& operands, std::size_t i) {
        using enum DType;
        const DType usual = operands[i].dtype();
        for (const DType dtype : {float32, float64, int64, uint8, boolean}) {
            const Tensors changed = replaced(operands, i, operand(operands[i].shape(), dtype));
            if (call.types == Types::fixed || !is_floating(usual)) {
                expect(dtype == usual, call, changed);
            } else if (call.types == Types::floating || is_floating(dtype)) {
                expect(is_floating(dtype), call, changed);
            } else {
                attempt(call, changed);
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(devices_do_not_mix_but_a_bare_shape_spreads) {
    for_each_operand([](const Call& call, const Tensors& operands, std::size_t i) {
        const Tensors changed = replaced(operands, i, to(operands[i], Device::shape_only()));
        const Tensor y = attempt(call, changed);
        BOOST_CHECK_MESSAGE(
            !y.is_none() && y.device() == Device::shape_only() && y.shape() == call.run(operands).shape(),
            label(call, changed) << " gave " << y);
        if (device() != Device::cpu() && operands.size() + call.weights.size() > 1) {
            const Tensors mixed = replaced(operands, i, cpu(operands[i]));
            BOOST_CHECK_MESSAGE(throws<DeviceError>([&] { call.run(mixed); }), label(call, mixed));
        }
    });
}

BOOST_AUTO_TEST_CASE(another_shape_fares_the_same_with_and_without_data) {
    const auto compare = [](const Call& call, const Tensors& operands) {
        const Tensor y = attempt(call, operands);
        const Tensor bare = attempt(call, without_data(operands));
        BOOST_CHECK_MESSAGE(y.is_none() ? bare.is_none() : !bare.is_none() && y.shape() == bare.shape(),
                            label(call, operands) << " gave " << y << ", but without data " << bare);
    };
    for_each_operand([&](const Call& call, const Tensors& operands, std::size_t i) {
        for (const Shape& shape : neighbours_of(operands[i].shape())) {
            compare(call, replaced(operands, i, operand(shape, operands[i].dtype())));
            if (i == 1) {
                // Operands that were alike change together, which gets past the check that they match.
                Tensors together = operands;
                for (Tensor& x : together) {
                    x = x.shape() == operands[i].shape() ? operand(shape, x.dtype()) : x;
                }
                compare(call, together);
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(a_layers_tensors_may_have_been_replaced) {
    for_each_operand([](const Call& call, const Tensors& operands, std::size_t i) {
        for (const NamedTensor& entry : named_tensors(i == 0 ? call.layer : std::nullopt)) {
            const auto run_with = [&](const Tensor& value) {
                Layer layer = *call.layer;
                Replacer replacer;
                replacer.old = entry.value;
                replacer.value = value;
                layer.fluxnn_walk(replacer);
                return refusal(text(call.name, " with ", entry.path, " = ", value), [&] {
                    gradient([&](const Layer& m) { return sum(m.apply(operands).front()); }, layer);
                    layer.apply(operands);
                });
            };
            run_with({});
            for (const Shape& shape : neighbours_of(entry.value.shape())) {
                run_with(operand(shape, DType::float32));
            }
            BOOST_CHECK_MESSAGE(run_with(cast<bool>(entry.value)), call.name << " ran with a bool " << entry.path);
        }
    });
}

BOOST_AUTO_TEST_CASE(a_loss_never_broadcasts) {
    std::vector<Call> losses;
    add_losses(losses);
    for (const Call& loss : losses) {
        for (const Shape& shape : neighbours_of(matrix.shape)) {
            expect(false, loss, replaced(operands_of(loss), 1, operand(shape, DType::float32)));
        }
    }
}

BOOST_AUTO_TEST_CASE(a_huge_axis_takes_no_memory_without_data) {
    for_each_operand([](const Call& call, const Tensors& operands, std::size_t i) {
        for (std::int64_t axis = 0; axis < operands[i].rank(); ++axis) {
            Shape shape = operands[i].shape();
            shape[axis] *= huge / operands[i].size();
            const Tensors changed = replaced(operands, i, operand(shape, operands[i].dtype(), Device::shape_only()));
            const Tensor y = attempt(call, changed);
            BOOST_CHECK_MESSAGE(y.is_none() || y.device() == Device::shape_only(), label(call, changed));
        }
    });
}

BOOST_AUTO_TEST_CASE(a_broadcast_view_serves_as_its_copy_does) {
    for_each_operand([](const Call& call, const Tensors& operands, std::size_t i) {
        const Tensor view = broadcast_to(slice(operands[i], -1, 0, 1), operands[i].shape());
        const Tensors changed = replaced(operands, i, view);
        BOOST_CHECK_MESSAGE(close(call.run(changed), call.run(replaced(operands, i, deepcopy(view))), 1e-5),
                            label(call, changed));
    });
}

BOOST_AUTO_TEST_SUITE_END()
