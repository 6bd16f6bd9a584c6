// Stands in for onnx_files.cpp in a build without ONNX.
#include "command.hpp"

namespace fluxnn::command {

void convert(const Flags& flags) {
    throw FileError(flags.model,
                    "this fluxnn command was built without ONNX, and reads only saved models and checkpoints");
}

void inspect_onnx(const Flags& flags) { convert(flags); }
void run_onnx(const Flags& flags) { convert(flags); }
void time_onnx(const Flags& flags) { convert(flags); }

}  // namespace fluxnn::command
