#include <fluxnn/runtime.h>
#include <fluxnn/internal/engine.hpp>

using namespace fluxnn;
using namespace fluxnn::detail;

struct fluxnn_model {
    explicit fluxnn_model(std::unique_ptr<Engine> own) : engine(std::move(own)) {
        given.reserve(engine->inputs.size());
        wanted.reserve(engine->outputs.size());
    }

    std::unique_ptr<Engine> engine;
    StreamEngine* stream = dynamic_cast<StreamEngine*>(engine.get());
    std::vector<NumberSpan<const void>> given;  ///< room for a call's arrays, so that it need not allocate
    std::vector<NumberSpan<void>> wanted;
};

namespace {

static_assert(FLUXNN_BOOL == static_cast<int>(DType::boolean) && FLUXNN_INT64 == static_cast<int>(DType::int64));

/// Without a destructor, which would keep the library from being unloaded.
thread_local std::array<char, 1024> last_error{};

fluxnn_status failed(fluxnn_status status, std::string_view cause) {
    std::size_t size = std::min(cause.size(), last_error.size() - 1);
    while (size > 0 && size < cause.size() && (cause[size] & 0xC0) == 0x80) {
        --size;  // not in the middle of a character
    }
    last_error[cause.copy(last_error.data(), size)] = '\0';
    return status;
}

fluxnn_status guarded(FunctionRef<void()> work) noexcept {
    try {
        work();
        return FLUXNN_OK;
    } catch (const ArgumentError& error) {
        return failed(FLUXNN_ARGUMENT_ERROR, error.what());
    } catch (const ShapeError& error) {
        return failed(FLUXNN_SHAPE_ERROR, error.what());
    } catch (const FileError& error) {
        return failed(FLUXNN_FILE_ERROR, error.what());
    } catch (const std::exception& error) {
        return failed(FLUXNN_SYSTEM_ERROR, error.what());
    }
}

template <class T>
T& present(T* pointer, const char* what) {
    if (pointer == nullptr) {
        throw ArgumentError("fluxnn", text(what, " is null"));
    }
    return *pointer;
}

StreamEngine& stream_of(fluxnn_model* model) {
    if (present(model, "the model").stream == nullptr) {
        throw ArgumentError("fluxnn", "the model is no stream");
    }
    return *model->stream;
}

void check_count(const char* kind, std::size_t expected, std::size_t got) {
    if (expected != got) {
        throw ArgumentError("fluxnn", text("expected a count of ", expected, " for the ", kind, ", got ", got));
    }
}

template <class Array, class Data>
void take_arrays(const char* kind, const Array* arrays, std::size_t count, const std::vector<Port>& ports,
                 std::vector<NumberSpan<Data>>& numbers) {
    check_count(kind, ports.size(), count);
    numbers.clear();
    for (const Array& array : std::span(&present(arrays, "a list of arrays"), count)) {
        if (array.data == nullptr && array.count > 0) {
            throw ArgumentError("fluxnn", text("one of the ", kind, " is null"));
        }
        numbers.emplace_back(array.data, Integer(array.count).value, ports[numbers.size()].dtype);
    }
}

fluxnn_status open(const fluxnn_options* given, fluxnn_model** model, FunctionRef<Input()> input) {
    return guarded([&] {
        present(model, "the place for the model") = nullptr;
        const fluxnn_options options = given != nullptr ? *given : fluxnn_options{};
        *model = new fluxnn_model(load_engine(input(), options.threads != 0 ? options.threads : 1,
                                              options.memory_limit != 0 ? options.memory_limit : usual_memory_limit));
    });
}

fluxnn_port described(const char* kind, const std::vector<Port>& ports, std::size_t index) {
    if (index >= ports.size()) {
        throw ArgumentError("fluxnn", text("there is no ", kind, ' ', index, " among the model's ", ports.size()));
    }
    fluxnn_port port{};
    port.dtype = static_cast<fluxnn_dtype>(ports[index].dtype);
    port.shape.rank = ports[index].shape.size();
    std::ranges::copy(ports[index].shape, std::begin(port.shape.lengths));
    port.count = ports[index].count;
    return port;
}

}  // namespace

fluxnn_status fluxnn_open(const char* path, const fluxnn_options* options, fluxnn_model** model) {
    return open(options, model, [&] {
        return Input(std::filesystem::path(reinterpret_cast<const char8_t*>(&present(path, "the path"))));
    });
}

fluxnn_status fluxnn_open_bytes(const void* bytes, size_t size, const fluxnn_options* options, fluxnn_model** model) {
    return open(options, model, [&] {
        return Input(std::span(&present(static_cast<const std::byte*>(bytes), "the pointer to the bytes"), size));
    });
}

fluxnn_status fluxnn_copy(const fluxnn_model* model, fluxnn_model** copy) {
    return guarded([&] {
        present(copy, "the place for the copy") = nullptr;
        *copy = new fluxnn_model(present(model, "the model").engine->clone());
    });
}

void fluxnn_close(fluxnn_model* model) { delete model; }
const char* fluxnn_last_error() { return last_error.data(); }
size_t fluxnn_input_count(const fluxnn_model* model) { return model != nullptr ? model->engine->inputs.size() : 0; }
size_t fluxnn_output_count(const fluxnn_model* model) { return model != nullptr ? model->engine->outputs.size() : 0; }

fluxnn_status fluxnn_describe_input(const fluxnn_model* model, size_t index, fluxnn_port* port) {
    return guarded([&] {
        const Engine& engine = *present(model, "the model").engine;
        present(port, "the port") = described("input", engine.inputs, index);
        const ModelInput& input = engine.model->inputs[index];
        port->name = input.name.c_str();
        for (Index axis = 0; axis < input.lengths.size(); ++axis) {
            port->dynamic_axes |= input.lengths[axis] != ModelInput::fixed ? 1U << axis : 0;
        }
    });
}

fluxnn_status fluxnn_describe_output(const fluxnn_model* model, size_t index, fluxnn_port* port) {
    return guarded([&] {
        const Engine& engine = *present(model, "the model").engine;
        present(port, "the port") = described("output", engine.outputs, index);
        port->name = engine.model->output_names[index].c_str();
        if (engine.model->stream) {
            const StreamOutput& output = engine.model->stream->outputs[index];
            port->dynamic_axes = 1U << output.axis;
            port->latency = output.latency;
            port->flush_length = output.flush_length;
        }
    });
}

fluxnn_status fluxnn_resize(fluxnn_model* model, const fluxnn_shape* shapes, size_t count) {
    return guarded([&] {
        Engine& engine = *present(model, "the model").engine;
        check_count("shapes", engine.inputs.size(), count);
        std::vector<Shape> all;
        for (const fluxnn_shape& shape : std::span(&present(shapes, "the list of shapes"), count)) {
            if (shape.rank > std::size(shape.lengths)) {
                throw ShapeError("fluxnn", text("a shape has at most ", max_rank, " axes, got ", shape.rank));
            }
            std::copy_n(std::begin(shape.lengths), shape.rank, std::back_inserter(all.emplace_back()));
        }
        engine.resize(all);
    });
}

fluxnn_status fluxnn_run(fluxnn_model* model, const fluxnn_input* inputs, size_t input_count,
                         const fluxnn_output* outputs, size_t output_count) {
    return guarded([&] {
        Engine& engine = *present(model, "the model").engine;
        take_arrays("inputs", inputs, input_count, engine.inputs, model->given);
        take_arrays("outputs", outputs, output_count, engine.outputs, model->wanted);
        engine.run(model->given, model->wanted);
    });
}

int64_t fluxnn_block_multiple(const fluxnn_model* model) {
    return model != nullptr && model->stream != nullptr ? model->stream->unit() : 0;
}

fluxnn_status fluxnn_reset(fluxnn_model* model) {
    return guarded([&] { present(model, "the model").stream != nullptr ? model->stream->reset() : void(); });
}

fluxnn_status fluxnn_set_rest_state(fluxnn_model* model) {
    return guarded([&] { stream_of(model).set_rest_state(); });
}

fluxnn_status fluxnn_flush(fluxnn_model* model, const fluxnn_output* outputs, size_t output_count) {
    return guarded([&] {
        StreamEngine& stream = stream_of(model);
        take_arrays("outputs", outputs, output_count, stream.outputs, model->wanted);
        stream.flush(model->wanted);
    });
}
