#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/planner.hpp>

namespace fluxnn::detail {
namespace {

FlatIndex::Key storage_key(const Storage& storage) { return {reinterpret_cast<std::uintptr_t>(&storage), 0}; }
/// A constant that was overwritten between two uses is two constants.
FlatIndex::Key tensor_key(const Tensor& x) { return {x.id(), version_of(x)}; }

bool is_listed(const std::vector<std::weak_ptr<Storage>>& list, const Tensor& x) {
    return !x.is_none() && has_data(x) &&
           std::ranges::any_of(list, [&](const auto& entry) { return entry.lock() == x.data().storage; });
}

}  // namespace

Listener::Listener(Device device, bool muted, Rewrite rewrite)
    : outer_(std::exchange(context.listener, this)),
      muted_(muted),
      rewrite_(rewrite || outer_ == nullptr ? std::move(rewrite) : outer_->rewrite_) {
    device_ = device;
    clear();
}

bool Listener::hear(const OpCall& call) {
    const bool on_shapes = call.result().device() == Device::shape_only();
    if (on_shapes && rewrite_ && rewrite_(call)) {
        return false;
    }
    for (Listener* listener = this; listener != nullptr; listener = listener->outer_) {
        if (listener->device_ == Device::shape_only()) {
            on_shapes ? listener->add_on_shapes(call) : listener->watch_constants(call);
        } else if (has_data(call.result())) {
            listener->add(call);
        }
        if (listener->muted_) {
            return false;
        }
    }
    return true;
}

void Listener::note_storage(const std::shared_ptr<Storage>& storage, Index bytes) {
    if (device_ != Device::shape_only()) {
        const auto number = static_cast<std::int32_t>(sources_.size());
        places_.assign(storage_key(*storage), add_buffer({Role::inner, number, bytes}, {.weak = storage}));
    }
    if (outer_ != nullptr && !muted_) {
        outer_->note_storage(storage, bytes);
    }
}

void Listener::note_host_access() {
    for (Listener* listener = this; listener != nullptr; listener = listener->outer_) {
        // Whatever has values in a model that runs on shapes is a constant.
        listener->heard_everything_ = listener->heard_everything_ && listener->device_ == Device::shape_only();
    }
}

void Listener::note_draws(const Rng& rng, std::uint64_t count) {
    constexpr std::uint64_t most = 1024;  // more at once come from a loop or from the user, and match no list of ops
    for (Listener* listener = this; listener != nullptr; listener = listener->outer_) {
        listener->draws_.insert(listener->draws_.end(), std::min(count, most), rng);
    }
}

std::int32_t Listener::buffer_for(const Tensor& x) {
    const bool on_shapes = device_ == Device::shape_only();
    const std::shared_ptr<Storage>& storage = x.data().storage;
    const FlatIndex::Key key = on_shapes ? tensor_key(x) : storage_key(*storage);
    std::int32_t number = places_.find(key);
    if (number == FlatIndex::absent) {
        number = static_cast<std::int32_t>(sources_.size());
        const bool is_borrowed = !on_shapes && storage->is_borrowed();
        places_.assign(key, add_buffer({is_borrowed ? Role::borrowed : Role::outside, number}, {.weak = storage}));
        if (on_shapes) {
            outside_.emplace_back(number, x);
            constants_.insert(storage.get());
            sources_[number].counts_positions = is_listed(positions_, x);
        }
    }
    return number;
}

void Listener::add(const OpCall& call) {
    for (const Operands& operands : {call.outputs, call.inputs}) {
        for (const Tensor& x : operands) {
            if (x.is_none() || !has_data(x)) {
                add_none();
            } else {
                heard_everything_ = heard_everything_ && x.device() == device_;
                add_operand(x, buffer_for(x));
            }
        }
    }
    add_op(call, call.op, call.inputs.size());
}

std::int32_t Listener::new_value(const Tensor& y) {
    const auto number = static_cast<std::int32_t>(sources_.size());
    places_.assign(tensor_key(y), add_buffer({Role::inner, number, static_cast<Index>(byte_count(y))}, {}));
    return number;
}

/// Shapes have no memory, so every operand is row-major, and a copy is its original.
void Listener::add_on_shapes(const OpCall& call) {
    std::vector<std::int32_t> read;  // before the outputs, one of which may be an input too
    for (const Tensor& x : call.inputs) {
        read.push_back(x.is_none() ? -1 : buffer_for(x));
    }
    if (const Tensor& y = call.outputs[0];
        call.as<op::Copy>() && y.dtype() == call.inputs[0].dtype() && y.shape() == call.inputs[0].shape()) {
        places_.assign(tensor_key(y), read[0]);
        return;
    }
    const auto add_plain = [&](const Tensor& x, std::int32_t buffer) {
        buffer < 0 ? add_none() : add_operand(empty(x.shape(), x.dtype(), device_), buffer);
    };
    for (const Tensor& y : call.outputs) {
        add_plain(y, y.is_none() ? -1 : new_value(y));
    }
    for (std::size_t i = 0; i < read.size(); ++i) {
        add_plain(call.inputs[i], read[i]);
    }
    add_op(call, call.op, read.size());
}

/// Follows the ops that make a model's constants, before they run.
void Listener::watch_constants(const OpCall& call) {
    const bool counts = call.as<op::IndexMap>() || call.as<op::Cumsum>() ||
                        std::ranges::any_of(call.inputs, [&](const Tensor& x) { return is_listed(positions_, x); });
    std::erase_if(positions_, [](const auto& entry) { return entry.expired(); });
    for (const Tensor& y : call.outputs) {
        if (y.is_none() || !has_data(y)) {
            continue;
        }
        if (counts) {
            positions_.push_back(y.data().storage);
        }
        if (constants_.erase(y.data().storage.get()) == 0) {
            continue;
        }
        for (auto& entry : outside_) {
            if (Tensor& source = entry.second; source.data().storage == y.data().storage) {
                const Scoped<Listener*> unheard(context.listener, nullptr);
                const Scoped with_values(context.drops_values, false);
                source = copy_of(source, source.dtype(), source.layout());  // the values that the graph has used
            }
        }
    }
}

Graph Listener::finish(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    context.listener = outer_;
    for (const std::vector<Tensor>* list : {&inputs, &outputs}) {
        const Op none = op::Overwrite{};  // only carries the list into the graph
        device_ == Device::shape_only() ? add_on_shapes({"", none, {}, *list}) : add({"", none, {}, *list});
    }
    Graph graph(packed_, device_);
    for (std::vector<Tensor>* list : {&graph.outputs, &graph.inputs}) {
        *list = std::move(graph.nodes.back().inputs);
        graph.nodes.pop_back();
    }
    for (const auto& [number, source] : outside_) {
        graph.buffers[number].source = source;
        graph.buffers[number].counts_positions = sources_[number].counts_positions;
    }
    for (std::size_t i = 1; device_ != Device::shape_only() && i < sources_.size(); ++i) {
        GraphBuffer& buffer = graph.buffers[i];
        if (std::shared_ptr<Storage> storage = sources_[i].weak.lock()) {
            buffer.source = wrap_storage(std::move(storage), {}, DType::uint8, device_, Layout::channels_first);
            buffer.role = buffer.role == Role::inner ? Role::kept : buffer.role;
        } else {
            heard_everything_ = heard_everything_ && buffer.role == Role::inner;
        }
    }
    graph.name_values();
    return graph;
}

}  // namespace fluxnn::detail
