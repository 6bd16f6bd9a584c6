// What a thread is in the middle of, which decides where its ops go.
#pragma once

#include <cstdint>
#include <utility>

namespace fluxnn {
class Profiler;
}

namespace fluxnn::detail {

class DeferredCapture;
class DrawLog;
struct Graph;
class Listener;
class RunningLayer;
class Tape;

/// The part of a training step that an op belongs to, as plans and profiles label it.
enum class Phase : std::uint8_t { forward, backward, update };

enum class Reordering : std::uint8_t { where_it_pays, never, wherever_possible };

/// What tests change, to hold one way of computing to another on the CPU.
struct Overrides {
    Reordering reordering = Reordering::where_it_pays;  ///< of a plan's sums
    bool interprets = false;                            ///< no code is generated
    bool emulates_bfloat16 = false;                     ///< `allow_bf16` acts on any processor
};

struct Context {
    DeferredCapture* deferred = nullptr;  ///< holds the ops of a step back, to run them as a plan
    Listener* listener = nullptr;         ///< the innermost of those that write ops down as they pass
    Graph* lowering = nullptr;            ///< takes the ops that replace one of its nodes
    Tape* tape = nullptr;                 ///< the innermost
    RunningLayer* layer = nullptr;        ///< the innermost
    DrawLog* draws = nullptr;             ///< the innermost
    Profiler* profiler = nullptr;
    Phase phase = Phase::forward;
    int training_tapes = 0;      ///< paused ones too
    bool forbids_reads = false;  ///< reading a tensor's values on the host is an ArgumentError
    /// Ops on the CPU's tensors give only shapes, so that a listener on shapes hears all that a model computes.
    bool drops_values = false;
    int general_path_guards = 0;
    std::int64_t cudnn_calls = 0;         ///< how many results have been left to cuDNN
    std::int64_t layout_conversions = 0;  ///< how many copies have gone from one layout to the other
    Overrides overrides{};
};

/// A frozen plan must not touch it, since a plug-in's first use of a thread-local variable allocates.
inline constinit thread_local Context context;

/// Gives a variable a value until the end of the scope: `const Scoped backward(context.phase, Phase::backward);`
template <class T>
class Scoped {
public:
    Scoped(T& variable, std::type_identity_t<T> value) : variable_(variable), outer_(std::exchange(variable, value)) {}
    ~Scoped() { variable_ = outer_; }
    Scoped(const Scoped&) = delete;
    Scoped& operator=(const Scoped&) = delete;

private:
    T& variable_;
    T outer_;
};

}  // namespace fluxnn::detail
