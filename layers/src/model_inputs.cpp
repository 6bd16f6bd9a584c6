#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

DType usual_input_type(const Layer& model) {
    const Tensors parameters = trainables(model);
    return parameters.empty() ? DType::float32 : parameters.front().dtype();
}

Tensors inputs_without_data(std::string_view caller, const std::vector<Shape>& shapes, const InputOptions& options,
                            DType usual) {
    if (shapes.empty() || (!options.dtypes.empty() && (options.dtypes.size() != shapes.size() || options.dtype))) {
        throw ArgumentError(caller,
                            "expected at least one input, and either one dtype for all or dtypes with one for each");
    }
    Tensors inputs(shapes.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        const DType dtype = options.dtypes.empty() ? options.dtype.value_or(usual) : options.dtypes[i];
        inputs[i] = empty(shapes[i], dtype, Device::shape_only());
    }
    return inputs;
}

}  // namespace fluxnn::detail
