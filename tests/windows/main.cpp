// The argument names a case. windows.h comes first, with its macros min and max, as in a user's program.
#include <windows.h>

#include <fluxnn/runtime.h>
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/os/terminal.hpp>

#include <iostream>
#include <map>

namespace {

using namespace fluxnn;
namespace fs = std::filesystem;

#define CHECK(condition) ((condition) ? void() : throw std::runtime_error("failed: " #condition))

fs::path empty_folder(const fs::path& name) {
    fs::remove_all(name);
    fs::create_directory(name);
    return name;
}

std::ptrdiff_t file_count(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

template <class Call>
std::string file_error_of(const Call& call) {
    try {
        call();
    } catch (const FileError& error) {
        return error.what();
    }
    return "";
}

HMODULE use_plugin() {
    const HMODULE plugin = LoadLibraryW(L"fluxnn_test_plugin.dll");
    CHECK(plugin != nullptr);
    CHECK(reinterpret_cast<double (*)()>(reinterpret_cast<void*>(GetProcAddress(plugin, "plugin_sum")))() == 512);
    return plugin;
}

void unloading() {
    for (int round = 0; round < 5; ++round) {
        CHECK(FreeLibrary(use_plugin()) != 0);
        while (GetModuleHandleW(L"fluxnn_test_plugin.dll") != nullptr) {
            Sleep(10);  // its threads keep it until they rest
        }
        Sleep(50);
    }
}

void unicode_paths() {
    const fs::path folder = empty_folder(L"\u6a21\u578b \U0001F600");
    const Dense model(full({1, 2}, 3), Tensor());
    save(folder / L"\u00e9\u0436.safetensors", model);
    const Dense loaded(zeros({1, 2}), Tensor());
    load(folder / L"\u00e9\u0436.safetensors", loaded);
    CHECK(sum(loaded(ones({1, 2}))).item<double>() == 6 && file_count(folder) == 1);
    CHECK(file_error_of([&] { read_npy(folder / "none"); }).starts_with("\xE6\xA8\xA1\xE5\x9E\x8B \xF0\x9F\x98\x80"));

    Predictor(model, {1, 2}).save(folder / "model");
    fluxnn_model* opened = nullptr;
    CHECK(fluxnn_open("\xE6\xA8\xA1\xE5\x9E\x8B \xF0\x9F\x98\x80/model", nullptr, &opened) == FLUXNN_OK);
    fluxnn_close(opened);
}

/// The reader keeps the old bytes. A file system that cannot replace an open file leaves it whole instead.
void replacing_an_open_file() {
    const fs::path file = empty_folder("replaced") / "x.npy";
    write_npy(file, full({1}, 1));
    bool is_replaced = false;
    {
        const detail::os::InputFile reader(file);
        is_replaced = file_error_of([&] { write_npy(file, full({1}, 2)); }).empty();
        float old = 0;
        reader.read(reader.size() - sizeof old, &old, sizeof old);
        CHECK(old == 1);
    }
    CHECK(read_npy(file).item<double>() == (is_replaced ? 2 : 1) && file_count("replaced") == 1);
    write_npy(file, full({1}, 3));
    CHECK(read_npy(file).item<double>() == 3 && file_count("replaced") == 1);
}

void die_while_saving() {
    detail::os::OutputFile output("killed/x.npy");
    output.write("half");
    TerminateProcess(GetCurrentProcess(), 9);
}

/// Runs a command line in a new process, and gives its exit code.
DWORD exit_code_of(std::wstring command, DWORD flags = 0) {
    STARTUPINFOW start{};
    start.cb = sizeof start;
    PROCESS_INFORMATION child{};
    CHECK(CreateProcessW(nullptr, command.data(), nullptr, nullptr, FALSE, flags, nullptr, nullptr, &start, &child) !=
          0);
    WaitForSingleObject(child.hProcess, INFINITE);
    DWORD code = 0;
    GetExitCodeProcess(child.hProcess, &code);
    return code;
}

void killed_while_saving() {
    write_npy(empty_folder("killed") / "x.npy", full({1}, 1));
    CHECK(exit_code_of(L"fluxnn_windows_tests.exe die_while_saving") == 9);
    CHECK(read_npy("killed/x.npy").item<double>() == 1 && file_count("killed") == 1);
}

void command_with_unicode_paths() {
    const fs::path folder = empty_folder(L"\u547d\u4ee4\U0001F600");
    Predictor(Dense(full({1, 2}, 3), Tensor()), {1, 2}).save(folder / "model");
    write_npy(folder / "x.npy", ones({1, 2}));
    const std::wstring in = folder.native() + L"\\";
    CHECK(exit_code_of(L"fluxnn.exe inspect " + in + L"model") == 0);
    CHECK(exit_code_of(L"fluxnn.exe run " + in + L"model " + in + L"x.npy --save " + in + L"y.npy") == 0);
    CHECK(read_npy(folder / "y.npy").item<double>() == 6);
}

void device_names() {
    for (const char* name : {"NUL", "what?.npy", "."}) {
        CHECK(file_error_of([&] { write_npy(name, ones({1})); }).find("cannot write it") != std::string::npos);
        CHECK(!file_error_of([&] { read_npy(name); }).empty());
    }
}

void inside_a_console() {
    const HANDLE screen = GetStdHandle(STD_OUTPUT_HANDLE);
    CHECK(detail::os::is_terminal(&std::cout) && detail::os::terminal_columns(&std::cout).value_or(0) > 0);
    detail::os::write_utf8(std::cout, "\xE2\xA0\x81");
    wchar_t shown = 0;
    DWORD count = 0;
    CHECK(ReadConsoleOutputCharacterW(screen, &shown, 1, {0, 0}, &count) != 0 && shown == 0x2801);
}

void console() {
    CHECK(!detail::os::is_terminal(&std::cout));  // CTest reads it through a pipe
    CHECK(exit_code_of(L"fluxnn_windows_tests.exe inside_a_console", CREATE_NO_WINDOW) == 0);
}

}  // namespace

int main(int argc, char** argv) {
    const std::map<std::string, void (*)()> cases{{"unloading", unloading},
                                                  {"exit_with_a_plugin", [] { use_plugin(); }},
                                                  {"unicode_paths", unicode_paths},
                                                  {"command_with_unicode_paths", command_with_unicode_paths},
                                                  {"replacing_an_open_file", replacing_an_open_file},
                                                  {"killed_while_saving", killed_while_saving},
                                                  {"die_while_saving", die_while_saving},
                                                  {"device_names", device_names},
                                                  {"console", console},
                                                  {"inside_a_console", inside_a_console}};
    try {
        cases.at(argc == 2 ? argv[1] : "")();
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
