// Writing a thread's ops down as a graph. A step's are held back, to run later as a plan. A listener's go on their way.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/flat_index.hpp>
#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/spare_blocks.hpp>

#include <unordered_set>

namespace fluxnn::detail {

/// The one recorder. Its two users differ in how they tell which buffer a tensor lies in.
class Recorder {
public:
    Device device() const { return device_; }
    std::size_t op_count() const { return packed_.calls.size(); }

protected:
    /// What a buffer stands for.
    struct Source {
        Storage* address = nullptr;
        std::weak_ptr<Storage> weak{};  ///< so that ops still see who else holds a tensor
        std::shared_ptr<Storage> held{};
        Index first_byte = 0;
        bool used = false;
        bool written = false;  ///< of a family
        bool counts_positions = false;
    };

    void clear();
    std::int32_t add_buffer(PackedGraph::Buffer buffer, Source source);

    /// Each op's outputs come first, then its inputs, and then the op itself.
    void add_operand(const Tensor& x, std::int32_t buffer);
    void add_none() { packed_.operands.push_back(std::bit_cast<Index>(PackedGraph::Header{-1, 0, {}, {}})); }
    void add_op(const OpCall& call, const Op& op, std::size_t inputs) {
        packed_.calls.push_back({call.name, op, static_cast<std::uint32_t>(call.outputs.size()),
                                 static_cast<std::uint32_t>(inputs), context.phase});
    }

    Device device_;
    PackedGraph packed_;
    std::vector<Source> sources_;  ///< for each buffer
    FlatIndex places_;             ///< of buffers, their families, and numbers
};

/// What one run of a plan works on.
struct Bindings {
    std::vector<std::byte*> addresses;  ///< for each buffer that is not inner
    std::vector<std::uint64_t> numbers;
    std::vector<std::int32_t> completed;  ///< a run that throws lists here the kept buffers that have their values
    std::int32_t failed_op = -1;          ///< and says which op it was

    void* address(Role role, std::int32_t binding) {
        return role == Role::numbers ? static_cast<void*>(numbers.data()) : addresses[binding];
    }
};

/// While it is active, the calling thread's new tensors on its device get no memory, and their ops do not run.
class DeferredCapture : public Recorder {
public:
    /// Runs what was captured. False if the rest of the function should run op by op.
    using Run = FunctionRef<bool(const PackedGraph&, Bindings&)>;

    /// Captures `work`, and hands what there is to `run` at the end, or sooner if the host needs a value.
    /// Unless `work` is pure, it may change borrowed memory at any time, so an op on that runs as soon as it is added.
    void capture(Device device, FunctionRef<void()> work, bool is_pure, Run run);

    /// Captures `work` on the CPU in one piece, for a frozen plan, and hands it to `take`. New tensors get values only
    /// if that lists them as completed.
    void capture_whole(FunctionRef<void()> work, Run take);
    bool is_whole() const { return whole_; }
    SpareBlocks& spares() { return spares_; }

    std::shared_ptr<Storage> new_storage(Index bytes);
    void add(const OpCall& call);
    /// Whether an op that has yet to run gives it its values.
    bool will_write(Storage& storage);
    /// Makes the memory safe for the host to use now.
    void settle(Storage& storage, bool only_to_read);
    void flush();

private:
    void start(Device device);
    void restart();
    void check_freezable(const OpCall& call) const;
    void bind();
    void join_borrowed_views();
    void take_back_unfilled();
    void name_layer(Error& error) const;
    std::int32_t own_buffer(const Storage& storage) const;
    std::int32_t outside_buffer(const TensorData& data);
    void add_tensor(const Tensor& x, bool written);
    void add_numbers(Index place, DType dtype, Index count);
    Index place_of(Scalar number, DType dtype);

    SpareBlocks spares_;
    Backend* backend_ = nullptr;
    const Run* run_ = nullptr;
    bool whole_ = false;
    bool is_pure_ = true;
    bool has_borrowed_ = false;
    Bindings bindings_;
    std::vector<std::pair<std::size_t, std::string>> layers_;  ///< of the ops that have yet to check their indices
};

/// Hears the calling thread's ops on one device, from its construction until `finish`. Listeners nest.
///
///     Listener listener(Device::shape_only());
///     const Tensor y = model(x);
///     const Graph graph = listener.finish({x}, {y});
class Listener : public Recorder {
public:
    /// May emit other ops in place of one, and then returns true. It may also throw.
    using Rewrite = std::function<bool(const OpCall&)>;

    /// If it is `muted`, the ops go no further, and their results hold garbage. Inner listeners inherit `rewrite`.
    explicit Listener(Device device, bool muted = false, Rewrite rewrite = {});
    ~Listener() { context.listener = outer_; }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;

    /// Each buffer from outside has its source. So has each new one with data that somebody still holds.
    Graph finish(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);
    /// False if the graph is not all that happened: the host touched a value, or another device took part.
    bool heard_everything() const { return heard_everything_; }
    /// Each generator that was drawn from, once for each draw.
    const std::vector<Rng>& draws() const { return draws_; }

    // The framework calls these four on the innermost listener, which tells the others.

    /// False if the op should not run.
    bool hear(const OpCall& call);
    void note_storage(const std::shared_ptr<Storage>& storage, Index bytes);
    void note_host_access();
    void note_draws(const Rng& rng, std::uint64_t count);

private:
    void add(const OpCall& call);
    void add_on_shapes(const OpCall& call);
    void watch_constants(const OpCall& call);
    std::int32_t buffer_for(const Tensor& x);
    std::int32_t new_value(const Tensor& y);

    Listener* outer_;
    bool muted_;
    Rewrite rewrite_;
    bool heard_everything_ = true;
    std::vector<Rng> draws_;
    std::vector<std::pair<std::int32_t, Tensor>> outside_;  ///< on shapes: the buffers from outside, with their sources
    std::unordered_set<const Storage*> constants_;          ///< the storages of those that have data
    std::vector<std::weak_ptr<Storage>> positions_;         ///< storages that were computed from an `arange`
};

/// Computes the values of a storage that was to be made when read.
void make_values(Storage& storage);

/// False for a storage that a step has yet to fill.
inline bool has_values(Storage& storage) {
    if (storage.recipe) [[unlikely]] {
        make_values(storage);
    }
    return storage.block.pointer != nullptr;
}

/// For a tensor that has no memory, and will get none from the calling thread.
[[noreturn]] void throw_no_values();

/// Whether the host may look at values to check them. If not, the ops that use them check them as they run.
inline bool may_peek() {
    return (context.deferred == nullptr || !context.deferred->is_whole()) &&
           (context.listener == nullptr || context.listener->device() == Device::shape_only());
}

}  // namespace fluxnn::detail
