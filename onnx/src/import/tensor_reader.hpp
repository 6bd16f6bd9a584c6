// A file's tensors, which lie in the file itself or in others beside it.
#pragma once

#include <onnx/onnx_pb.h>

#include "import/graph.hpp"

namespace fluxnn::detail::onnx_import {

namespace proto = ::ONNX_NAMESPACE;

class TensorReader {
public:
    /// `model` is the path of the model's file, or empty for bytes in memory.
    explicit TensorReader(std::filesystem::path model) : model_(std::move(model)) {}

    /// Checks the declared shape against the data before it allocates. The caller says whose error it is.
    Tensor read(const proto::TensorProto& tensor);

private:
    Tensor read_external(const proto::TensorProto& tensor, StoredType type, const Shape& shape);
    std::filesystem::path beside_model(const std::string& location) const;

    std::filesystem::path model_;
    std::map<std::filesystem::path, std::uint64_t> bytes_read_;
};

}  // namespace fluxnn::detail::onnx_import
