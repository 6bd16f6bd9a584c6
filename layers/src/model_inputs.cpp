#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

DType usual_input_type(const Layer& model) {
    const Tensors parameters = trainables(model);
    return parameters.empty() ? DType::float32 : parameters.front().dtype();
}

std::vector<DType> input_types(std::string_view caller, std::size_t count, const InputOptions& options, DType usual) {
    if (count == 0 || (!options.dtypes.empty() && (options.dtypes.size() != count || options.dtype))) {
        throw ArgumentError(caller,
                            "expected at least one input, and either one dtype for all or dtypes with one for each");
    }
    return options.dtypes.empty() ? std::vector(count, options.dtype.value_or(usual)) : options.dtypes;
}

Tensors inputs_without_data(std::string_view caller, const std::vector<Shape>& shapes, const InputOptions& options,
                            DType usual) {
    const std::vector<DType> dtypes = input_types(caller, shapes.size(), options, usual);
    Tensors inputs(shapes.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        inputs[i] = empty(shapes[i], dtypes[i], Device::shape_only());
    }
    return inputs;
}

}  // namespace fluxnn::detail
