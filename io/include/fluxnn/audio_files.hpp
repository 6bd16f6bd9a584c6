#pragma once

#include <fluxnn/tensor.hpp>

#include <filesystem>

namespace fluxnn {

/// A recording, as `read_audio` gives it.
struct Audio {
    Tensor samples;            ///< float32 (channels, time), where full scale is -1 to 1
    std::int64_t sample_rate;  ///< in hertz
};

/// Reads a WAV, FLAC, AIFF, Ogg or MP3 file, or any other that libsndfile reads, of up to 2^31 samples. One that is cut
/// short is a FileError.
///
///     const auto [samples, sample_rate] = read_audio("guitar.wav");
Audio read_audio(const std::filesystem::path& path);

/// How a WAV file stores a sample. Integers clip what lies beyond full scale.
enum class SampleFormat : std::uint8_t {
    float32,  ///< 32-bit floats, which may exceed full scale
    int16,    ///< 16-bit integers, clipped at full scale
    int24,    ///< 24-bit integers, clipped at full scale
};

/// How `write_wav` encodes its file.
struct WavOptions {
    SampleFormat format = SampleFormat::float32;  ///< of each sample. The default keeps every float32 as it is
};

/// Writes floats (time) or (channels, time), all finite, as a WAV file of under 4 GiB. The file is replaced only when
/// the new one is whole.
void write_wav(const std::filesystem::path& path, const Tensor& samples, Integer sample_rate, WavOptions options = {});

}  // namespace fluxnn
