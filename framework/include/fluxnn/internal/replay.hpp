// Recording a GPU's work once and replaying it, which saves the host's time for every kernel in it.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/kernel_options.hpp>

#include <list>

namespace fluxnn::detail {

/// What the calling thread has done so far.
struct ThreadCounts {
    Index host_values = 0;  ///< uses of host memory or of a generator's state, which no recording would repeat
    Index replays = 0;
    Index cudnn_calls = 0;
};

inline constinit thread_local ThreadCounts thread_counts;

/// Runs a pure function of tensors, through a recording where it can.
///
/// The first call of each kind runs as it is, which also lets libraries choose their plans. If that took nothing from
/// the host, the second is recorded, and it and all later ones are replayed.
class Replayer {
public:
    using Step = FunctionRef<std::vector<Tensor>(std::span<const Tensor> arguments)>;

    /// The most kinds of call that are remembered. The one used least recently makes room.
    static constexpr std::size_t capacity = 8;

    Replayer();
    ~Replayer();
    Replayer(const Replayer&) = delete;
    Replayer& operator=(const Replayer&) = delete;

    /// `key` holds whatever decides the step's kernels, besides its arguments' shapes, types and layouts. The results
    /// are fresh tensors.
    std::vector<Tensor> run(Device device, std::vector<Index> key, std::span<const Tensor> arguments, Step step);

private:
    struct Kind;

    Kind& kind_for(std::vector<Index> key);

    std::list<Kind> kinds_;
};

/// Takes one draw from `rng` for a kernel on `device`. While that is being recorded, each replay takes it instead.
void take_draw(RandomDraw& draw, const Rng& rng, Device device);

}  // namespace fluxnn::detail
