#include <fluxnn/fluxnn.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(audio_files_test)

using namespace fluxnn;
using namespace test;
using namespace std::string_literals;

namespace {

/// Stereo at 8000 hertz in 16 bits, with a chunk of odd length before the samples: (0.5, -1), (0.25, 0), (0, 0.5).
std::string wav_by_hand(const std::string& riff_size = "\x3A\0\0\0"s, const std::string& data_size = "\x0C\0\0\0"s) {
    return "RIFF" + riff_size + "WAVEfmt \x10\0\0\0\x01\0\x02\0\x40\x1F\0\0\0\x7D\0\0\x04\0\x10\0"s +
           "JUNK\x01\0\0\0x\0data"s + data_size + "\0\x40\0\x80\0\x20\0\0\0\0\0\x40"s;
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_file_reads_by_channel_also_if_a_pipe_left_out_its_sizes) {
    const TemporaryFolder folder;
    for (const std::string& bytes : {wav_by_hand(), wav_by_hand("\xFF\xFF\xFF\xFF", "\xFF\xFF\xFF\xFF")}) {
        const auto [samples, sample_rate] = read_audio(folder.write("größe.wav", bytes));
        BOOST_TEST(close(samples, tensor({2, 3}, {0.5, 0.25, 0, -1, 0, 0.5}), 0));
        BOOST_TEST(sample_rate == 8000);
    }
}

BOOST_AUTO_TEST_CASE(a_header_must_account_for_the_file_but_for_its_tags) {
    const TemporaryFolder folder;
    const std::string more(4000, 'x');
    BOOST_TEST(read_audio(folder.write("a.wav", wav_by_hand() + "ID3" + more)).samples.size() == 6);
    BOOST_TEST(throws<FileError>([&] { read_audio(folder.write("b.wav", wav_by_hand() + more)); }, "66 of its 4066"));
    const std::string au = ".snd\0\0\0\x18\0\0\0\x08\0\0\0\x03\0\0\x1F\x40\0\0\0\x01"s;  // 8 bytes of 16-bit mono
    BOOST_TEST(holds(read_audio(folder.write("c.au", au + "\x40\0\x20\0\0\0\x80\0"s)).samples, {0.5, 0.25, 0, -1}, 0));
    const std::string cut = au.substr(0, 10) + "\x01" + au.substr(11) + "\x40\0\x20\0"s;
    BOOST_TEST(throws<FileError>([&] { read_audio(folder.write("d.au", cut)); }, "28 of its 288"));
}

BOOST_AUTO_TEST_CASE(floats_come_back_whole_and_integers_clip) {
    const TemporaryFolder folder;
    const auto path = folder.path() / "a.wav";
    const Tensor loud = randn({3, 40000}, on_device()) * 2;
    write_wav(path, loud, 44100);
    BOOST_TEST(close(read_audio(path).samples, cpu(loud), 0));
    write_wav(path, values({4}, {0.5, -1, 3, -3}), 8000, {.format = SampleFormat::int16});
    BOOST_TEST(holds(read_audio(path).samples, {0.5, -1, 1 - 0x1p-15, -1}, 0));
    write_wav(path, values({2}, {0x1p-23, 1}, DType::float64), 8000, {.format = SampleFormat::int24});
    BOOST_TEST(holds(read_audio(path).samples, {0x1p-23, 1 - 0x1p-23}, 0));
    write_wav(path, zeros({0}), 8000);
    BOOST_TEST(read_audio(path).samples.shape() == (Shape{1, 0}));
}

BOOST_AUTO_TEST_CASE(bad_files_and_samples_are_refused) {
    const TemporaryFolder folder;
    const auto path = folder.path() / "a.wav";
    write_wav(path, zeros({100}), 8000);
    BOOST_TEST(throws<ArgumentError>([&] { write_wav(path, tensor({2}, {0, NAN}), 8000); }, "sample 1"));
    BOOST_TEST(throws<ShapeError>([&] { write_wav(path, zeros({8000, 2}), 8000); }, "(channels, time)"));
    BOOST_TEST(throws<ArgumentError>([&] { write_wav(path, zeros({2}), 0); }, "sample rate"));
    BOOST_TEST(throws<ArgumentError>([&] { write_wav(path, arange(2), 8000); }, "int64"));
    BOOST_TEST(throws<ArgumentError>([&] { write_wav(path, broadcast_to(zeros({}), {1 << 30}), 8000); }, "4 GiB"));
    BOOST_TEST(read_audio(path).samples.size() == 100);
    std::filesystem::resize_file(path, 300);
    BOOST_TEST(throws<FileError>([&] { read_audio(path); }, "cut short"));
    BOOST_TEST(throws<FileError>([&] { read_audio(folder.write("b.wav", "no sound at all")); }, "no audio file"));
    BOOST_TEST(throws<FileError>([&] { read_audio(folder.write("c.wav", "")); }, "c.wav"));
    BOOST_TEST(throws<FileError>([&] { read_audio(folder.path() / "absent.wav"); }, "absent.wav"));
}

BOOST_AUTO_TEST_SUITE_END()
