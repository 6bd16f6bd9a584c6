// Newer kinds of model, which compute their own indices, have short axes or loop over time. They use no layer made
// for them, only what a user would write from the manual.
#include "steps.hpp"

namespace bench {
namespace {

using namespace fluxnn;
using std::int64_t;

Tensor scaled_by_rms(const Tensor& x, const Tensor& gain) {
    return x / sqrt(mean(square(x), {-1}, {.keepdims = true}) + 1e-6) * gain;
}

struct LlamaBlock {
    Tensor first = ones({96}), second = ones({96});
    Dense qkv{{96, 288}, {.bias = false}}, out{{96, 96}, {.bias = false}};
    Dense gate{{96, 256}, {.bias = false}}, up{{96, 256}, {.bias = false}}, down{{256, 96}, {.bias = false}};

    static Tensor rotated(const Tensor& x) {
        const Tensor angle = reshape(f32(arange(48)), {48, 1, 1}) * exp(f32(arange(12)) * -0.77);
        const Tensors halves = chunk(reshape(x, {-1, 48, 4, 24}), 2, 3);
        return reshape(
            cat({halves[0] * cos(angle) - halves[1] * sin(angle), halves[0] * sin(angle) + halves[1] * cos(angle)}, 3),
            x.shape());
    }

    Tensor operator()(const Tensor& x) const {
        const Tensors parts = chunk(qkv(scaled_by_rms(x, first)), 3, 2);
        const Tensor h = x + out(dot_product_attention(rotated(parts[0]), rotated(parts[1]), parts[2], {.nheads = 4},
                                                       {.causal = true})
                                     .first);
        const Tensor n = scaled_by_rms(h, second);
        return h + down(swish(gate(n)) * up(n));
    }
    FLUXNN_LAYER(LlamaBlock, first, second, qkv, out, gate, up, down)
};

struct Denoiser {
    Dense time{{32, 48}, swish};
    Conv enter{{3, 3}, {1, 24}, {.pad = 1}};
    Chain body{GroupNorm(24, 4, swish), Conv({3, 3}, {24, 24}, {.pad = 1}), GroupNorm(24, 4, swish),
               Conv({3, 3}, {24, 24}, {.pad = 1})};
    Conv leave{{3, 3}, {24, 1}, {.pad = 1}};

    Tensor operator()(const Tensor& clean) const {
        const Tensor t = rand({clean.shape()[0], 1});
        const Tensor level = reshape(t, {-1, 1, 1, 1});
        const Tensor noise = randn_like(clean);
        const Tensor phase = t * exp(f32(arange(16)) * 0.3);
        const Tensors film = chunk(reshape(time(cat({sin(phase), cos(phase)}, 1)), {-1, 48, 1, 1}), 2, 1);
        const Tensor h = enter(cos(level) * clean + sin(level) * noise) * (1 + film[0]) + film[1];
        return mse(leave(h + body(h)), noise);
    }
    FLUXNN_LAYER(Denoiser, time, enter, body, leave)
};

struct GraphNetwork {
    Dense enter{{16, 48}, relu}, first{{96, 48}, relu}, second{{96, 48}, relu}, leave{{48, 7}};

    Tensor operator()(const Tensor& x, const Tensor& from, const Tensor& to) const {
        Tensor h = enter(x);
        for (const Dense* layer : {&first, &second}) {
            const Tensor messages = (*layer)(cat({index_select(h, 0, from), index_select(h, 0, to)}, 1));
            h = h + scatter(ScatterOp::mean, messages, 0, to, x.shape()[0]);
        }
        return leave(h);
    }
    FLUXNN_LAYER(GraphNetwork, enter, first, second, leave)
};

struct ActorCritic {
    Chain actor{Dense({17, 64}, tanh), Dense({64, 64}, tanh), Dense({64, 6})};
    Chain critic{Dense({17, 64}, tanh), Dense({64, 64}, tanh), Dense({64, 1})};

    Tensor operator()(const Tensor& state, const Tensor& action, const Tensor& reward) const {
        const Tensor logs = logsoftmax(actor(state), {1});
        const Tensor ratio = exp(gather(logs, 1, action) + 1.8);
        const Tensor gain = minimum(ratio * reward, clamp(ratio, 0.8, 1.2) * reward);
        return mse(critic(state), reward) - mean(gain) + 0.01 * mean(sum(exp(logs) * logs, {1}));
    }
    FLUXNN_LAYER(ActorCritic, actor, critic)
};

/// Runge and Kutta's method, in a loop written by hand.
struct NeuralOde {
    Chain field{Dense({4, 64}, tanh), Dense({64, 64}, tanh), Dense({64, 4})};

    Tensor operator()(Tensor y) const {
        for (int step = 0; step < 10; ++step) {
            const Tensor a = field(y), b = field(y + 0.05 * a), c = field(y + 0.05 * b), d = field(y + 0.1 * c);
            y = y + (a + 2 * b + 2 * c + d) / 60;
        }
        return y;
    }
    FLUXNN_LAYER(NeuralOde, field)
};

/// A selective scan, with 8 states for each channel.
struct StateSpace {
    Dense enter{{8, 48}, swish}, pace{{48, 48}, softplus}, write{{48, 8}}, read{{48, 8}}, leave{{48, 8}};
    Tensor decay = rand({48, 8});

    Tensor operator()(const Tensor& x) const {
        const Tensor u = enter(x);
        const Tensor rate = -exp(decay);
        const auto advance = [&](const Tensors& now, const Tensor& h) {
            const Tensor dt = unsqueeze(now[1], 2);
            const Tensor next = exp(dt * rate) * h + dt * unsqueeze(now[0], 2) * unsqueeze(now[2], 1);
            return std::pair{sum(next * unsqueeze(now[3], 1), {2}), next};
        };
        return leave(scan(advance, Tensors{u, pace(u), write(u), read(u)}, zeros({x.shape()[0], 48, 8})).first + u);
    }
    FLUXNN_LAYER(StateSpace, enter, pace, write, read, leave, decay)
};

/// Coupling layers, each a monotone spline of 8 straight pieces.
struct Flow {
    static Chain conditioner() { return {Dense({3, 64}, relu), Dense({64, 64}, relu), Dense({64, 24})}; }
    std::vector<Chain> layers{conditioner(), conditioner(), conditioner(), conditioner()};

    Tensor operator()(Tensor x) const {
        Tensor log_density = zeros({});
        for (const Chain& layer : layers) {
            const Tensors halves = chunk(x, 2, 1);
            const Tensor heights = softmax(reshape(layer(halves[0]), {-1, 3, 8}), {2});
            const Tensor place = unsqueeze(halves[1], 2) * 8;
            const Tensor bin = clamp(cast<int64_t>(floor(place)), 0, 7);
            const Tensor height = gather(heights, 2, bin);
            const Tensor moved = gather(cumsum(heights, 2), 2, bin) + (place - f32(bin) - 1) * height;
            log_density = log_density + mean(log(8 * height));
            x = reverse(cat({halves[0], squeeze(moved, 2)}, 1), 1);
        }
        return -log_density;
    }
    FLUXNN_LAYER(Flow, layers)
};

/// Each token takes the best two of eight experts, which all run.
struct Experts {
    Dense router{{64, 8}}, leave{{64, 10}};
    Tensor up = 0.1 * randn({8, 64, 96}), down = 0.1 * randn({8, 96, 64});

    Tensor operator()(const Tensor& x) const {
        const auto [scores, chosen] = topk(router(x), 2);
        const Tensor gates = scatter_add(softmax(scores, {1}), 1, chosen, 8);
        const Tensor all = matmul(gelu(matmul(x, up)), down);
        return leave(x + sum(all * unsqueeze(transpose(gates), 2), {0}));
    }
    FLUXNN_LAYER(Experts, router, leave, up, down)
};

/// Eight levels of 4,096 hashed cells, read at each point's four corners.
struct HashGrid {
    Tensor table = 0.01 * randn({8 * 4096, 2});
    Chain head{Dense({16, 64}, relu), Dense({64, 3})};

    Tensor operator()(const Tensor& points) const {
        const Tensor level = reshape(arange(8), {8, 1});
        const Tensor corners = tensor<int64_t>({4, 2}, {0, 0, 0, 1, 1, 0, 1, 1});
        const Tensor scaled = reshape(points, {-1, 1, 1, 2}) * unsqueeze(16 * exp(0.4 * f32(level)), 2);
        const Tensor low = floor(scaled);
        const Tensor cell = cast<int64_t>(low) + corners;
        const Tensor row = remainder(selectdim(cell, 3, 0) + selectdim(cell, 3, 1) * 2654435761, 4096) + level * 4096;
        const Tensor near = where(corners == 1, scaled - low, 1 - (scaled - low));
        const Tensor weight = selectdim(near, 3, 0) * selectdim(near, 3, 1);
        const Tensor features = reshape(index_select(table, 0, reshape(row, {-1})), {-1, 8, 4, 2});
        return head(flatten(sum(features * unsqueeze(weight, 3), {2})));
    }
    FLUXNN_LAYER(HashGrid, table, head)
};

/// For a model that gives its own loss.
constexpr auto own_loss = [](const auto& m, const auto&... batch) { return m(batch...); };

Step graph(const Manner& how) {
    const auto loss = [](const GraphNetwork& m, const Tensor& x, const Tensor& from, const Tensor& to,
                         const Tensor& y) { return logitcrossentropy(m(x, from, to), y, {.axis = -1}); };
    return step_of(how, GraphNetwork{}, loss, randn({1500, 16}), randint(0, 1500, {6000}), randint(0, 1500, {6000}),
                   randint(0, 7, {1500}));
}

Step speech(const Manner& how) {
    const Chain model{Conv({5}, {40, 96}, relu, {.stride = 2, .pad = 2}), [](const Tensor& x) { return transpose(x); },
                      GRU({96, 96}), Dense({96, 29})};
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return ctc_loss(m(x), y, {.blank = 0}); };
    return step_of(how, model, loss, randn({16, 40, 200}), randint(1, 29, {16, 20}));
}

}  // namespace

Makers newer_workloads() {
    return {
        {"llama",
         [](const Manner& how) {
             const Chain model{Embedding({200, 96}), LlamaBlock(), LlamaBlock(), Dense({96, 200})};
             return step_of(how, model, classify, randint(0, 200, {10, 48}), randint(0, 200, {10, 48}));
         }},
        {"diffusion",
         [](const Manner& how) {
             return step_of(how, Denoiser{}, own_loss, randn({24, 1, 24, 24}));
         }},
        {"graph", graph},
        {"actor",
         [](const Manner& how) {
             return step_of(how, ActorCritic{}, own_loss, randn({512, 17}), randint(0, 6, {512, 1}), randn({512, 1}));
         }},
        {"ode",
         [](const Manner& how) {
             return step_of(how, NeuralOde{}, regress, randn({100, 4}), randn({100, 4}));
         }},
        {"ssm",
         [](const Manner& how) {
             return step_of(how, StateSpace{}, regress, randn({8, 200, 8}), randn({8, 200, 8}));
         }},
        {"flow",
         [](const Manner& how) {
             return step_of(how, Flow{}, own_loss, rand({600, 6}));
         }},
        {"speech", speech},
        {"experts",
         [](const Manner& how) {
             return step_of(how, Experts{}, classify, randn({300, 64}), randint(0, 10, {300}));
         }},
        {"hashgrid",
         [](const Manner& how) {
             return step_of(how, HashGrid{}, regress, rand({2000, 2}), rand({2000, 3}));
         }},
    };
}

}  // namespace bench
