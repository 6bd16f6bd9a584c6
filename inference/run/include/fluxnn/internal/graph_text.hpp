// A graph on shapes as text, which is how a saved model holds it. A Dense layer with a tanh, for any batch:
//
//     ( float32 ( $0 4 ) )
//     ( matmul 0 1 0 0 ( %0 @0 @1 ) ( float32 ( $0 3 ) )
//       unary 1 tanh ( %1 ) ( float32 ( $0 3 ) ) )
//     ( %2 )
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/saved_model.hpp>

namespace fluxnn::detail {

/// Why a model has no saved form.
struct Unsavable : ArgumentError {
    using ArgumentError::ArgumentError;
};

/// Graphs that differ only in their numbers have the same form.
struct GraphText {
    std::string form;  ///< with a `?` for each number
    Integers numbers;
};

/// `constant_of` gives the place of a buffer's source among the model's constants. Names are added to `op_names`.
GraphText write_graph(const Graph& graph, FunctionRef<std::size_t(const Tensor&)> constant_of,
                      std::vector<std::string>& op_names);

/// `known` has the values of the `$` numbers. A graph that no kernel could run safely is a FileError.
Graph read_graph(std::string_view words, const Integers& known, const SavedModel& model);

/// About how many simple operations a node takes, with all the turns of a loop.
double operations_of(const Node& node);

}  // namespace fluxnn::detail
