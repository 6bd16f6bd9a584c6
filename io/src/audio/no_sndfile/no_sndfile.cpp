// Takes the place of sndfile/ in a build without audio files.
#include <fluxnn/audio_files.hpp>
#include <fluxnn/internal/os/files.hpp>

namespace fluxnn {
namespace {

constexpr const char* cause =
    "fluxnn was built without audio files. Install libsndfile (Debian: libsndfile1-dev), and build it again with "
    "-DFLUXNN_AUDIO=ON.";

}  // namespace

Audio read_audio(const std::filesystem::path& path) { throw FileError(detail::os::name_of(path), cause); }

void write_wav(const std::filesystem::path& /*path*/, const Tensor& /*samples*/, Integer /*sample_rate*/,
               WavOptions /*options*/) {
    throw ArgumentError("write_wav", cause);
}

}  // namespace fluxnn
