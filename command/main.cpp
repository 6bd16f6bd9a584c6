// The fluxnn command. docs/saved-models.md describes it.
#include <fluxnn/internal/os/terminal.hpp>

#include <CLI/CLI.hpp>

#include <iostream>

#include "command.hpp"

using namespace fluxnn;
using namespace fluxnn::command;

namespace {

void add_cuts(CLI::App& app, Flags& flags) {
    const auto add = [&](const char* name, auto& values, const char* help) {
        return app.add_option(name, values, help)->allow_extra_args(false)->group("For an ONNX file");
    };
    add("--from", flags.from, "A named value that becomes an input");
    add("--to", flags.to, "A named value that becomes an output");
    add("--fix", flags.fixed, "An input that becomes a constant: a number or an .npy file")
        ->delimiter('=')
        ->type_name("NAME=VALUE");
}

void add_planning(CLI::App& app, Flags& flags) {
    add_cuts(app, flags);
    app.add_option("--axis", flags.axes, "The length of an axis that the file leaves open")
        ->delimiter('=')
        ->allow_extra_args(false)
        ->type_name("NAME=LENGTH");
    app.add_option_function<std::string>(
           "--precision",
           [&](const std::string& name) {
               flags.precision = name == "int8"       ? Precision::int8
                                 : name == "bfloat16" ? Precision::bfloat16
                                                      : Precision::exact;
           },
           "Of the weights")
        ->check(CLI::IsMember({"exact", "bfloat16", "int8"}))
        ->group("For an ONNX file");
}

int parse_and_run(int argc, char** argv) {
    Flags flags;
    CLI::App app("Inspects, converts, runs and times models.", "fluxnn");
    app.set_version_flag("--version", FLUXNN_VERSION_TEXT);
    app.require_subcommand(1);
    const auto add = [&](const char* name, const char* help, const char* file, void (*work)(const Flags&)) {
        CLI::App* own = app.add_subcommand(name, help)->callback([&flags, work] { work(flags); });
        own->add_option("model", flags.model, file)->required();
        return own;
    };
    add_cuts(*add("inspect", "Prints what a file holds", "A saved model, an ONNX file or a checkpoint", inspect),
             flags);

    CLI::App* own = add("convert", "Saves an ONNX file as a model for fluxnn::runtime, and prints its error",
                        "An ONNX file", convert);
    own->add_option("result", flags.result, "The file to write")->required();
    own->add_option("inputs", flags.inputs,
                    "An .npy file for each input, on which to measure the error; else they are made up");
    add_planning(*own, flags);
    own->add_option("--dynamic", flags.dynamic, "An axis that takes any length up to this")
        ->delimiter('=')
        ->allow_extra_args(false)
        ->type_name("NAME=LONGEST");
    own->add_option("--multiple", flags.multiple, "Of which every dynamic length is one")->check(CLI::PositiveNumber);
    CLI::Option* stream = own->add_option("--stream", flags.stream_axis, "Save a Streamer, with time on this axis")
                              ->excludes("--dynamic");
    own->add_flag("--look-ahead", flags.look_ahead, "Take a model that reads a bounded future")->needs(stream);

    for (const bool is_timed : {false, true}) {
        constexpr const char* file = "A saved model or an ONNX file";
        own = is_timed ? add("time", "Times a model's calls", file, command::time)
                       : add("run", "Runs a model, and prints its outputs", file, run);
        own->add_option("inputs", flags.inputs, "An .npy file for each input in turn; without any, they are made up");
        add_planning(*own, flags);
        own->add_option("--threads", flags.threads)->check(CLI::PositiveNumber)->capture_default_str();
        is_timed ? own->add_option("--seconds", flags.seconds, "For how long")
                       ->check(CLI::PositiveNumber)
                       ->capture_default_str()
                 : own->add_option("--save", flags.result,
                                   "Write the outputs to this .npz file, or the only one to an .npy file");
    }
#ifdef _WIN32
    argv = app.ensure_utf8(argv);
#endif
    CLI11_PARSE(app, argc, argv);
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return parse_and_run(argc, argv);
    } catch (const std::exception& error) {
        detail::os::write_utf8(std::cerr, std::string("error: ") + error.what() + '\n');
        return 1;
    }
}
