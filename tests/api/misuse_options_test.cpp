// Every axis, size and real-valued option, at its limits and far beyond: accepted within its range and nowhere else.
#include <fluxnn/fluxnn.hpp>

#include "api/misuse.hpp"

BOOST_AUTO_TEST_SUITE(misuse_options_test)

using namespace fluxnn;
using namespace test;
using fluxnn::detail::text;

namespace {

using Index = std::int64_t;

constexpr Index lowest = std::numeric_limits<Index>::min();
constexpr Index highest = std::numeric_limits<Index>::max();
/// The upper end of a range that only memory or the limit on a window ends.
constexpr Index modest = 1000;

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr double finite = std::numeric_limits<double>::max();
constexpr double above_0 = 1e-9;
constexpr double below_1 = 1 - 1e-9;

void whole(Index least, Index most, const char* name, void (*call)(Index)) {
    for (const Index n : Ints{lowest, -huge, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, huge, highest}) {
        judge(text(name, " with n = ", n), n >= least && n <= most, [&] { call(n); });
    }
}

void real(double least, double most, const char* name, void (*call)(double)) {
    for (const double r : {std::nan(""), -infinite, -1.0, 0.0, 0.5, 1.0, 2.0, infinite}) {
        judge(text(name, " with r = ", r), r >= least && r <= most, [&] { call(r); });
    }
}

#define OF_N(...) #__VA_ARGS__, [](Index n) { static_cast<void>(__VA_ARGS__); }
#define OF_R(...) #__VA_ARGS__, [](double r) { static_cast<void>(__VA_ARGS__); }

/// (2, 3, 4).
Tensor x() { return rand({2, 3, 4}, on_device()); }
Tensor integers(const Shape& shape, Index value = 0) { return full(shape, value, on_device(DType::int64)); }

struct Sized {
    Index count;

    Index size() const { return count; }
    Tensor operator[](Index /*index*/) const { return zeros({}); }
};

OptimiserState state_of(const Optimiser& rule) { return setup(rule, x()); }

}  // namespace

BOOST_AUTO_TEST_CASE(axes) {
    const auto of_three = [](const char* name, void (*call)(Index)) { whole(-3, 2, name, call); };
    of_three(OF_N(sum(x(), n)));
    of_three(OF_N(mean(x(), n)));
    of_three(OF_N(var(x(), n)));
    of_three(OF_N(logsumexp(x(), n)));
    of_three(OF_N(max(x(), n)));
    of_three(OF_N(min(x(), n)));
    of_three(OF_N(median(x(), n)));
    of_three(OF_N(argmax(x(), n)));
    of_three(OF_N(argmin(x(), n)));
    of_three(OF_N(sort(x(), n)));
    of_three(OF_N(argsort(x(), n)));
    of_three(OF_N(softmax(x(), {.axis = n})));
    of_three(OF_N(logsoftmax(x(), {.axis = n})));
    of_three(OF_N(squeeze(ones({1, 1, 1}), n)));
    of_three(OF_N(slice(x(), n, 0)));
    of_three(OF_N(selectdim(x(), n, 0)));
    of_three(OF_N(reverse(x(), n)));
    of_three(OF_N(cat({x(), x()}, n)));
    of_three(OF_N(chunk(x(), 2, n)));
    of_three(OF_N(unstack(x(), n)));
    of_three(OF_N(gather(x(), n, integers({1, 1, 1}))));
    of_three(OF_N(scatter_add(x(), n, integers({1, 1, 1}), 2)));
    of_three(OF_N(crossentropy(x(), x(), {.axis = n})));
    of_three(OF_N(logitcrossentropy(x(), x(), {.axis = n})));
    of_three(OF_N(kldivergence(x(), x(), {.axis = n})));
    of_three(OF_N(focal_loss(x(), x(), {.axis = n})));
    of_three(OF_N(label_smoothing(x(), 0.1, {.axis = n})));
    of_three(OF_N(accuracy(x(), x(), {.axis = n})));
    of_three(OF_N(onecold(x(), {.axis = n})));
    of_three(OF_N(onehotbatch(integers({2, 2}), 2, {.axis = n})));
    of_three(OF_N(sample_categorical(x(), {.axis = n})));
    of_three(OF_N(Dropout(0.5, {.dims = n})(x())));
    of_three(OF_N(Cat(n)({x(), x()})));
    of_three(OF_N(x().shape()[n]));
    whole(-4, 3, OF_N(unsqueeze(x(), n)));
    whole(-4, 3, OF_N(stack({x(), x()}, n)));
    whole(-1, 0, OF_N(permutedims(ones({2}), n)));
}

BOOST_AUTO_TEST_CASE(positions) {
    whole(-4, 3, OF_N(selectdim(x(), 2, n)));
    whole(-4, 4, OF_N(slice(x(), 2, n)));
    whole(1, highest, OF_N(slice(x(), 2, 0, 4, n)));
    whole(0, 3, OF_N(gather(x(), 2, integers({1, 1, 1}, n))));
    whole(0, 3, OF_N(scatter_add(x(), 2, integers({1, 1, 1}, n), 4)));
    whole(0, 2, OF_N(logitcrossentropy(x(), integers({2, 4}, n), {.axis = 1})));
    whole(lowest, highest, OF_N(logitcrossentropy(x(), integers({2, 4}, n), {.axis = 1, .ignore_index = n})));
    whole(0, 2, OF_N(accuracy(x(), integers({2, 4}, n), {.axis = 1})));
    whole(0, 2, OF_N(onehotbatch(integers({2}, n), 3)));
    whole(0, 2, OF_N(Embedding(ones({3, 2}, on_device()))(integers({2}, n))));
    whole(0, 2, OF_N(Embedding({3, 2}, {.padding_idx = n})));
    whole(-2, 1, OF_N(Chain{relu, relu}[n]));
    whole(-2, 2, OF_N(Chain{relu, relu}.slice(n)));
    whole(0, 2, OF_N(splitobs(Sized{6}, {.at = 0.5}).first[n]));
    whole(0, huge, OF_N(DataLoader(x()).seek(n)));
    whole(0, 2, OF_N(DataLoader(x()).seek(0, n)));
    whole(0, highest, OF_N(Warmup(2, OneCycle(1, 4))(n)));
    whole(lowest, highest, OF_N(identity_init({2, 3}, {.shift = n})));
}

BOOST_AUTO_TEST_CASE(sizes_of_tensors) {
    const auto length = [](const char* name, void (*call)(Index)) { whole(0, modest, name, call); };
    length(OF_N(zeros({n}, on_device())));
    length(OF_N(ones({n, n}, on_device())));
    length(OF_N(rand({n}, on_device())));
    length(OF_N(randn({n}, on_device())));
    length(OF_N(randint(0, 2, {n})));
    length(OF_N(arange(n, on_device())));
    length(OF_N(randperm(n, on_device())));
    length(OF_N(exp(broadcast_to(ones({1}, on_device()), {n}))));
    length(OF_N(glorot_uniform({n, 1})));
    length(OF_N(glorot_normal({n, 1})));
    length(OF_N(kaiming_uniform({1, n})));
    length(OF_N(kaiming_normal({1, n})));
    length(OF_N(truncated_normal({n, 1})));
    length(OF_N(lecun_normal({1, n})));
    length(OF_N(orthogonal({n, 1})));
    length(OF_N(sparse_init({n, 1}, {.sparsity = 0.5})));
    length(OF_N(identity_init({1, 1, n})));
    length(OF_N(DataLoader(Sized{n}).begin()));
    length(OF_N(splitobs(Sized{n})));
    whole(0, huge, OF_N(outputsize(relu, {n})));
    whole(2, 2, OF_N(tensor({n}, {1, 2})));
    whole(0, 0, OF_N(borrow(static_cast<float*>(nullptr), {n})));
    whole(1, highest, OF_N(randint(0, n, {2})));
    whole(lowest, huge, OF_N(randint(n, highest, {2})));
    whole(0, 255, OF_N(full({1}, n, on_device(DType::uint8))));
    whole(1, 4, OF_N(reshape(x(), {n, 2, -1})));
    whole(1, 4, OF_N(chunk(x(), n, 2)));
    whole(1, modest, OF_N(scatter_add(x(), 2, integers({1, 1, 1}), n)));
    whole(1, modest, OF_N(onehotbatch(integers({1}), n)));
    whole(-2, modest, OF_N(pad(x(), {0, n})));
    whole(-1, modest, OF_N(pad(x(), {n, 1}, {.mode = PadMode::reflect})));
    whole(0, modest, OF_N(pad(x(), 1, {.mode = PadMode::mean, .stat_length = n})));
}

BOOST_AUTO_TEST_CASE(sizes_of_layers) {
    const auto count = [](const char* name, void (*call)(Index)) { whole(1, modest, name, call); };
    count(OF_N(Dense({n, 1})));
    count(OF_N(Dense({1, n})));
    count(OF_N(Scale(n)));
    count(OF_N(Bilinear({{n, 1}, n})));
    count(OF_N(Embedding({n, 1})));
    count(OF_N(Embedding({1, n})));
    count(OF_N(Conv({n}, {1, 1})));
    count(OF_N(Conv({1}, {n, 1})));
    count(OF_N(Conv({1}, {1, n})));
    count(OF_N(Conv({1}, {1, 1}, {.stride = n})));
    count(OF_N(Conv({1}, {1, 1}, {.dilation = n})));
    count(OF_N(Conv({1}, {1, 1}, {.pad = SamePad{.input = n}})));
    count(OF_N(CrossCor({1}, {n, n})));
    count(OF_N(DepthwiseConv({1}, {n, n})));
    count(OF_N(ConvTranspose({n}, {1, 1})));
    count(OF_N(ConvTranspose({1}, {n, 1})));
    count(OF_N(ConvTranspose({1}, {1, n})));
    count(OF_N(ConvTranspose({1}, {1, 1}, {.stride = n, .pad = SamePad()})(ones({1, 1, 2}))));
    count(OF_N(MaxPool({n})));
    count(OF_N(MeanPool({2}, {.stride = n})(x())));
    count(OF_N(LPPool({2}, 2, {.dilation = n})));
    count(OF_N(AdaptiveMaxPool({n})(x())));
    count(OF_N(AdaptiveMeanPool({n})(x())));
    count(OF_N(Upsample({.size = n})(x())));
    count(OF_N(PixelShuffle(n)));
    count(OF_N(BatchNorm(n)));
    count(OF_N(InstanceNorm(n, {.track_stats = true})));
    count(OF_N(GroupNorm(n, 1)));
    count(OF_N(LayerNorm(n)));
    count(OF_N(RNN({n, 1})));
    count(OF_N(LSTM({1, n})));
    count(OF_N(GRUCell({n, n})));
    count(OF_N(MultiHeadAttention(n, {.nheads = 1})));
    count(OF_N(MultiHeadAttention({1, {1, n}, 1}, {.nheads = 1})));
    count(OF_N(Maxout([] { return Layer(relu); }, n)));
    whole(0, modest, OF_N(Conv({1}, {1, 1}, {.pad = n})));
    whole(1, 4, OF_N(Conv({1}, {12, 12}, {.groups = n})));
    whole(1, 4, OF_N(ConvTranspose({1}, {12, 12}, {.groups = n})));
    whole(1, 1, OF_N(conv(ones({1, 1, 1}), ones({2, 1, 1}), {.groups = n})));
    whole(0, 2, OF_N(ConvTranspose({1}, {1, 1}, {.stride = 3, .outpad = n})));
    whole(1, 4, OF_N(maxpool(x(), {n})));
    whole(0, 2, OF_N(meanpool(x(), {3}, {.pad = n})));
    whole(-4, modest, OF_N(Pad({n, 0})(x())));
    whole(1, 4, OF_N(GroupNorm(12, n)));
    whole(1, 4, OF_N(MultiHeadAttention(12, {.nheads = n})));
}

BOOST_AUTO_TEST_CASE(counts_in_training) {
    const auto count = [](const char* name, void (*call)(Index)) { whole(1, highest, name, call); };
    count(OF_N(state_of(AccumGrad(n))));
    count(OF_N(StepDecay(1, n)(3)));
    count(OF_N(CosineDecay(1, n)(3)));
    count(OF_N(OneCycle(1, n)(3)));
    count(OF_N(EarlyStopping(n)));
    count(OF_N(*DataLoader(x(), {.batchsize = n}).begin()));
    count(OF_N(gradcheck(sin, ones({1}), {.samples = n})));
    count(OF_N(ThreadLimit(std::clamp<Index>(n, -modest, modest))));
    whole(0, 256, OF_N(DataLoader(Sized{2}, {.workers = static_cast<int>(std::clamp(n, -modest, modest))}).begin()));
    whole(0, highest, OF_N(Warmup(n, 1.0)(3)));
    whole(0, highest, OF_N(ProgressBar(n)));
    whole(0, highest, OF_N(ProgressBar(1, {.style = ProgressStyle::none}).step(ones({}), n)));
}

BOOST_AUTO_TEST_CASE(reals_of_ops_and_layers) {
    real(-finite, finite, OF_R(leakyrelu(x(), r)));
    real(-finite, finite, OF_R(trelu(x(), r)));
    real(-finite, finite, OF_R(elu(x(), r)));
    real(above_0, finite, OF_R(celu(x(), r)));
    real(0, finite, OF_R(softshrink(x(), r)));
    real(0.5, finite, OF_R(rrelu(x(), 0.5, r)));
    real(0, infinite, OF_R(clamp(x(), 0, r)));
    real(-infinite, 0, OF_R(clamp(x(), r, 0)));
    real(0, finite, OF_R(batch_norm(x(), {}, {}, r)));
    real(0, 1, OF_R(Dropout(r)));
    real(0, 1, OF_R(AlphaDropout(r)));
    real(0, 1, OF_R(MultiHeadAttention(8, {.dropout_prob = r})));
    real(0, 1, OF_R(BatchNorm(1, {.momentum = r})));
    real(0, finite, OF_R(BatchNorm(1, {.eps = r})));
    real(0, finite, OF_R(InstanceNorm(1, {.eps = r})));
    real(0, finite, OF_R(GroupNorm(1, 1, {.eps = r})));
    real(0, finite, OF_R(LayerNorm(1, {.eps = r})));
    real(above_0, finite, OF_R(LPPool({2}, r)));
    real(above_0, finite, OF_R(Upsample({.scale = r})(x())));
    real(above_0, finite, OF_R(gradcheck(sin, ones({1}), {.step = r})));
    real(0, finite, OF_R(gradcheck(sin, ones({1}), {.tolerance = r})));
}

BOOST_AUTO_TEST_CASE(reals_of_losses_and_initialisers) {
    real(0, finite, OF_R(msle(x(), x(), {.eps = r})));
    real(0, finite, OF_R(crossentropy(x(), x(), {.axis = 1, .eps = r})));
    real(0, finite, OF_R(binarycrossentropy(x(), x(), {.eps = r})));
    real(0, finite, OF_R(kldivergence(x(), x(), {.axis = 1, .eps = r})));
    real(0, finite, OF_R(huber_loss(x(), x(), {.delta = r})));
    real(0, finite, OF_R(focal_loss(x(), x(), {.axis = 1, .gamma = r})));
    real(0, finite, OF_R(binary_focal_loss(x(), x(), {.gamma = r})));
    real(0, finite, OF_R(siamese_contrastive_loss(x(), x(), {.margin = r})));
    real(0, finite, OF_R(dice_coeff_loss(x(), x(), {.smooth = r})));
    real(0, 1, OF_R(tversky_loss(x(), x(), {.beta = r})));
    real(0, 1, OF_R(logitcrossentropy(x(), x(), {.axis = 1, .label_smoothing = r})));
    real(0, 1, OF_R(label_smoothing(x(), r, {.axis = 1})));
    real(-finite, finite, OF_R(glorot_uniform({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(glorot_normal({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(kaiming_uniform({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(kaiming_normal({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(lecun_normal({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(orthogonal({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(identity_init({2, 2}, {.gain = r})));
    real(-finite, finite, OF_R(truncated_normal({2}, {.mean = r})));
    real(0, finite, OF_R(truncated_normal({2}, {.std = r})));
    real(-infinite, 1, OF_R(truncated_normal({2}, {.lo = r})));
    real(0, 1, OF_R(sparse_init({2, 2}, {.sparsity = r})));
    real(0, finite, OF_R(sparse_init({2, 2}, {.sparsity = 0.5, .std = r})));
}

BOOST_AUTO_TEST_CASE(reals_in_training) {
    const auto rate = [](const char* name, void (*call)(double)) { real(0, finite, name, call); };
    const auto decay = [](const char* name, void (*call)(double)) { real(0, below_1, name, call); };
    rate(OF_R(Descent(r)));
    rate(OF_R(Momentum(r)));
    rate(OF_R(Nesterov(r)));
    rate(OF_R(RMSProp(r)));
    rate(OF_R(Adam(r)));
    rate(OF_R(Adam(1, {.eps = r})));
    rate(OF_R(AdamW(1, {.lambda = r})));
    rate(OF_R(RAdam(r)));
    rate(OF_R(AdaMax(r)));
    rate(OF_R(AdaGrad(r)));
    rate(OF_R(Lion(r)));
    rate(OF_R(WeightDecay(r)));
    rate(OF_R(adjust(state_of(Adam()), r)));
    rate(OF_R(StepDecay(r, 1)));
    rate(OF_R(ExponentialDecay(r, 1)));
    rate(OF_R(CosineDecay(r, 1)));
    rate(OF_R(CosineDecay(1, 1, {.minimum = r})));
    rate(OF_R(OneCycle(r, 1)));
    rate(OF_R(EarlyStopping(1, {.min_dist = r})));
    rate(OF_R(ProgressBar(1, {.interval = r})));
    decay(OF_R(Momentum(1, {.rho = r})));
    decay(OF_R(RMSProp(1, {.rho = r})));
    decay(OF_R(AdaDelta({.rho = r})));
    decay(OF_R(Adam(1, {.beta = {r, 0.5}})));
    decay(OF_R(Lion(1, {.beta = {0.5, r}})));
    decay(OF_R(adjust(state_of(Momentum()), {.rho = r})));
    decay(OF_R(OneCycle(1, 1, {.rise = r})));
    real(above_0, infinite, OF_R(ClipGrad(r)));
    real(above_0, infinite, OF_R(ClipNorm(r)));
    real(1, infinite, OF_R(ClipNorm(1, {.p = r})));
    real(above_0, finite, OF_R(StepDecay(1, 1, {.factor = r})));
    real(above_0, finite, OF_R(ExponentialDecay(1, r)));
    real(above_0, finite, OF_R(OneCycle(1, 1, {.start_divisor = r})));
    real(above_0, finite, OF_R(OneCycle(1, 1, {.end_divisor = r})));
    real(-infinite, infinite, OF_R(EarlyStopping(1, {.init_score = r})));
    real(0, 1, OF_R(loadmodel(x(), x(), {.mix = r})));
    real(above_0, below_1, OF_R(splitobs(x(), {.at = r})));
}

BOOST_AUTO_TEST_CASE(public_fields_are_checked_when_they_are_used) {
    whole(1, 4, OF_N([n] {
              MultiHeadAttention layer(12, {.nheads = 1});
              layer.nheads = n;
              return layer(ones({1, 1, 12}));
          }()));
    whole(1, 4, OF_N([n] {
              GroupNorm layer(12, 1);
              layer.groups = n;
              return layer(ones({1, 12, 5}));
          }()));
    real(0, 1, OF_R([r] {
             Dropout layer(0.5);
             layer.p = r;
             return layer(x());
         }()));
    real(0, 1, OF_R([r] {
             AlphaDropout layer(0.5);
             layer.p = r;
             return layer(x());
         }()));
    real(0, 1, OF_R([r] {
             BatchNorm layer(3);
             layer.momentum = r;
             trainmode(layer);
             return layer(ones({2, 3}));
         }()));
}

BOOST_AUTO_TEST_SUITE_END()
