// How an op describes itself to an exporter. Only shape-only results are traced, so running on data costs one test.
#pragma once

#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn::detail {

/// What steers an op besides its tensors.
struct OpArguments {
    Ints integers{};  ///< its integers, lists, flags and enumerators, in order
    std::optional<Scalar> number{};
    Geometry geometry{};
};

struct TracedOp {
    void add(const Tensor& input) { inputs.push_back(input); }
    void add(const std::vector<Tensor>& list) { inputs.insert(inputs.end(), list.begin(), list.end()); }
    void add(const Ints& list) { std::ranges::copy(list, std::back_inserter(arguments.integers)); }
    void add(const Scalar& number) { arguments.number = number; }
    void add(const Geometry& geometry) { arguments.geometry = geometry; }
    template <class T>
        requires(std::integral<T> || std::is_enum_v<T>)
    void add(T value) {
        arguments.integers.push_back(static_cast<Index>(value));
    }

    std::string_view name;
    std::vector<Tensor> inputs{};  ///< some may be none
    OpArguments arguments{};
};

/// Hears of the calling thread's ops on shape-only tensors. Of several reports on one result, the last one holds.
class Tracer {
public:
    Tracer() : outer_(std::exchange(active, this)) {}
    virtual ~Tracer() { active = outer_; }
    Tracer(const Tracer&) = delete;
    Tracer& operator=(const Tracer&) = delete;

    virtual void described(const Tensor& result, const TracedOp& op) = 0;
    /// An op made this result, and has not said how.
    virtual void undescribed(const Tensor& result, std::string_view op) = 0;
    /// `copyto` met a shape-only tensor.
    virtual void overwritten() = 0;

    static inline thread_local Tracer* active = nullptr;

private:
    Tracer* outer_;
};

inline bool is_traced(const Tensor& x) { return x.device() == Device::shape_only() && Tracer::active != nullptr; }

template <class... Arguments>
[[gnu::cold, gnu::noinline]] void describe_op(const char* name, const Tensor& result, const Arguments&... arguments) {
    TracedOp op{name};
    (op.add(arguments), ...);
    Tracer::active->described(result, op);
}

/// Says that `op` made `result` from these tensors and other arguments.
template <class... Arguments>
void trace(const char* op, const Tensor& result, const Arguments&... arguments) {
    if (is_traced(result)) [[unlikely]] {
        describe_op(op, result, arguments...);
    }
}

/// The same, and returns the result.
template <class... Arguments>
Tensor traced(const char* op, Tensor result, const Arguments&... arguments) {
    trace(op, result, arguments...);
    return result;
}

/// Gives an exporter the name to refuse, unless `trace` follows.
inline void trace_name(const char* op, const Tensor& result) {
    if (is_traced(result)) [[unlikely]] {
        Tracer::active->undescribed(result, op);
    }
}

}  // namespace fluxnn::detail
