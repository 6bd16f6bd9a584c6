// A saved model as safetensors: its constants, and one array of text that describes the rest.
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/safetensors.hpp>

#include "format/words.hpp"

namespace fluxnn::detail {
namespace {

constexpr int model_format = 1;
constexpr const char* description_name = "description";
constexpr Index most_description_bytes = Index{1} << 25;
constexpr std::size_t most_lengths = 64;
constexpr StoredType int8_type{StoredType::Kind::signed_integer, 1};
constexpr StoredType bfloat16_type{StoredType::Kind::bfloat, 2};

void formula_fields(Words& io, LengthFormula& formula, std::size_t known) {
    io.list(formula.factors, [&](std::size_t& factor) { io.place(factor, known); });
    io.any_number(formula.scale);
    io.any_number(formula.offset);
    io.number(formula.divisor, 1);
    io.number(formula.sign, -1, 1);
    io.place(formula.term, known);
    io.list(formula.table, [&](Index& entry) { io.any_number(entry); });
    io.new_line();
}

void variant_fields(Words& io, Variant& variant, std::size_t lengths) {
    for (Integers* bounds : {&variant.shortest, &variant.longest, &variant.steps}) {
        bounds->resize(lengths);
        std::ranges::for_each(*bounds, [&](Index& bound) { io.number(bound, bounds == &variant.steps ? 1 : 0); });
    }
    io.list(variant.formulas, [&](LengthFormula& formula) {
        formula_fields(io, formula, lengths + (&formula - variant.formulas.data()));
    });
    io.block(variant.graph);
}

void stream_fields(Words& io, StreamShape& stream, SavedState& state) {
    io.list(stream.outputs, [&](StreamOutput& output) {
        io.number(output.axis, 0, max_rank - 1);
        io.number(output.latency, 0);
        io.number(output.flush_length, 0, max_window_value);
    });
    io.list(stream.histories, [&](HistoryShape& history) {
        io.outline(history.dtype, history.shape);
        io.number(history.axis, 0, history.shape.size() - 1);
        io.number(history.rate, 0, max_window_value);
    });
    io.number(stream.warm_up, 0, max_window_value);
    io.number(state.position, 0, stream.warm_up + 1);
}

/// All of a model that its arrays do not hold.
struct Description {
    Precision precision;
    std::vector<NamedLength> lengths;
    std::vector<ModelInput> inputs;
    std::vector<std::string> output_names;
    std::vector<std::string> op_names;
    std::vector<Variants> graphs;
    std::optional<StreamShape> stream;

    void fields(Words& io, SavedState& state) {
        const auto section = [&](std::string_view title) {
            io.new_line();
            io.tag(title);
        };
        section("precision");
        io.choice(precision, "exact bfloat16 int8");
        section("lengths");
        io.list(lengths, [&](NamedLength& length) {
            if (lengths.size() > most_lengths) {
                io.fail("the end of the lengths", io.peek());
            }
            io.name(length.name);
            io.number(length.longest, 1, max_window_value);
            io.number(length.step, 1, length.longest);
            io.list(length.terms, [&](std::size_t& term) { io.place(term, most_lengths); });
        });
        section("inputs");
        io.list(inputs, [&](ModelInput& input) {
            io.name(input.name);
            io.outline(input.dtype, input.shape);
            io.numbers(input.lengths, ModelInput::fixed, std::ssize(lengths) - 1);
        });
        section("outputs");
        io.list(output_names, [&](std::string& name) { io.name(name); });
        section("names");
        io.list(op_names, [&](std::string& name) { io.name(name); });
        section("generator");
        io.bits(state.generator.seed);
        io.bits(state.generator.draws);
        section("stream");
        bool is_stream = stream.has_value();
        io.flag(is_stream);
        if (is_stream) {
            stream_fields(io, stream ? *stream : stream.emplace(), state);
        }
        section("graphs");
        io.list(graphs, [&](Variants& variants) {
            io.list(variants, [&](Variant& variant) { variant_fields(io, variant, lengths.size()); });
        });
    }
};

void check_signature(const SavedModel& model) {
    const Integers longest = model.longest_lengths();
    const auto is_whole = [&](const ModelInput& input) {
        return input.lengths.size() == input.shape.size() && input.shape_at(longest) == input.shape &&
               element_count(input.shape) > 0;
    };
    const auto is_sound = [&](const NamedLength& length) {
        const auto has_it = [&](const ModelInput& input) {
            return std::ranges::count(input.lengths, &length - model.lengths.data()) > 0;
        };
        return std::ranges::any_of(model.inputs, has_it) &&
               std::ranges::all_of(length.terms, [&](std::size_t term) { return term < longest.size(); });
    };
    if (model.inputs.empty() || model.output_names.empty() || !std::ranges::all_of(model.inputs, is_whole) ||
        !std::ranges::all_of(model.lengths, is_sound) || (!model.stream && model.graphs.size() != 1)) {
        model.refuse("its inputs, outputs, lengths and graphs do not fit each other");
    }
}

void check_format(const Input& input, const SafetensorsHeader& header) {
    const auto stated = header.metadata.find(model_format_key);
    if (stated == header.metadata.end()) {
        input.fail(
            "it holds weights, but is no saved model. Build the model, load these into it, and save a Predictor of "
            "that.");
    }
    if (parse_number<int>(stated->second) != model_format) {
        input.fail("it is a saved model of format ", quote(stated->second), ", and this fluxnn reads format ",
                   model_format, ". Use a later fluxnn.");
    }
    if (!header.metadata.contains(checksum_key)) {
        input.fail("it is damaged: it has no checksum");
    }
}

/// Each array as it lies in the file, once the checksum has been found right. Narrow numbers are left as bytes.
TensorMap checked_arrays(const Input& input, const SafetensorsHeader& header) {
    TensorMap arrays;
    [[maybe_unused]] const bool is_right =
        has_right_checksum(header, [&](const std::string& name, const SafetensorsEntry& entry) {
            const bool is_plain = entry.type && entry.type == stored_type(natural_dtype(*entry.type));
            arrays[name] =
                is_plain ? read_entry(input, entry)
                         : read_elements(input, entry.begin, stored_type(DType::uint8), {entry.end - entry.begin});
            return crc32c(HostBytes("load", arrays[name]).view());
        });
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // a fuzzer cannot forge the checksum, as a hostile writer can
    if (!is_right) {
        input.fail("it is damaged: its checksum does not match its contents");
    }
#endif
    return arrays;
}

class ArrayReader {
public:
    ArrayReader(const Input& input, const SafetensorsHeader& header, SavedModel& model)
        : header_(header), model_(model), arrays_(checked_arrays(input, header)) {}

    bool has(const std::string& name) const { return arrays_.contains(name); }

    Tensor take(const std::string& name) {
        if (!has(name) || header_.entries.at(name).type != stored_type(arrays_[name].dtype())) {
            model_.refuse("it lacks the array ", quote(name), ", or has it in a wrong type");
        }
        return arrays_.extract(name).mapped();
    }

    std::shared_ptr<const Weight> take_weight(const std::string& name) {
        const SafetensorsEntry& entry = header_.entries.at(name);
        const Precision precision = entry.type == int8_type       ? Precision::int8
                                    : entry.type == bfloat16_type ? Precision::bfloat16
                                                                  : Precision::exact;
        const Tensor bytes = precision == Precision::exact ? take(name) : arrays_.extract(name).mapped();
        const Tensor scales = precision == Precision::int8 ? take(name + ".scales") : Tensor();
        const auto scales_along = [&](Index axis) {
            return scales.shape() == with_length(Ints::filled(entry.shape.size(), 1), axis, entry.shape[axis]);
        };
        if (entry.shape.size() < 2 || bytes.size() == 0 ||
            (precision == Precision::exact && !is_floating(bytes.dtype())) ||
            (!scales.is_none() && (scales.dtype() != DType::float32 || !(scales_along(0) || scales_along(1))))) {
            model_.refuse(quote(name), " has no weight's type, shape or scales");
        }
        return std::make_shared<const Weight>(entry.shape, precision, bytes, scales);
    }

    void finish() const {
        if (!arrays_.empty()) {
            model_.refuse("nothing reads the array ", quote(arrays_.begin()->first));
        }
    }

private:
    const SafetensorsHeader& header_;
    SavedModel& model_;
    TensorMap arrays_;
};

}  // namespace

void read_description(std::string_view description, SavedModel& model, SavedState& state) {
    Description read{};
    Words io(description, model);
    read.fields(io, state);
    io.tag("");
    model.precision = read.precision;
    model.lengths = std::move(read.lengths);
    model.inputs = std::move(read.inputs);
    model.output_names = std::move(read.output_names);
    model.op_names = std::move(read.op_names);
    model.graphs = std::move(read.graphs);
    model.stream = std::move(read.stream);
    check_signature(model);
}

ModelFile read_model(const Input& input, Index memory_limit) {
    const SafetensorsHeader header = read_safetensors_header(input);
    check_format(input, header);
    const auto model = std::make_shared<SavedModel>();
    model->source = input.name();
    model->memory_limit = memory_limit;
    model->check_bytes(static_cast<double>(input.size()));
    ArrayReader arrays(input, header, *model);
    for (std::size_t i = 0; arrays.has(text("weight.", i)) || arrays.has(text("constant.", i)); ++i) {
        model->add(arrays.has(text("weight.", i)) ? Constant{{}, arrays.take_weight(text("weight.", i))}
                                                  : Constant{arrays.take(text("constant.", i))});
    }
    SavedState state;
    while (arrays.has(text("rest.", state.histories.size()))) {
        state.histories.push_back(arrays.take(text("rest.", state.histories.size())));
    }
    const Tensor description = arrays.take(description_name);
    arrays.finish();
    if (std::cmp_greater(byte_count(description), most_description_bytes)) {
        model->refuse("its description has more than ", most_description_bytes, " bytes");
    }
    read_description(HostBytes("load", description).view(), *model, state);
    return {model, std::move(state)};
}

void write_model(const std::filesystem::path& path, const SavedModel& model, const SavedState& state) {
    std::vector<ArrayToWrite> arrays;
    for (std::size_t i = 0; i < model.constants.size(); ++i) {
        const auto& [values, weight] = model.constants[i];
        if (!weight) {
            arrays.push_back(array_to_write(text("constant.", i), values));
            continue;
        }
        const StoredType type = weight->precision == Precision::int8       ? int8_type
                                : weight->precision == Precision::bfloat16 ? bfloat16_type
                                                                           : stored_type(weight->dtype);
        arrays.push_back({text("weight.", i), type, weight->shape, [own = weight] { return own->bytes(); }});
        if (!weight->scales.is_none()) {
            arrays.push_back(array_to_write(text("weight.", i, ".scales"), weight->scales));
        }
    }
    for (std::size_t i = 0; i < state.histories.size(); ++i) {
        arrays.push_back(array_to_write(text("rest.", i), state.histories[i]));
    }
    Words io;
    SavedState own = state;
    Description{model.precision, model.lengths, model.inputs, model.output_names,
                model.op_names,  model.graphs,  model.stream}
        .fields(io, own);
    if (std::ssize(io.written) > most_description_bytes) {
        throw ArgumentError("save", text("the model's graphs take more than ", most_description_bytes, " bytes"));
    }
    const auto [description, bytes] = tensor_to_fill({io.written.size()}, DType::uint8, io.written.size());
    std::ranges::copy(io.written, static_cast<char*>(bytes));
    arrays.push_back(array_to_write(description_name, description));
    write_arrays(path, std::move(arrays), {{model_format_key, text(model_format)}, {checksum_key, ""}});
}

}  // namespace fluxnn::detail
