// A model's ops for a signal of one length, found without computing anything that depends on the signal.
#pragma once

#include <fluxnn/internal/op.hpp>
#include <fluxnn/layer.hpp>

#include <optional>

namespace fluxnn::detail::stream {

using ValueId = std::int32_t;
inline constexpr ValueId absent = -1;

struct Loop;

struct Step {
    const char* name;
    Op op;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    Index ordinal;                       ///< among all the ops that the model emitted
    std::shared_ptr<const Loop> loop{};  ///< if set, the op joins the results of this loop's turns

    template <class Kind>
    const Kind* as() const {
        return std::get_if<Kind>(&op);
    }
};

struct Trace {
    /// The model's inputs come first. A constant has data, and is listed once for each use. The rest are only shapes.
    Tensors values;
    std::vector<Step> steps;  ///< those that depend on the inputs
    std::vector<ValueId> outputs;

    bool is_constant(ValueId value) const { return values[value].device() == Device::cpu(); }
    void drop_unused_steps();
};

/// Why the op with this ordinal cannot be streamed.
struct Refusal {
    Index ordinal;
    std::string reason;
};

/// A `refusal` is thrown as an ArgumentError from inside its op, so that the layers around it add their names.
Trace trace_model(const Layer& model, const Tensors& outlines, const std::optional<Refusal>& refusal = {});

/// Does a traced op on tensors with data, in the layouts that the CPU's kernels want. Its results are like `outlines`.
Tensors perform(const char* name, const Op& op, Tensors inputs, const Tensors& outlines);

bool have_equal_values(const Tensor& a, const Tensor& b);

}  // namespace fluxnn::detail::stream
