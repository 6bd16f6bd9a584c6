#include <fluxnn/anomaly.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/on_exit.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/running_layer.hpp>

#include <bit>
#include <cstring>

namespace fluxnn::detail {
namespace {

FlatIndex::Key number_key(std::uint64_t bits) { return {0, bits}; }

/// Nothing is known of where borrowed memory lies, so all of it is one family.
FlatIndex::Key family_key(const Storage& storage) {
    return {storage.is_borrowed() ? 1 : reinterpret_cast<std::uintptr_t>(&storage), ~std::uint64_t{0}};
}

}  // namespace

SpareBlocks* spare_blocks() { return context.deferred != nullptr ? &context.deferred->spares() : nullptr; }

void throw_no_values() {
    throw NoValuesError("Tensor",
                        "this tensor was made inside a TrainStep that has not run yet, or that failed, so it has no "
                        "values. To share one with another thread during the step, call allow_planning(false).");
}

void Recorder::clear() {
    packed_.operands.clear();
    packed_.calls.clear();
    packed_.buffers.assign(1, {Role::numbers, 0});
    sources_.clear();
    sources_.emplace_back();
    places_.clear();
}

std::int32_t Recorder::add_buffer(PackedGraph::Buffer buffer, Source source) {
    packed_.buffers.push_back(buffer);
    sources_.push_back(std::move(source));
    return static_cast<std::int32_t>(sources_.size() - 1);
}

void Recorder::add_operand(const Tensor& x, std::int32_t buffer) {
    std::vector<Index>& words = packed_.operands;
    const TensorData& data = x.data();
    const auto rank = static_cast<std::uint16_t>(data.shape.size());
    words.push_back(std::bit_cast<Index>(PackedGraph::Header{buffer, rank, data.dtype, data.layout}));
    words.push_back(data.offset - (sources_[buffer].first_byte >> std::countr_zero(element_bytes(data.dtype))));
    for (std::size_t axis = 0; axis < rank; ++axis) {
        words.push_back(data.shape.begin()[axis]);
        words.push_back(data.strides.begin()[axis]);
    }
}

void DeferredCapture::start(Device device) {
    device_ = device;
    backend_ = &detail::backend(device);
    restart();
    context.deferred = this;
}

void DeferredCapture::capture_whole(FunctionRef<void()> work, Run take) {
    const DetectAnomaly no_values_to_look_at(false);
    whole_ = true;
    start(Device::cpu());
    const OnExit end([&] {
        context.deferred = nullptr;
        take_back_unfilled();
    });
    work();
    context.deferred = nullptr;
    bind();
    take(packed_, bindings_);
}

void DeferredCapture::check_freezable(const OpCall& call) const {
    const auto* attend = call.as<op::Attend>();
    if ((call.as<op::Random>() != nullptr && call.inputs.size() == 0) || (attend != nullptr && attend->dropout > 0)) {
        throw ArgumentError(call.name, "a model that cannot be saved cannot draw random numbers in test mode");
    }
    for (const Tensor& y : call.outputs) {
        if (!y.is_none() && has_data(y) && has_values(*y.data().storage)) {
            throw ArgumentError(call.name,
                                "a model that reads a value, or writes to a tensor of its own, in test mode cannot be "
                                "planned once. Choose with `where`, and pass a state in and out as tensors.");
        }
    }
}

void DeferredCapture::capture(Device device, FunctionRef<void()> work, bool is_pure, Run run) {
    run_ = &run;
    is_pure_ = is_pure;
    start(device);
    const OnExit end([] { context.deferred = nullptr; });
    try {
        work();
    } catch (...) {
        run_captured_ops();  // whatever came before the error has its effects, and its own errors
        throw;
    }
    run_captured_ops();
}

void DeferredCapture::restart() {
    clear();
    has_borrowed_ = false;
    layers_.clear();
    bindings_.failed_op = -1;
    bindings_.numbers.assign(1, 0);
    places_.assign(number_key(0), zero_number);
}

std::shared_ptr<Storage> DeferredCapture::new_storage(Index bytes) {
    const auto number = static_cast<std::int32_t>(sources_.size());
    auto storage = std::allocate_shared<Storage>(Recycling<Storage>(), Storage::Buffer{number});
    add_buffer({Role::inner, number, bytes}, {storage.get(), storage});
    return storage;
}

std::int32_t DeferredCapture::own_buffer(const Storage& storage) const {
    if (storage.buffer >= std::ssize(sources_) || sources_[storage.buffer].address != &storage) {
        throw_no_values();
    }
    return storage.buffer;
}

std::int32_t DeferredCapture::outside_buffer(const TensorData& data) {
    // cuDNN asks a view's offset whether it is aligned.
    const Index alignment = device_ == Device::cpu() ? 1 : gpu_alignment;
    const Index first_byte = data.offset * static_cast<Index>(element_bytes(data.dtype)) & -alignment;
    const FlatIndex::Key key{reinterpret_cast<std::uintptr_t>(data.storage.get()), first_byte};
    std::int32_t number = places_.find(key);
    if (number == FlatIndex::absent) {
        std::int32_t family = places_.find(family_key(*data.storage));
        if (family == FlatIndex::absent) {
            family = static_cast<std::int32_t>(sources_.size());
            places_.assign(family_key(*data.storage), family);
        }
        number = add_buffer({data.storage->is_borrowed() ? Role::borrowed : Role::outside, family},
                            {.held = data.storage, .first_byte = first_byte});
        places_.assign(key, number);
        has_borrowed_ = has_borrowed_ || data.storage->is_borrowed();
    }
    return number;
}

void DeferredCapture::add_tensor(const Tensor& x, bool written) {
    if (x.is_none() || !has_data(x)) {
        add_none();
        return;
    }
    const TensorData& data = x.data();
    const std::int32_t buffer = has_values(*data.storage) ? outside_buffer(data) : own_buffer(*data.storage);
    sources_[buffer].used = true;
    sources_[packed_.buffers[buffer].family].written |= written;
    add_operand(x, buffer);
}

/// Equal numbers share a place, so that a plan may take them for equal.
Index DeferredCapture::place_of(Scalar number, DType dtype) {
    std::uint64_t bits = 0;
    with_type(dtype, [&]<class T>(T) {
        const T value = dtype == DType::boolean ? number.as<bool>() : number.as<T>();
        std::memcpy(&bits, &value, sizeof value);
    });
    std::int32_t place = places_.find(number_key(bits));
    if (place == FlatIndex::absent) {
        place = static_cast<std::int32_t>(bindings_.numbers.size());
        bindings_.numbers.push_back(bits);
        places_.assign(number_key(bits), place);
    }
    return place;
}

void DeferredCapture::add_numbers(Index place, DType dtype, Index count) {
    const auto rank = static_cast<std::uint16_t>(count > 1 ? 1 : 0);
    packed_.operands.push_back(std::bit_cast<Index>(PackedGraph::Header{0, rank, dtype, Layout::channels_first}));
    packed_.operands.push_back(place * static_cast<Index>(sizeof(std::uint64_t) / element_bytes(dtype)));
    if (rank > 0) {
        packed_.operands.insert(packed_.operands.end(), {count, 1});
    }
}

void DeferredCapture::add(const OpCall& call) {
    if (whole_) {
        check_freezable(call);
    }
    const std::size_t words_before = packed_.operands.size();
    try {
        for (const Tensor& y : call.outputs) {
            add_tensor(y, true);
        }
        // What changes from step to step goes into the numbers buffer, where the op reads it like any tensor.
        if (const auto* fill = call.as<op::Fill>()) {
            add_numbers(place_of(fill->value, call.result().dtype()), call.result().dtype(), 1);
            add_op(call, op::Copy{}, 1);
        } else if (const auto* random = call.as<op::Random>(); random != nullptr && call.inputs.size() == 0) {
            RandomDraw draw = random->draw;
            add_numbers(std::ssize(bindings_.numbers), DType::int64, 2);
            bindings_.numbers.insert(bindings_.numbers.end(), {draw.state.seed, draw.state.draws});
            draw.state = {};
            add_op(call, op::Random{draw}, 1);
        } else {
            for (const Tensor& x : call.inputs) {
                add_tensor(x, false);
            }
            add_op(call, call.op, call.inputs.size());
        }
    } catch (...) {
        packed_.operands.resize(words_before);
        throw;
    }
    if (is_any_of<op::Gather, op::ScatterAdd, op::Scatter>(call.op) && context.phase == Phase::forward &&
        device_ == Device::cpu() && call.can_fail() && RunningLayer::is_any()) {
        layers_.emplace_back(op_count() - 1, RunningLayer::name());
    }
    // A plan takes kilobytes for each op. Past this many it falls out of a CPU's cache, and is no faster than its ops.
    constexpr std::size_t most_ops_on_the_cpu = 16384;
    if (op_count() >= most_ops_on_the_cpu && !whole_ && device_ == Device::cpu()) [[unlikely]] {
        stop_capturing();
    } else if (has_borrowed_ && !is_pure_) {
        flush();
    }
}

bool DeferredCapture::will_write(Storage& storage) {
    if (!has_values(storage)) {
        return true;
    }
    const std::int32_t family = places_.find(family_key(storage));
    return family != FlatIndex::absent && sources_[family].written;
}

void DeferredCapture::settle(Storage& storage, bool only_to_read) {
    if (has_values(storage)) {
        const std::int32_t family = places_.find(family_key(storage));
        if (family != FlatIndex::absent && (!only_to_read || sources_[family].written)) {
            flush();
        }
    } else if (const std::int32_t buffer = own_buffer(storage); sources_[buffer].used) {
        flush();
    } else {
        storage.allocate(backend_->allocator(), packed_.buffers[buffer].bytes);
        sources_[buffer].weak.reset();
    }
}

void DeferredCapture::bind() {
    bindings_.addresses.assign(sources_.size(), nullptr);
    for (std::size_t i = 1; i < sources_.size(); ++i) {
        Source& source = sources_[i];
        if (std::shared_ptr<Storage> kept = source.weak.lock()) {
            source.held = std::move(kept);
            packed_.buffers[i].role = Role::kept;
            source.held->allocate(backend_->allocator(), packed_.buffers[i].bytes);
        }
        if (source.held) {
            backend_->claim(source.held);
            bindings_.addresses[i] = static_cast<std::byte*>(source.held->block.pointer) + source.first_byte;
        }
    }
}

/// Borrowed memory may be that of another tensor.
void DeferredCapture::join_borrowed_views() {
    std::vector<PackedGraph::Buffer>& buffers = packed_.buffers;
    for (std::size_t view = 1; view < buffers.size(); ++view) {
        for (std::size_t i = 1; buffers[view].role == Role::borrowed && i < buffers.size(); ++i) {
            if (buffers[i].role == Role::outside && sources_[i].held->holds(bindings_.addresses[view])) {
                buffers[i].family = buffers[view].family;
            }
        }
    }
}

/// So that a later use of one is an error, and reads no garbage.
void DeferredCapture::take_back_unfilled() {
    std::ranges::sort(bindings_.completed);
    for (std::int32_t i = 1; i < std::ssize(sources_); ++i) {
        if (packed_.buffers[i].role == Role::kept && !std::ranges::binary_search(bindings_.completed, i)) {
            sources_[i].held->deallocate();
        }
    }
    bindings_.completed.clear();
}

void DeferredCapture::name_layer(Error& error) const {
    for (const auto& [op, layer] : layers_) {
        if (std::cmp_equal(op, bindings_.failed_op) && !layer.empty()) {
            error.blame(layer);
            error.trace("");
        }
    }
}

void DeferredCapture::flush() {
    if (whole_) {
        throw ArgumentError("Tensor",
                            "a model that reads a value, borrows memory or limits threads as it runs cannot be planned "
                            "once. Choose between results with where().");
    }
    const Scoped<Listener*> unheard(context.listener, nullptr);
    bool goes_on = false;
    context.deferred = nullptr;
    const OnExit resume([&] {
        context.deferred = this;  // so that it keeps the blocks that this frees
        restart();
        context.deferred = goes_on ? this : nullptr;
    });
    try {
        bind();
        join_borrowed_views();
        goes_on = packed_.calls.empty() || (*run_)(packed_, bindings_);
    } catch (Error& error) {
        name_layer(error);
        take_back_unfilled();
        throw;
    } catch (...) {
        take_back_unfilled();
        throw;
    }
}

void run_aside(FunctionRef<void()> work) {
    const Scoped<DeferredCapture*> at_once(context.deferred, nullptr);
    // A listener on shapes still has to hear where its constants come from.
    const bool is_on_shapes = context.listener != nullptr && context.listener->device() == Device::shape_only();
    const Scoped<Listener*> unheard(context.listener, is_on_shapes ? context.listener : nullptr);
    const Scoped<Graph*> unlowered(context.lowering, nullptr);
    const Scoped with_values(context.drops_values, false);
    work();
}

bool is_capturing() { return context.deferred != nullptr || !may_peek(); }

void run_captured_ops() {
    if (context.listener != nullptr) {
        context.listener->note_host_access();
    }
    if (context.deferred != nullptr) {
        context.deferred->flush();
    }
}

void stop_capturing() {
    run_captured_ops();
    context.deferred = nullptr;
}

}  // namespace fluxnn::detail
