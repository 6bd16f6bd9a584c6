// The module that trains a network, with the whole library. training.js runs it in a worker.
#include <fluxnn/fluxnn.hpp>

#include <cstdint>
#include <span>
#include <string>

using namespace fluxnn;

namespace {

/// Tells the page a step's number, the count of steps, and the step's loss.
using OnStep = void (*)(int step, int steps, double loss);
/// Tells the page the share of the held-out images that the network gets right.
using OnAccuracy = void (*)(double accuracy);

constexpr int epochs = 10;
constexpr int steps_between_tests = 50;

LabelledImages from_bytes(const std::uint8_t* pixels, const std::uint8_t* labels, int count) {
    return {tensor({count, 1, 28, 28}, std::span(pixels, count * 28 * 28)) / 255,
            tensor<std::int64_t>({count}, std::span(labels, count))};
}

double accuracy_on(const Chain& model, const LabelledImages& data) {
    double right = 0;
    for (const auto& [x, y] : DataLoader(data, {.batchsize = 100})) {
        right += accuracy(model(x), y) * static_cast<double>(y.size());
    }
    return right / static_cast<double>(data.labels.size());
}

void run(const LabelledImages& training, const LabelledImages& held_out, OnStep on_step, OnAccuracy on_accuracy) {
    const Chain model{
        Conv({3, 3}, {1, 8}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        Conv({3, 3}, {8, 16}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        flatten,
        Dense({16 * 7 * 7, 10}),
    };
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); };
    TrainStep step(loss, model, setup(Adam(2e-3), model));
    const DataLoader batches(training, {.batchsize = 32, .shuffle = true});

    const int steps = epochs * static_cast<int>(batches.size());
    int done = 0;
    on_accuracy(accuracy_on(model, held_out));
    for (int epoch = 0; epoch < epochs; ++epoch) {
        for (const auto& [x, y] : batches) {
            on_step(++done, steps, step(x, y).item<double>());
            if (done % steps_between_tests == 0 || done == steps) {
                on_accuracy(accuracy_on(model, held_out));
            }
        }
    }
}

}  // namespace

/// Trains a new network on images of 28 x 28 bytes. It returns null, or the message of an error.
extern "C" const char* train_network(const std::uint8_t* pixels, const std::uint8_t* labels, int count,
                                     const std::uint8_t* held_out_pixels, const std::uint8_t* held_out_labels,
                                     int held_out_count, std::uint32_t random_seed, OnStep on_step,
                                     OnAccuracy on_accuracy) {
    static std::string message;
    try {
        seed(random_seed);
        run(from_bytes(pixels, labels, count), from_bytes(held_out_pixels, held_out_labels, held_out_count), on_step,
            on_accuracy);
        return nullptr;
    } catch (const std::exception& error) {
        message = error.what();
        return message.c_str();
    }
}
