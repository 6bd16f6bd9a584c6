// One call of an imported model.
#pragma once

#include <mutex>
#include <unordered_map>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {

/// A cache of what the host computed in the latest call, for the next call with the same shapes.
struct Memory {
    struct Entry {
        Integers key;  ///< the inputs' ids, or their shapes
        Values outputs;
    };

    std::mutex mutex;  ///< never waited for: a call that finds it locked uses a Memory of its own
    std::unordered_map<const Node*, Entry> entries;
};

class Run {
public:
    struct Setting {
        Device device;
        std::optional<DType> precision;  ///< of all floats, if the model has been converted
        Mode mode;
        Rng rng;
    };

    Run(const Graph& graph, const Tensors& weights, Memory& memory, Setting setting);

    Values run(const Block& block, const Values& inputs);
    /// The value's tensor on a device, in the model's precision.
    Tensor placed(const Value& value, Device device) const;
    /// Throws once a call's loops pass the limit on iterations, which stops a file that would never end.
    void count_iterations(Index count);

    const Graph& graph;
    const Setting setting;
    const Value nothing{};
    Values values;

private:
    void run_node(const Node& node);
    bool may_run_on_host(const Node& node) const;
    /// Rehearses the node on shapes alone, so that nothing large is allocated to find that out.
    bool makes_little(const Node& node);
    /// Empty if the results would be too large.
    Values run_on_host(const Node& node);

    Memory& memory_;
    Index iterations_ = 0;
    bool has_blamed_ = false;
};

/// A number for the host, such as a loop's count.
Value known_value(Scalar number, DType dtype);

/// Reads a value with one element.
Scalar scalar_in(const Value& value);

}  // namespace fluxnn::detail::onnx_import
