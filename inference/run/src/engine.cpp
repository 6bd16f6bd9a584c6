#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/engine.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/transformed.hpp>

namespace fluxnn::detail {

Memory::Memory(Index bytes)
    : size_(bytes),
      storage_(std::make_unique<Storage>(backend(Device::cpu()).allocator(), bytes)),
      data_(static_cast<std::byte*>(storage_->block.pointer)) {
    std::fill_n(data_, size_, std::byte{0});
}

Memory::Memory(const Memory& other) : Memory(other.size_) { std::copy_n(other.data_, size_, data_); }

Engine::Engine(const char* name, std::shared_ptr<const SavedModel> model) : name(name), model(std::move(model)) {
    for (const ModelInput& input : this->model->inputs) {
        inputs.emplace_back(input.shape, input.dtype);
    }
}

void Engine::refuse_arrays(const char* kind, std::size_t expected, std::size_t got) const {
    throw ArgumentError(name, text("expected ", expected, ' ', kind, expected == 1 ? "" : "s", ", got ", got));
}

void Engine::refuse_type(const char* kind, std::size_t index, DType expected, DType got) const {
    throw ArgumentError(name, text(kind, ' ', index, " is planned as ", expected, ", got ", got));
}

void Engine::refuse_count(const char* kind, std::size_t index, const Shape& expected, Index got) const {
    throw ShapeError(name, text(kind, ' ', index, " has shape ", expected, ", which is ", element_count(expected),
                                " numbers; got ", got));
}

void Engine::check_ports(const Graph& graph, const std::vector<Port>& takes, std::size_t results) const {
    const auto fits = [](const Tensor& x, const Port& port) {
        return !x.is_none() && x.dtype() == port.dtype && x.shape() == port.shape;
    };
    if (!std::ranges::equal(graph.inputs, takes, fits) || graph.outputs.size() != results ||
        std::ranges::any_of(graph.outputs, &Tensor::is_none)) {
        model->refuse("a graph does not have the model's inputs and outputs");
    }
}

std::pair<std::vector<Tensor>, std::vector<NumberSpan<void>>> room_for_outputs(const std::vector<Port>& ports) {
    std::vector<Tensor> tensors =
        transformed(ports, [](const Port& port) { return empty(port.shape, port.dtype, Device::cpu()); });
    std::vector<NumberSpan<void>> memory =
        transformed(tensors, [](const Tensor& y) { return NumberSpan<void>(memory_of(y), y.size(), y.dtype()); });
    return {std::move(tensors), std::move(memory)};
}

std::vector<Tensor> Engine::apply(const std::vector<Tensor>& tensors) {
    std::vector<Tensor> held;
    std::vector<NumberSpan<const void>> given;
    for (const Tensor& x : tensors) {
        check_readable(name, x);
        held.push_back(dense(x.device() == Device::cpu() ? x : copy_to_device(x, Device::cpu())));
        given.emplace_back(memory_to_read(held.back()), x.size(), x.dtype());
    }
    check_types("input", Inputs(given), inputs);
    std::vector<Tensor> results;
    with_shapes(transformed(tensors, &Tensor::shape), [&](const std::vector<Port>& ports) {
        auto [made, wanted] = room_for_outputs(ports);
        run_checked(given, wanted, true);
        results = std::move(made);
    });
    return results;
}

Shape StreamEngine::flush_shape(std::size_t output) const {
    const StreamOutput& own = model->stream->outputs[output];
    return with_length(outputs[output].shape, own.axis, own.flush_length);
}

std::vector<Tensor> StreamEngine::flush_to_tensors() {
    std::vector<Port> ports;
    ports.reserve(outputs.size());
    for (const Port& port : outputs) {
        ports.emplace_back(flush_shape(ports.size()), port.dtype);
    }
    auto [results, wanted] = room_for_outputs(ports);
    flush(wanted);
    return results;
}

std::vector<Tensor> StreamEngine::run_whole(const std::vector<Tensor>& signals, Index block) {
    const auto time_of = [&](std::size_t i) { return model->inputs[i].time_axis(); };
    const Index length = signals[0].rank() > time_of(0) ? signals[0].shape()[time_of(0)] : 0;
    for (std::size_t i = 0; i < signals.size(); ++i) {
        if (signals[i].shape() != with_length(inputs[i].shape, time_of(i), length) || length % unit() != 0) {
            throw ShapeError(name, text("expected input ", i, " to be like ", inputs[i].shape,
                                        ", with one length of time for all inputs that is a multiple of ", unit(),
                                        ", got ", signals[i].shape()));
        }
    }
    std::vector<std::vector<Tensor>> parts;
    for (Index done = 0; done < length; done += block) {
        std::vector<Tensor> blocks;
        blocks.reserve(signals.size());
        for (const Tensor& x : signals) {
            blocks.push_back(sliced_view(x, time_of(blocks.size()), done, std::min(block, length - done)));
        }
        parts.push_back(apply(blocks));
    }
    parts.push_back(flush_to_tensors());
    std::vector<Tensor> results;
    for (const auto& [axis, latency, flush_length] : model->stream->outputs) {
        const auto own = transformed(parts, [&](const std::vector<Tensor>& part) { return part[results.size()]; });
        Index all = 0;
        std::ranges::for_each(own, [&, time = axis](const Tensor& part) { all += part.shape()[time]; });
        const Tensor whole = emitted("cat", op::Concatenate{axis},
                                     empty(with_length(own[0].shape(), axis, all), own[0].dtype(), Device::cpu()), own);
        results.push_back(sliced_view(whole, axis, std::min(latency, all), std::max<Index>(all - latency, 0)));
    }
    return results;
}

std::unique_ptr<Engine> start_engine(const ModelFile& file, int threads) {
    try {
        return file.model->stream ? stream_engine(file) : predictor_engine(file, threads);
    } catch (const ShapeError& error) {
        file.model->refuse(error.what());
    } catch (const ArgumentError& error) {
        file.model->refuse(error.what());
    }
}

std::unique_ptr<Engine> load_engine(const Input& input, int threads, Index memory_limit) {
    if (threads < 1) {
        throw ArgumentError("load", text("threads must be at least 1, got ", threads));
    }
    std::unique_ptr<Engine> engine;
    allocating(input.name(),
               [&] { run_aside([&] { engine = start_engine(read_model(input, memory_limit), threads); }); });
    return engine;
}

std::unique_ptr<Engine> load_engine(const Input& input, int threads, Index memory_limit, bool is_stream) {
    std::unique_ptr<Engine> engine = load_engine(input, threads, memory_limit);
    if (engine->model->stream.has_value() != is_stream) {
        input.fail("it holds a ", engine->name, ". Load it with ", engine->name, "::load.");
    }
    return engine;
}

}  // namespace fluxnn::detail
