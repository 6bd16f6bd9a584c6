// Tensors in Python's formats. Readers give host tensors, in which 16-bit floats become float32 and all integers but
// uint8 become int64. Writers replace a file only when the new one is whole.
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
    TensorMap tensors;
    Metadata metadata;
};

/// For a model's weights, `load` and `save` are simpler.
Safetensors read_safetensors(const std::filesystem::path& path);
void write_safetensors(const std::filesystem::path& path, const TensorMap& tensors, const Metadata& metadata = {});

/// As `numpy.load` and `numpy.save`.
Tensor read_npy(const std::filesystem::path& path);
void write_npy(const std::filesystem::path& path, const Tensor& x);

/// The arrays that `numpy.savez` or `numpy.savez_compressed` wrote. Arrays of text are left out.
TensorMap read_npz(const std::filesystem::path& path);
/// One array of such a file, whatever the others hold, as `numpy.load(path)[name]`.
Tensor read_npz_array(const std::filesystem::path& path, const std::string& name);
/// As `numpy.savez`.
void write_npz(const std::filesystem::path& path, const TensorMap& tensors);

}  // namespace fluxnn
