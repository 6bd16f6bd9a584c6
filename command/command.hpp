// What the parts of the fluxnn command share.
#pragma once

#include <fluxnn/predictor.hpp>

#include <filesystem>
#include <map>

namespace fluxnn::command {

using Lengths = std::vector<std::pair<std::string, std::int64_t>>;
using Assignments = std::vector<std::pair<std::string, std::string>>;

struct Flags {
    std::string model;
    std::string result{};
    std::vector<std::string> inputs{};  ///< .npy files
    Lengths axes{};
    Lengths dynamic{};
    std::int64_t multiple = 1;
    std::vector<std::string> from{};
    std::vector<std::string> to{};
    Assignments fixed{};
    Precision precision = Precision::exact;
    std::optional<std::int64_t> stream_axis{};
    bool look_ahead = false;
    int threads = 1;
    double seconds = 1;
};

/// The flags are UTF-8 on every system. On Windows, libc++ would read a plain string in the code page.
inline std::filesystem::path path_of(const std::string& name) { return reinterpret_cast<const char8_t*>(name.c_str()); }

enum class FileKind : std::uint8_t { saved_model, checkpoint, onnx };

/// By its contents, not by its name.
FileKind kind_of(const std::string& path);

void inspect(const Flags& flags);
void run(const Flags& flags);
void time(const Flags& flags);

/// Integers are 1, which serves as a token and as a mask.
Tensor made_up(const Shape& shape, DType dtype);
/// An .npy file as an input of this type, to which it is converted if it holds the same kind of number.
Tensor read_input(const std::string& path, const std::string& name, DType dtype);
/// Refuses .npy files unless there is one for each of these inputs.
void check_file_count(const Flags& flags, const std::vector<std::string>& inputs);
/// Refuses a length for an axis that has none of these names.
void check_axes_exist(const Lengths& wanted, const std::vector<std::string>& names);
/// Prints the outputs, or writes them to the flags' result.
void report(const Flags& flags, const std::vector<std::string>& names, const Tensors& outputs);
void time_calls(const Flags& flags, PlannedModel& model, const Tensors& inputs);

// These four say so if the command was built without ONNX.

void inspect_onnx(const Flags& flags);
void run_onnx(const Flags& flags);
void time_onnx(const Flags& flags);
void convert(const Flags& flags);

}  // namespace fluxnn::command
