#include <fluxnn/audio_files.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/input.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <sndfile.h>

#include <cmath>

namespace fluxnn {

using namespace detail;

namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

/// libsndfile reads what is left of a WAV or AIFF file without a word, so this goes by the size in the header. A
/// program that writes to a pipe leaves a huge one there, and some are wrong by the header's own 8 bytes.
void check_is_whole(const Input& input) {
    std::string head = input.head(8);
    if (head.size() == 8 && (head.starts_with("RIFF") || head.starts_with("FORM"))) {
        if (head.starts_with("FORM")) {
            std::reverse(head.begin() + 4, head.end());
        }
        const std::uint64_t promised = little_endian(head.substr(4));
        if (constexpr std::uint64_t placeholder = 0x7F000000; promised > input.size() && promised < placeholder) {
            input.fail("it is cut short: it has ", input.size(), " of its ", promised + 8, " bytes");
        }
    }
}

Audio decode_audio(const Input& input) {
    constexpr Index most_samples = Index{1} << 31;
    check_is_whole(input);
    SF_INFO facts{};
    const SoundFile file(sf_open_fd(input.duplicate().release(), SFM_READ, &facts, SF_TRUE), sf_close);
    if (!file) {
        input.fail("it is no audio file that libsndfile reads: ", sf_strerror(nullptr));
    }
    const bool has_length = facts.frames != SF_COUNT_MAX;
    const Index most_frames = most_samples / facts.channels;
    // The buffer grows with what arrives, since a header may claim anything.
    std::vector<float> interleaved;
    interleaved.reserve(std::min<Index>(std::min<Index>(facts.frames, most_frames) * facts.channels, input.size()));
    constexpr Index block = 1 << 14;
    std::vector<float> part(block * facts.channels);
    Index frames = 0;
    for (Index count = block; count > 0; frames += count) {
        if (frames > most_frames || (has_length && facts.frames > most_frames)) {
            input.fail("it has over 2^31 samples");
        }
        count = sf_readf_float(file.get(), part.data(), block);
        if (sf_error(file.get()) != SF_ERR_NO_ERROR) {
            input.fail("it is damaged: ", sf_strerror(file.get()));
        }
        interleaved.insert(interleaved.end(), part.begin(), part.begin() + count * facts.channels);
    }
    if (has_length && frames < facts.frames && (facts.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC) {
        input.fail("it is cut short: it has ", frames, " of its ", facts.frames, " samples in each channel");
    }
    const Tensor by_time = borrow(interleaved.data(), {frames, facts.channels});
    return {copy_of(transposed_view(by_time), DType::float32, Layout::channels_first), facts.samplerate};
}

/// Lets libsndfile write to an OutputFile. No exception may pass through C, so the first waits here.
struct Sink {
    static Sink& of(void* self) { return *static_cast<Sink*>(self); }

    static sf_count_t length(void* self) { return static_cast<sf_count_t>(of(self).file.size()); }
    static sf_count_t tell(void* self) { return of(self).position; }
    static sf_count_t seek(sf_count_t offset, int whence, void* self) {
        return of(self).position = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self));
    }
    static sf_count_t write(const void* bytes, sf_count_t count, void* self) {
        try {
            of(self).file.write_at(tell(self), {static_cast<const char*>(bytes), static_cast<std::size_t>(count)});
            of(self).position += count;
            return count;
        } catch (...) {
            of(self).failure = std::current_exception();
            return 0;
        }
    }

    os::OutputFile file;
    sf_count_t position = 0;
    std::exception_ptr failure{};
};

void check_wav(const Tensor& samples, Index sample_rate, SampleFormat format) {
    constexpr const char* caller = "write_wav";
    constexpr Index most_channels = 1024;
    if (!is_floating(samples.dtype())) {
        throw ArgumentError(caller, text("expected float32 or float64 from -1 to 1, got ", samples.dtype()));
    }
    const Index channels = samples.rank() == 2 ? samples.shape()[0] : 1;
    if (samples.rank() < 1 || samples.rank() > 2 || channels < 1 || channels > most_channels) {
        throw ShapeError(caller, text("expected (time) or (channels, time) with 1 to ", most_channels,
                                      " channels, got shape ", samples.shape()));
    }
    if (format > SampleFormat::int24) {
        throw ArgumentError(caller, "the format is not a SampleFormat");
    }
    const Index bytes = format == SampleFormat::float32 ? 4 : format == SampleFormat::int24 ? 3 : 2;
    if (const Index most = std::numeric_limits<int>::max() / bytes / channels; sample_rate < 1 || sample_rate > most) {
        throw ArgumentError(caller, text("the sample rate must be from 1 to ", most, ", got ", sample_rate));
    }
    if (constexpr Index room = (Index{1} << 32) - (1 << 16); samples.size() > room / bytes) {
        throw ArgumentError(caller,
                            text("a WAV file holds under 4 GiB, which is too little for shape ", samples.shape()));
    }
    check_readable(caller, samples);
}

}  // namespace

Audio read_audio(const std::filesystem::path& path) { return read_file(path, decode_audio); }

void write_wav(const std::filesystem::path& path, const Tensor& samples, Integer sample_rate, WavOptions options) {
    check_wav(samples, sample_rate.value, options.format);
    const Index channels = samples.rank() == 2 ? samples.shape()[0] : 1;
    const std::vector<float> values = (samples.rank() == 2 ? transposed_view(samples) : samples).to_vector<float>();
    if (const auto bad = std::ranges::find_if_not(values, [](float x) { return std::isfinite(x); });
        bad != values.end()) {
        throw ArgumentError("write_wav", text("sample ", (bad - values.begin()) / channels, " is ", *bad));
    }
    constexpr std::array formats{SF_FORMAT_FLOAT, SF_FORMAT_PCM_16, SF_FORMAT_PCM_24};
    SF_INFO facts{};
    facts.samplerate = static_cast<int>(sample_rate.value);
    facts.channels = static_cast<int>(channels);
    facts.format = SF_FORMAT_WAV | formats.at(static_cast<std::size_t>(options.format));
    Sink sink{os::OutputFile(path)};
    SF_VIRTUAL_IO calls{Sink::length, Sink::seek, nullptr, Sink::write, Sink::tell};
    SoundFile file(sf_open_virtual(&calls, SFM_WRITE, &facts, &sink), sf_close);
    bool is_written = false;
    if (file) {
        sf_command(file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
        sf_command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);  // it would hold the time of day
        is_written = sf_write_float(file.get(), values.data(), std::ssize(values)) == std::ssize(values);
    }
    const std::string cause = sf_strerror(file.get());
    file.reset();
    if (sink.failure) {
        std::rethrow_exception(sink.failure);
    }
    if (!is_written) {
        throw FileError(sink.file.name(), "libsndfile could not write it: " + cause);
    }
    sink.file.commit();
}

}  // namespace fluxnn
