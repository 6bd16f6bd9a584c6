/// \file
/// Tensors in Python's formats. Readers give host tensors, in which 16-bit floats become float32 and all integers but
/// uint8 become int64. Writers replace a file only when the new one is whole.
#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace fluxnn {

/// Tensors by name.
using TensorMap = std::map<std::string, Tensor>;
/// Text stored beside the tensors of a safetensors file.
using Metadata = std::map<std::string, std::string>;

/// All that a safetensors file holds.
struct Safetensors {
    TensorMap tensors;  ///< on the host, by their names in the file
    Metadata metadata;  ///< the text in the file's header
};

/// Reads a safetensors file into host tensors, in which 16-bit floats become float32 and all integers but uint8 become
/// int64. For a model's weights, `load` is simpler.
Safetensors read_safetensors(const std::filesystem::path& path);
/// Writes tensors and text as a safetensors file, which is replaced only when the new one is whole. For a model's
/// weights, `save` is simpler.
void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors, const Metadata& metadata = {});

/// Reads a .npy file as a host tensor, as `numpy.load` does. 16-bit floats become float32, and all integers but uint8
/// become int64.
Tensor read_npy(const std::filesystem::path& path);
/// Writes a tensor as a .npy file, as `numpy.save` does. The file is replaced only when the new one is whole.
void write_npy(const std::filesystem::path& path, const Tensor& x);

/// The arrays that `numpy.savez` or `numpy.savez_compressed` wrote, as host tensors. Arrays of text are left out.
TensorMap read_npz(const std::filesystem::path& path);
/// One array of a .npz file, whatever the others hold, as `numpy.load(path)[name]`.
Tensor read_npz_array(const std::filesystem::path& path, const std::string& name);
/// Writes tensors as a .npz file, as `numpy.savez` does. The file is replaced only when the new one is whole.
void write_npz(const std::filesystem::path& path, const TensorMap& tensors);

}  // namespace fluxnn
