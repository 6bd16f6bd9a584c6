/* A C program on fluxnn::runtime alone. It runs two of the files in tests/data/files, from that folder. */
#include <fluxnn/runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static void check(int holds, const char* condition) {
    if (!holds) {
        fprintf(stderr, "failed: %s\nthe last error: %s\n", condition, fluxnn_last_error());
        exit(1);
    }
}

/* relu(x (1 2; 3 -4; 0 1)' + (0 1 -9)), for up to 8 rows. */
static void predict(void) {
    fluxnn_model* model = NULL;
    fluxnn_model* copy = NULL;
    fluxnn_port port;
    const fluxnn_shape two_rows = {2, {2, 2}};
    const fluxnn_shape nine_rows = {2, {9, 2}};
    const float x[] = {1, 1, 2, 10};
    const float expected[] = {3, 0, 0, 22, 0, 1};
    float y[6];
    const fluxnn_input input = {x, 4};
    const fluxnn_output output = {y, 6};

    CHECK(fluxnn_open("dense-format-1.fluxnn", NULL, &model) == FLUXNN_OK);
    CHECK(fluxnn_input_count(model) == 1 && fluxnn_output_count(model) == 1 && fluxnn_block_multiple(model) == 0);
    CHECK(fluxnn_describe_input(model, 0, &port) == FLUXNN_OK);
    CHECK(strcmp(port.name, "input") == 0 && port.dtype == FLUXNN_FLOAT32 && port.count == 16 &&
          port.dynamic_axes == 1);
    CHECK(fluxnn_run(model, &input, 1, &output, 1) == FLUXNN_SHAPE_ERROR);
    CHECK(fluxnn_resize(model, &two_rows, 1) == FLUXNN_OK);
    CHECK(fluxnn_resize(model, &nine_rows, 1) == FLUXNN_SHAPE_ERROR && strstr(fluxnn_last_error(), "(9, 2)") != NULL);
    CHECK(fluxnn_describe_output(model, 1, &port) == FLUXNN_ARGUMENT_ERROR);
    CHECK(fluxnn_describe_output(model, 0, &port) == FLUXNN_OK && port.shape.lengths[0] == 2 && port.count == 6);
    CHECK(fluxnn_copy(model, &copy) == FLUXNN_OK);
    fluxnn_close(model);
    CHECK(fluxnn_run(copy, &input, 1, &output, 1) == FLUXNN_OK && memcmp(y, expected, sizeof y) == 0);
    fluxnn_close(copy);
}

/* Each sample plus its two neighbours, at rest after the samples 1 and 2. */
static void stream(void) {
    fluxnn_model* model = NULL;
    fluxnn_port port;
    CHECK(fluxnn_open("sums-format-1.fluxnn", NULL, &model) == FLUXNN_OK);
    CHECK(fluxnn_describe_output(model, 0, &port) == FLUXNN_OK && port.latency == 1 && port.flush_length == 1);
    for (int signal = 0; signal < 2; ++signal) {
        float audio[] = {4, 8, 0};
        const fluxnn_input input = {audio, 2};
        const fluxnn_output output = {audio, 2};
        const fluxnn_output rest = {audio + 2, 1};
        CHECK(fluxnn_run(model, &input, 1, &output, 1) == FLUXNN_OK && fluxnn_flush(model, &rest, 1) == FLUXNN_OK);
        CHECK(audio[0] == 7 && audio[1] == 14 && audio[2] == 12);
        CHECK(fluxnn_run(model, &input, 1, &output, 1) == FLUXNN_OK && fluxnn_reset(model) == FLUXNN_OK);
    }
    fluxnn_close(model);
}

int main(void) {
    fluxnn_model* model = NULL;
    CHECK(fluxnn_open("no such file", NULL, &model) == FLUXNN_FILE_ERROR && model == NULL);
    CHECK(fluxnn_open_bytes("not a model", 11, NULL, &model) == FLUXNN_FILE_ERROR);
    CHECK(fluxnn_open(NULL, NULL, &model) == FLUXNN_ARGUMENT_ERROR);
    CHECK(fluxnn_run(NULL, NULL, 0, NULL, 0) == FLUXNN_ARGUMENT_ERROR);
    predict();
    stream();
    return 0;
}
