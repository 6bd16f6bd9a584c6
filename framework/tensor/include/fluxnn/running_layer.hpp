/// \file
/// Which layers are running on a thread, so that an error can say where in the model it arose.
#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn::detail {

/// While one lives, the calling thread's ops belong to its layer. Paths are found only when they are asked for, by
/// walking the outer layers, so the fields of a user's struct are named although nothing is told of its calls.
class RunningLayer {
public:
    enum class Kind : std::uint8_t {
        open,       ///< any struct or function
        container,  ///< its children are given by position, as in "Chain[2]"
        whole,      ///< it answers for the layers inside it
    };

    /// Which layer of a model. A struct shares its address with its first field, so the type tells them apart.
    struct Identity {
        const void* object = nullptr;
        const std::type_info* type = nullptr;
    };

    template <class L>
    explicit RunningLayer(const L& layer, Kind kind = Kind::open) : RunningLayer(layer, {&layer, &typeid(L)}, kind) {}
    RunningLayer(ModelRef layer, Identity identity, Kind kind = Kind::open);
    ~RunningLayer();
    RunningLayer(const RunningLayer&) = delete;
    RunningLayer& operator=(const RunningLayer&) = delete;

    /// Returns `work()`, and gives this layer's place to an error that has none yet.
    template <class Work>
    auto run(const Work& work) {
        try {
            return work();
        } catch (Error& error) {
            trace(error);
            throw;
        }
    }

    /// The innermost layer's place and constructor call, such as "Chain[2] Dense({4, 8})". It may be empty.
    static std::string name();
    static bool is_any();
    /// Whether one of the layers that are running on this thread is of this type, as its walk names it.
    static bool is_inside(std::string_view type);

private:
    struct Route;

    Route route() const;
    std::string place() const;
    void trace(Error& error) const;

    ModelRef layer_;
    Identity identity_;
    Kind kind_;
    RunningLayer* outer_;
    Identity finished_;  ///< the layer that this one called last
};

template <class Work>
auto run_within(const Work& work) {
    return work();
}

/// Returns `work()`. An error that a layer of one of the models throws gets that layer's path. Tensors are passed over.
template <class Work, class First, class... Rest>
auto run_within(const Work& work, [[maybe_unused]] const First& first, const Rest&... rest) {
    if constexpr (std::derived_from<First, Tensor>) {
        return run_within(work, rest...);
    } else {
        return RunningLayer(first).run([&] { return run_within(work, rest...); });
    }
}

}  // namespace fluxnn::detail
