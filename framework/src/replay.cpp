#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/replay.hpp>

#include "backends.hpp"

namespace fluxnn::detail {
namespace {

class Recording;
thread_local Recording* under_way = nullptr;

/// One step as a graph, with the tensors through which each replay gets its arguments and gives its results.
class Recording {
public:
    Recording(Device device, std::span<const Tensor> arguments, Replayer::Step step)
        : device_(device), lasting_memory_(backend(device).allocator()) {
        for (const Tensor& argument : arguments) {
            inputs_.push_back(argument.is_none() ? argument : empty_like(argument));
        }
        const Index host_values = thread_counts.host_values;
        const std::unique_ptr<Recording, void (*)(Recording*)> scope(under_way = this,
                                                                     [](Recording*) { under_way = nullptr; });
        graph_ = capture_graph(device, [&] {
            outputs_ = step(inputs_);
            if (thread_counts.host_values != host_values) {
                throw Unrecordable("it took values from the host");
            }
        });
    }

    std::vector<Tensor> replay(std::span<const Tensor> arguments) {
        std::vector<Tensor> results;  // first, so that running out of memory changes nothing
        results.reserve(outputs_.size());
        for (const Tensor& output : outputs_) {
            results.push_back(output.is_none() ? output : empty_like(output));
        }
        copy_all(inputs_, arguments);
        for (const Generator& generator : generators_) {
            const Rng::State state = generator.rng.advance(generator.draws);
            backend(device_).upload(generator.base, &state);
        }
        graph_->launch();
        ++thread_counts.replays;
        copy_all(results, outputs_);
        return results;
    }

    /// Makes the draw count from the state that the generator has at each replay.
    void defer(RandomDraw& draw, const Rng& rng) {
        auto generator = std::ranges::find(generators_, rng, &Generator::rng);
        if (generator == generators_.end()) {
            // Not in the graph's own memory, which its earlier kernels may use for something else.
            auto storage = std::make_shared<Storage>(lasting_memory_, sizeof(Rng::State));
            const Tensor base = wrap_storage(std::move(storage), {2}, DType::int64, device_, Layout::channels_first);
            generator = generators_.insert(generator, {rng, base});
        }
        draw.state = {0, generator->draws++};
        draw.base = generator->base;
    }

    Device device() const { return device_; }

private:
    struct Generator {
        Rng rng;
        Tensor base;
        std::uint64_t draws = 0;
    };

    static void copy_all(std::span<const Tensor> destinations, std::span<const Tensor> sources) {
        for (std::size_t i = 0; i < sources.size(); ++i) {
            if (!sources[i].is_none()) {
                copyto(destinations[i], sources[i]);
            }
        }
    }

    Device device_;
    std::shared_ptr<CachingAllocator> lasting_memory_;
    std::vector<Tensor> inputs_;
    std::vector<Tensor> outputs_;
    std::vector<Generator> generators_;
    std::unique_ptr<Graph> graph_;
};

bool all_on(Device device, std::span<const Tensor> tensors) {
    return std::ranges::all_of(tensors, [&](const Tensor& x) { return x.is_none() || x.device() == device; });
}

std::uint64_t overwrites_of(std::span<const Tensor> tensors) {
    std::uint64_t total = 0;
    for (const Tensor& x : tensors) {
        total += version_of(x);
    }
    return total;
}

void add_to_key(std::vector<Index>& key, const Tensor& argument) {
    key.push_back(argument.is_none() ? -1 : argument.rank());
    if (!argument.is_none()) {
        key.insert(key.end(), argument.shape().begin(), argument.shape().end());
        key.insert(key.end(), {static_cast<Index>(argument.dtype()), static_cast<Index>(argument.layout())});
    }
}

}  // namespace

struct Replayer::Kind {
    std::vector<Index> key;
    bool rehearsed = false;  ///< the last plain run did nothing that a replay would miss
    int attempts_left = 2;
    std::unique_ptr<Recording> recording{};

    /// Nothing runs during a recording, so one that fails leaves the step still to be done.
    void try_to_record(Device device, std::span<const Tensor> arguments, Step step) {
        while (!recording && rehearsed && attempts_left > 0) {
            try {
                recording = std::make_unique<Recording>(device, arguments, step);
            } catch (const OutOfMemory&) {
                --attempts_left;
                release_cached_memory(device);
            } catch (const Unrecordable&) {
                --attempts_left;
                rehearsed = false;
            }
        }
    }
};

Replayer::Replayer() = default;
Replayer::~Replayer() = default;

Replayer::Kind& Replayer::kind_for(std::vector<Index> key) {
    const auto found = std::ranges::find(kinds_, key, &Kind::key);
    if (found != kinds_.end()) {
        kinds_.splice(kinds_.begin(), kinds_, found);
        return kinds_.front();
    }
    if (kinds_.size() == capacity) {
        kinds_.pop_back();
    }
    return kinds_.emplace_front(Kind{std::move(key)});
}

std::vector<Tensor> Replayer::run(Device device, std::vector<Index> key, std::span<const Tensor> arguments, Step step) {
    if (device.kind() != Device::Kind::cuda || under_way != nullptr || !all_on(device, arguments)) {
        return step(arguments);
    }
    key.insert(key.end(), {static_cast<Index>(key.size()), device.index(), stream_number(device), Index{tf32_allowed()},
                           Index{determinism_required()}});
    for (const Tensor& argument : arguments) {
        add_to_key(key, argument);
    }
    Kind& kind = kind_for(std::move(key));
    kind.try_to_record(device, arguments, step);
    if (kind.recording) {
        try {
            return kind.recording->replay(arguments);
        } catch (const OutOfMemory&) {
            kind.recording.reset();
            --kind.attempts_left;
        }
    }
    const Index host_values = thread_counts.host_values;
    const std::uint64_t overwrites = overwrites_of(arguments);
    std::vector<Tensor> results;
    try {
        results = step(arguments);
    } catch (const OutOfMemory&) {
        kinds_.clear();  // the step may be half done, so it is for the caller to try again, with this memory back
        throw;
    }
    kind.rehearsed =
        thread_counts.host_values == host_values && overwrites_of(arguments) == overwrites && all_on(device, results);
    return results;
}

void take_draw(RandomDraw& draw, const Rng& rng, Device device) {
    if (under_way != nullptr && under_way->device() == device) {
        under_way->defer(draw, rng);
        return;
    }
    draw.state = rng.advance();
    --thread_counts.host_values;  // this is the one use of a generator that a recording does repeat
}

}  // namespace fluxnn::detail
