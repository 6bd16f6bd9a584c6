/** \file
 * The C interface of fluxnn::runtime, which loads and runs the files that Predictor::save and Streamer::save write.
 *
 *     fluxnn_model* model = NULL;
 *     if (fluxnn_open("model.fluxnn", NULL, &model) != FLUXNN_OK) puts(fluxnn_last_error());
 *     const fluxnn_input input = {pixels, 28 * 28};
 *     const fluxnn_output output = {scores, 10};
 *     fluxnn_run(model, &input, 1, &output, 1);
 *     fluxnn_close(model);
 *
 * One model serves one thread at a time, so give each thread a copy. A call that fails changes nothing. */
#ifndef FLUXNN_RUNTIME_H
#define FLUXNN_RUNTIME_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A saved Predictor or Streamer, with its working memory. */
typedef struct fluxnn_model fluxnn_model;

/** What a call returns. `fluxnn_last_error` tells the cause of any but FLUXNN_OK. */
typedef enum fluxnn_status {
    FLUXNN_OK = 0,             /**< the call succeeded */
    FLUXNN_ARGUMENT_ERROR = 1, /**< a null pointer, a wrong index, or a value that the model refuses */
    FLUXNN_SHAPE_ERROR = 2,    /**< a shape or a count of numbers that the model does not take */
    FLUXNN_FILE_ERROR = 3,     /**< a file that is missing, damaged, or of a later format */
    FLUXNN_SYSTEM_ERROR = 4    /**< any other failure, as when memory runs out */
} fluxnn_status;

/** The type of an array's numbers. A bool takes one byte, which is 0 or 1. */
typedef enum fluxnn_dtype {
    FLUXNN_FLOAT32 = 0, /**< `float` */
    FLUXNN_FLOAT64 = 1, /**< `double` */
    FLUXNN_INT64 = 2,   /**< `int64_t` */
    FLUXNN_UINT8 = 3,   /**< `uint8_t` */
    FLUXNN_BOOL = 4     /**< one byte, which is 0 or 1 */
} fluxnn_dtype;

/** How to open a model. A 0 takes the default. */
typedef struct fluxnn_options {
    int threads;          /**< among which a call is divided, 1 by default. A stream always has one */
    int64_t memory_limit; /**< in bytes, 4 GiB by default. A file that asks for more is refused */
} fluxnn_options;

/** The lengths of up to 8 axes. */
typedef struct fluxnn_shape {
    size_t rank;        /**< the number of axes */
    int64_t lengths[8]; /**< of each axis. Only the first `rank` count */
} fluxnn_shape;

/** One of a model's inputs or outputs. */
typedef struct fluxnn_port {
    const char* name;      /**< the input's or output's name, valid until the model is closed */
    fluxnn_dtype dtype;    /**< the type of its numbers */
    fluxnn_shape shape;    /**< as `fluxnn_resize` has left it, and at first the longest */
    size_t count;          /**< how many numbers that shape holds */
    unsigned dynamic_axes; /**< bit i is set if axis i of an input may be shorter, or is a stream's time */
    int64_t latency;       /**< for a stream's output, the time steps of zeros that come before it; else 0 */
    int64_t flush_length;  /**< for a stream's output, the time steps that `fluxnn_flush` writes; else 0 */
} fluxnn_port;

/** Row-major numbers of the input's type, and how many there are. */
typedef struct fluxnn_input {
    const void* data; /**< the first number. It may be null only if there are none */
    size_t count;     /**< of numbers, not of bytes */
} fluxnn_input;

/** Room for an output's numbers, which may be the memory of an input. */
typedef struct fluxnn_output {
    void* data;   /**< where the first number goes. It may be null only if there are none */
    size_t count; /**< of numbers, not of bytes */
} fluxnn_output;

/** Loads a file, whose path is UTF-8. `options` may be null. On failure, `*model` is null. */
fluxnn_status fluxnn_open(const char* path, const fluxnn_options* options, fluxnn_model** model);
/** Loads a file's bytes, which may be freed afterwards. */
fluxnn_status fluxnn_open_bytes(const void* bytes, size_t size, const fluxnn_options* options, fluxnn_model** model);
/** Makes a model that shares the weights, and goes on from the same state. */
fluxnn_status fluxnn_copy(const fluxnn_model* model, fluxnn_model** copy);
/** Frees a model, unless it is null. */
void fluxnn_close(fluxnn_model* model);

/** The cause of the calling thread's latest failure, in UTF-8. It stays valid until that thread's next. */
const char* fluxnn_last_error(void);

/** How many inputs the model has, or 0 if it is null. */
size_t fluxnn_input_count(const fluxnn_model* model);
/** How many outputs the model has, or 0 if it is null. */
size_t fluxnn_output_count(const fluxnn_model* model);
/** Gives an input's name, type and shape. */
fluxnn_status fluxnn_describe_input(const fluxnn_model* model, size_t index, fluxnn_port* port);
/** Gives an output's name, type and shape. */
fluxnn_status fluxnn_describe_output(const fluxnn_model* model, size_t index, fluxnn_port* port);

/** Sets a shape for each of a Predictor's inputs. The outputs' follow. It may allocate. */
fluxnn_status fluxnn_resize(fluxnn_model* model, const fluxnn_shape* shapes, size_t count);
/** Runs the model. A stream takes any block up to the longest. With one thread, it neither allocates nor locks. */
fluxnn_status fluxnn_run(fluxnn_model* model, const fluxnn_input* inputs, size_t input_count,
                         const fluxnn_output* outputs, size_t output_count);

/** What the length of a stream's every block is a multiple of, or 0 for a model that is no stream. */
int64_t fluxnn_block_multiple(const fluxnn_model* model);
/** Returns a stream to its rest state. It does nothing to a Predictor. */
fluxnn_status fluxnn_reset(fluxnn_model* model);
/** Makes a stream's present state the one that `fluxnn_reset` returns to. */
fluxnn_status fluxnn_set_rest_state(fluxnn_model* model);
/** Ends a stream's signal, writes the last `flush_length` steps of each output, and resets. */
fluxnn_status fluxnn_flush(fluxnn_model* model, const fluxnn_output* outputs, size_t output_count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
