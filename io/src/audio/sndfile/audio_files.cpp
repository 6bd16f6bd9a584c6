#include <fluxnn/audio_files.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/input.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <sndfile.h>

#include <cmath>

namespace fluxnn {

using namespace detail;

namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

/// Lets libsndfile read or write through fluxnn's files. No exception may pass through C, so the first waits here.
struct Cursor {
    static Cursor& of(void* self) { return *static_cast<Cursor*>(self); }

    static sf_count_t length(void* self) { return of(self).size; }
    static sf_count_t tell(void* self) { return of(self).position; }
    static sf_count_t seek(sf_count_t offset, int whence, void* self) {
        return of(self).position = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self));
    }
    static sf_count_t read(void* bytes, sf_count_t count, void* self) {
        Cursor& at = of(self);
        count = at.position < 0 ? 0 : std::max<sf_count_t>(0, std::min(count, at.size - at.position));
        return count == 0 ? 0 : at.advance(count, [&] { at.input->read(at.position, bytes, count); });
    }
    static sf_count_t write(const void* bytes, sf_count_t count, void* self) {
        Cursor& at = of(self);
        const std::string_view part(static_cast<const char*>(bytes), count);
        return at.advance(count, [&] { at.output->write_at(at.position, part); });
    }

    sf_count_t advance(sf_count_t count, FunctionRef<void()> transfer) {
        try {
            transfer();
        } catch (...) {
            failure = std::current_exception();
            return 0;
        }
        size = std::max(size, position += count);
        return count;
    }
    SoundFile open(SF_INFO& facts) {
        SF_VIRTUAL_IO calls{length, seek, read, write, tell};
        return {sf_open_virtual(&calls, input != nullptr ? SFM_READ : SFM_WRITE, &facts, this), sf_close};
    }
    void rethrow() const {
        if (failure) {
            std::rethrow_exception(failure);
        }
    }

    const Input* input = nullptr;
    os::OutputFile* output = nullptr;
    sf_count_t size = 0;
    sf_count_t position = 0;
    std::exception_ptr failure{};
};

/// The file's size according to its header. Absent for other formats, and for the huge one that a pipe leaves there.
std::optional<std::uint64_t> stated_size(const Input& input) {
    const std::string head = input.head(28);
    const auto big_endian = [&](std::ptrdiff_t offset) {
        return little_endian(std::string(head.rend() - offset - 4, head.rend() - offset));
    };
    const auto unless_huge = [](std::uint64_t size) { return size < 0x7F000000 ? std::optional(size) : std::nullopt; };
    return head.size() < 28           ? std::nullopt
           : head.starts_with("RIFF") ? unless_huge(little_endian(head.substr(4, 4)) + 8)
           : head.starts_with("FORM") ? unless_huge(big_endian(4) + 8)
           : head.starts_with(".snd") ? unless_huge(big_endian(4) + big_endian(8))
           : head.starts_with("RF64") ? std::optional(little_endian(head.substr(20, 8)) + 8)
           : head.starts_with("riff") ? std::optional(little_endian(head.substr(16, 8)))
                                      : std::nullopt;
}

/// Without this header in its first frame, an MP3 file's length is only libsndfile's guess.
bool has_xing_header(const Input& input) {
    std::uint64_t tag_size = 0;
    if (const std::string head = input.head(10); head.size() == 10 && head.starts_with("ID3")) {
        for (const char digit : head.substr(6)) {
            tag_size = tag_size * 128 + (digit & 127);
        }
    }
    const std::string frame = input.head(64, std::min(tag_size, input.size()));
    return frame.find("Xing") != std::string::npos || frame.find("Info") != std::string::npos;
}

/// libsndfile gives a part of a recording without a word. It has decoded `frames`, and stopped at the byte `end`.
void check_is_whole(const Input& input, const SF_INFO& facts, Index frames, std::uint64_t end) {
    const std::optional<std::uint64_t> size = stated_size(input);
    if (size && *size > input.size() + 8) {  // some writers count the first 8 bytes twice
        input.fail("it is cut short: it has ", input.size(), " of its ", *size, " bytes");
    }
    const int format = facts.format & SF_FORMAT_TYPEMASK;
    constexpr int mp3 = 0x230000;  // which libsndfile names only from 1.1 on
    const bool has_length = facts.frames != SF_COUNT_MAX;
    if (format == SF_FORMAT_OGG && !has_length) {
        input.fail("it is cut short: its last Ogg page is not whole");
    }
    if (has_length && frames < facts.frames && (format != mp3 || has_xing_header(input))) {
        input.fail("it is cut short: it has ", frames, " of its ", facts.frames, " samples in each channel");
    }
    const std::uint64_t covered =
        size || format == mp3 || format == SF_FORMAT_OGG ? std::max(end, size.value_or(0)) : input.size();
    if (constexpr std::uint64_t room_for_tags = 2048; covered + room_for_tags < input.size()) {
        const std::string rest = input.head(room_for_tags, covered);
        const bool is_tag = size && (rest.starts_with("ID3") || rest.starts_with("id3 ") || rest.starts_with("LIST"));
        if (!is_tag && !rest.starts_with("APETAGEX")) {
            input.fail("its header accounts for only ", covered, " of its ", input.size(),
                       " bytes. It may be unfinished, several files joined, or an MP3 file that does not state its "
                       "length. Save it again from an audio editor.");
        }
    }
}

Audio decode_audio(const Input& input) {
    constexpr Index most_samples = Index{1} << 31;
    SF_INFO facts{};
    Cursor cursor{.input = &input, .size = static_cast<sf_count_t>(input.size())};
    const SoundFile file = cursor.open(facts);
    if (!file) {
        cursor.rethrow();
        input.fail("it is no audio file that libsndfile reads: ", sf_strerror(nullptr));
    }
    const Index most_frames = most_samples / facts.channels;
    // The buffer grows with what arrives, since a header may claim anything.
    std::vector<float> interleaved;
    interleaved.reserve(std::min<Index>(std::min<Index>(facts.frames, most_frames) * facts.channels, cursor.size));
    constexpr Index block = 1 << 14;
    std::vector<float> part(block * facts.channels);
    Index frames = 0;
    for (Index count = block; count > 0 && frames < facts.frames; frames += count) {
        if (frames > most_frames || (facts.frames != SF_COUNT_MAX && facts.frames > most_frames)) {
            input.fail("it has over 2^31 samples");
        }
        count = sf_readf_float(file.get(), part.data(), std::min<Index>(block, facts.frames - frames));
        cursor.rethrow();
        if (sf_error(file.get()) != SF_ERR_NO_ERROR) {
            input.fail("it is damaged: ", sf_strerror(file.get()));
        }
        interleaved.insert(interleaved.end(), part.begin(), part.begin() + count * facts.channels);
    }
    check_is_whole(input, facts, frames, cursor.position);
    const Tensor by_time = borrow(interleaved.data(), {frames, facts.channels});
    return {copy_of(transposed_view(by_time), DType::float32, Layout::channels_first), facts.samplerate};
}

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
    os::OutputFile output(path);
    Cursor cursor{.output = &output};
    SoundFile file = cursor.open(facts);
    bool is_written = false;
    if (file) {
        sf_command(file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
        sf_command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);  // it would hold the time of day
        is_written = sf_write_float(file.get(), values.data(), std::ssize(values)) == std::ssize(values);
    }
    const std::string cause = sf_strerror(file.get());
    file.reset();
    cursor.rethrow();
    if (!is_written) {
        throw FileError(output.name(), "libsndfile could not write it: " + cause);
    }
    output.commit();
}

}  // namespace fluxnn
