// The module that runs a saved model. It needs only fluxnn::runtime. After a failure, call fluxnn_last_error.
#include <fluxnn/runtime.h>

extern "C" {

/// The model in a file's bytes, or null.
fluxnn_model* open_model(const void* bytes, size_t size) {
    fluxnn_model* model = nullptr;
    fluxnn_open_bytes(bytes, size, nullptr, &model);
    return model;
}

/// From 28 x 28 pixels in [0, 1] to 10 probabilities. It returns whether it succeeded.
bool classify(fluxnn_model* model, const float* pixels, void* probabilities) {
    const fluxnn_input input = {pixels, 28 * 28};
    const fluxnn_output output = {probabilities, 10};
    return fluxnn_run(model, &input, 1, &output, 1) == FLUXNN_OK;
}
}
