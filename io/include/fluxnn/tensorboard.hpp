#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>
#include <optional>

namespace fluxnn {

/// How a TensorBoardLogger treats the earlier runs in its folder.
struct TensorBoardOptions {
    /// For a resumed run: TensorBoard hides what earlier runs in the folder logged from this step on.
    std::optional<std::int64_t> purge_step{};
};

/// Writes a new event file, for `tensorboard --logdir`. Each call reaches the file before it returns. Copies share the
/// file, and any thread may call.
class TensorBoardLogger {
public:
    /// Starts a new event file in the folder, which it makes if that is missing. Use one folder for each run.
    explicit TensorBoardLogger(const std::filesystem::path& folder, const TensorBoardOptions& options = {});

    /// Logs a number as the point at `step` of the curve named `tag`.
    void scalar(std::string_view tag, double value, std::int64_t step) const;
    /// Logs a tensor's only element as the point at `step` of the curve named `tag`. It waits for the tensor's device.
    void scalar(std::string_view tag, const Tensor& value, std::int64_t step) const;
    /// Logs an image as `write_png` takes it. A batch (N, C, H, W) is laid out in a grid that is about square.
    void image(std::string_view tag, const Tensor& image, std::int64_t step) const;

private:
    class EventFile;
    std::shared_ptr<EventFile> file_;
};

}  // namespace fluxnn
