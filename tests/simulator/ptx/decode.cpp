#include <algorithm>
#include <cctype>
#include <cfenv>
#include <cstring>
#include <map>
#include <utility>

#include "simulator/ptx/program.hpp"

namespace ptx {
namespace {

using Kind = Instruction::Kind;
using Words = std::vector<std::string_view>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Names, numbers and directives are one token each, and so is every other sign.
class Tokens {
public:
    explicit Tokens(std::string_view text) : rest_(text) {}

    std::string_view peek() const { return Tokens(*this).next(); }

    std::string_view next() {
        const auto skip_to = [&](std::size_t place) { rest_.remove_prefix(std::min(place, rest_.size())); };
        for (skip_to(rest_.find_first_not_of(" \t\r\n")); rest_.starts_with("//");
             skip_to(rest_.find_first_not_of(" \t\r\n"))) {
            skip_to(rest_.find('\n'));
        }
        if (rest_.empty()) {
            throw Fault("the PTX ends too early");
        }
        const auto is_of_a_word = [](char c) { return std::isalnum(c) != 0 || std::strchr("_$%.-", c) != nullptr; };
        const std::string_view token =
            rest_.substr(0, std::max<std::size_t>(std::ranges::find_if_not(rest_, is_of_a_word) - rest_.begin(), 1));
        skip_to(token.size());
        return token;
    }

    /// The tokens before `end`, without commas.
    Words until(std::string_view end) {
        Words words;
        for (std::string_view token = next(); token != end; token = next()) {
            if (token != ",") {
                words.push_back(token);
            }
        }
        return words;
    }

private:
    std::string_view rest_;
};

std::uint64_t number_in(std::string_view word) {
    const bool is_float = word.starts_with("0f") || word.starts_with("0d");  // its bits, in hexadecimal
    return std::strtoull(std::string(word.substr(is_float ? 2 : 0)).c_str(), nullptr, is_float ? 16 : 0);
}

Kind kind_of(const Opcode& opcode) {
    static const std::map<std::string_view, Kind> kinds{{"ld", Kind::load},
                                                        {"st", Kind::store},
                                                        {"bra", Kind::branch},
                                                        {"ret", Kind::exit},
                                                        {"membar", Kind::fence},
                                                        {"fence", Kind::fence},
                                                        {"cas", Kind::compare_and_swap},
                                                        {"inc", Kind::increment},
                                                        {"up", Kind::shuffle_up},
                                                        {"down", Kind::shuffle_down},
                                                        {"bfly", Kind::shuffle_across},
                                                        {"warp", Kind::warp_barrier},
                                                        {"or", Kind::barrier_or},
                                                        {"bar", Kind::barrier}};
    const bool has_sorts = opcode.name == "atom" || opcode.name == "shfl" || opcode.name == "bar";
    for (const std::string_view modifier : has_sorts ? opcode.modifiers : Words()) {
        if (kinds.contains(modifier)) {
            return kinds.at(modifier);
        }
    }
    return opcode.name != "or" && kinds.contains(opcode.name) ? kinds.at(opcode.name) : Kind::compute;
}

/// A card has no instruction for an exact quotient or root. These are about the lengths of what ptxas puts in place.
int cost_of(const Opcode& opcode) {
    const bool divides = opcode.name == "div" || opcode.name == "rem" || opcode.name == "rcp" || opcode.name == "sqrt";
    return !divides || opcode.has("approx") ? 1 : opcode.type.kind == 'f' ? 10 : opcode.type.bits;
}

class Decoder {
public:
    explicit Decoder(std::string_view module) : module_(module) {}

    Program decode(const std::string& kernel) && {
        program_.name = kernel;
        Tokens tokens = from(module_.find(".entry " + kernel + '('), kernel);
        tokens.until("(");
        Function function;
        for (const Words& parameter : declarations_in(tokens.until(")"))) {
            declare(function.scopes[0], Variable::Space::constant, parameter);
        }
        program_.parameters = program_.variables.size();
        tokens.until("{");
        read_body(tokens, function);
        return std::move(program_);
    }

private:
    using Scope = std::map<std::string_view, int>;

    struct Function {
        std::vector<Scope> scopes{1};
        std::map<std::string_view, std::size_t> labels;
        std::vector<std::pair<std::size_t, std::string_view>> branches;
        bool is_called = false;
    };

    Tokens from(std::size_t place, std::string_view name) const {
        if (place == std::string_view::npos) {
            throw Fault("the PTX has no " + std::string(name));
        }
        return Tokens(module_.substr(module_.rfind('\n', place) + 1));
    }

    static std::vector<Words> declarations_in(const Words& list) {
        std::vector<Words> all;
        for (const std::string_view word : list) {
            (word == ".param" ? all.emplace_back() : all.back()).push_back(word);
        }
        return all;
    }

    static std::string_view name_in(const Words& declaration) {
        return *std::ranges::find_if(declaration, [](std::string_view w) { return w[0] != '.' && !is_digit(w[0]); });
    }

    int constant(std::uint64_t value) {
        const auto [found, is_new] = constants_.try_emplace(value, ~static_cast<int>(constants_.size()));
        if (is_new) {
            program_.constants.emplace_back().fill(value);
        }
        return found->second;
    }

    /// From words such as: .global .align 4 .b8 table [ 2 ] = { 7 9 }
    void declare(Scope& scope, Variable::Space space, const Words& words) {
        const auto name = std::ranges::find(words, name_in(words));
        const std::size_t element = Opcode(name[-1]).type.bits / 8;
        const std::size_t bytes = element * (name + 1 != words.end() && name[1] == "[" ? number_in(name[2]) : 1);
        const auto align = std::ranges::find(words, ".align");
        const std::uint64_t address = (program_.variables.size() + 1) << Variable::address_bits |
                                      (align != words.end() ? number_in(align[1]) : element);
        std::size_t table_bytes = program_.tables.size();
        std::size_t& used = space == Variable::Space::shared  ? program_.shared_bytes
                            : space == Variable::Space::local ? program_.local_bytes
                                                              : table_bytes;
        const std::size_t start = std::exchange(used, used + (bytes + 15) / 16 * 16);
        program_.variables.push_back({space, bytes, address, start});
        program_.tables.resize(table_bytes);
        const auto values = std::ranges::find(words, "{");
        for (std::ptrdiff_t i = 1; values != words.end() && values[i] != "}"; ++i) {
            const std::uint64_t value = number_in(values[i]);
            std::memcpy(&program_.tables[start + (i - 1) * element], &value, element);
        }
        scope[*name] = constant(address);
    }

    int operand(Function& function, std::string_view word) {
        static const Scope specials{{"%tid.x", thread_index},
                                    {"%ntid.x", block_size},
                                    {"%ctaid.x", block_index},
                                    {"%nctaid.x", grid_size},
                                    {"%laneid", lane_index}};
        if (is_digit(word[0]) || word[0] == '-') {
            return constant(number_in(word));
        }
        const auto scope = std::find_if(function.scopes.rbegin(), function.scopes.rend(),
                                        [&](const Scope& names) { return names.contains(word); });
        if (scope != function.scopes.rend()) {
            return scope->at(word);
        }
        if (specials.contains(word)) {
            return specials.at(word);
        }
        if (word[0] == '%' && is_digit(word.back())) {  // one of a range such as %r<9>
            return function.scopes[0][word] = program_.registers++;
        }
        if (!of_module_.contains(word)) {
            const Words words = from(module_.find(' ' + std::string(word) + '['), word).until(";");
            const bool is_shared = std::ranges::count(words, ".shared") > 0;
            declare(of_module_, is_shared ? Variable::Space::shared : Variable::Space::constant, words);
        }
        return of_module_.at(word);
    }

    /// From after the opening brace.
    void read_body(Tokens& tokens, Function& function) {
        while (!function.scopes.empty()) {
            const std::string_view first = tokens.peek();
            if (first == "{" || first == "}") {
                tokens.next() == "{" ? void(function.scopes.emplace_back()) : function.scopes.pop_back();
            } else if (first[0] == '$') {
                function.labels[tokens.until(":").at(0)] = program_.code.size();
            } else if (first[0] == '.') {
                read_directive(function, tokens.until(";"));
            } else if (first.starts_with("call")) {
                read_call(function, tokens.until(";"));
            } else {
                read_instruction(function, tokens.until(";"));
            }
        }
        function.labels[""] = program_.code.size();
        for (const auto& [place, label] : function.branches) {
            program_.code[place].offset = static_cast<std::int64_t>(function.labels.at(label));
        }
    }

    void read_directive(Function& function, const Words& words) {
        if (words[0] == ".reg" && words.back() != ">") {
            std::for_each(words.begin() + 2, words.end(),
                          [&](std::string_view name) { function.scopes.back()[name] = program_.registers++; });
        } else if (words[0] == ".shared" || words[0] == ".local" || words[0] == ".param") {
            declare(function.scopes.back(), words[0] == ".shared" ? Variable::Space::shared : Variable::Space::local,
                    words);
        }
    }

    /// call.uni ( result ) name ( arguments ). The callee's parameters become other names for the caller's.
    void read_call(Function& caller, Words words) {
        const auto name_place = words.at(1) == "(" ? std::ranges::find(words, ")") + 1 : words.begin() + 1;
        const std::string name(*name_place);
        words.erase(name_place);
        std::erase_if(words, [](std::string_view word) { return word == "(" || word == ")"; });
        // The definition comes after any declaration, and its line is the only other one with ".func".
        std::size_t place = module_.size();
        do {
            place = module_.rfind(".func", place - 1);
        } while (place != std::string_view::npos &&
                 module_.substr(place, module_.find('\n', place) - place).find(name) == std::string_view::npos);
        Tokens tokens = from(place, name);
        Words head = tokens.until("{");
        head.erase(head.begin(), std::ranges::find(head, ".param"));
        Function callee;
        callee.is_called = true;
        std::size_t given = 1;
        for (const Words& parameter : declarations_in(head)) {
            callee.scopes[0][name_in(parameter)] = operand(caller, words.at(given++));
        }
        read_body(tokens, callee);
    }

    void read_instruction(Function& function, const Words& words) {
        Instruction instruction;
        instruction.text = {words.front().begin(), words.back().end()};
        auto word = words.begin();
        if (*word == "@") {
            instruction.guard_is_negated = *++word == "!";
            word += instruction.guard_is_negated ? 1 : 0;
            instruction.guard = operand(function, *word++);
        }
        const Opcode opcode(*word++);
        if (opcode.name == "griddepcontrol") {
            return;  // it lets kernels overlap, and here they never do
        }
        instruction.kind = kind_of(opcode);
        instruction.type = opcode.type;
        instruction.is_shared = opcode.has("shared");
        if (instruction.kind == Kind::branch || (instruction.kind == Kind::exit && function.is_called)) {
            instruction.kind = Kind::branch;
            function.branches.emplace_back(program_.code.size(), word != words.end() ? *word++ : "");
        }
        const bool has_halves = opcode.name == "mov" && std::ranges::count(words, "{") > 0;
        instruction.kind = has_halves && *word == "{" ? Kind::unpack : instruction.kind;
        for (; word != words.end(); ++word) {
            if (*word == "[") {
                instruction.address = operand(function, *++word);
                instruction.offset = word[1] == "+" ? static_cast<std::int64_t>(number_in(word[2])) : 0;
                word = std::find(word, words.end(), "]");
            } else if (*word != "{" && *word != "}" && *word != "|") {
                instruction.operands.push_back(operand(function, *word));
            }
        }
        if (instruction.kind == Kind::compute) {
            describe_computation(instruction,
                                 has_halves ? Opcode(opcode.type.bits == 64 ? "pack.b32" : "pack.b16") : opcode);
        }
        program_.has_barriers = program_.has_barriers || instruction.kind >= Kind::barrier;
        program_.code.push_back(std::move(instruction));
    }

    static void describe_computation(Instruction& instruction, const Opcode& opcode) {
        instruction.operation = operation_for(opcode);
        if (instruction.operation == nullptr || instruction.operands.size() > 5) {
            throw Fault("the emulator lacks " + std::string(instruction.text));
        }
        instruction.rounding = opcode.has("rz")   ? FE_TOWARDZERO
                               : opcode.has("rm") ? FE_DOWNWARD
                               : opcode.has("rp") ? FE_UPWARD
                                                  : 0;
        instruction.cost = cost_of(opcode);
        const auto is_float64 = [](Type type) { return type.kind == 'f' && type.bits == 64; };
        instruction.is_float64 =
            (is_float64(opcode.type) || is_float64(opcode.source)) && opcode.name != "mov" && opcode.name != "selp";
    }

    std::string_view module_;
    Program program_;
    Scope of_module_;
    std::map<std::uint64_t, int> constants_;
};

}  // namespace

Opcode::Opcode(std::string_view text) : name(text.substr(0, text.find('.'))) {
    for (text.remove_prefix(name.size()); !text.empty(); text.remove_prefix(1 + modifiers.back().size())) {
        const std::string_view word = modifiers.emplace_back(text.substr(1, text.find('.', 1) - 1));
        if (word == "pred" || (word.size() > 1 && std::strchr("busf", word[0]) != nullptr && is_digit(word[1]))) {
            source = {word[0], word == "pred" ? 1 : static_cast<int>(number_in(word.substr(1)))};
            type = type.bits == 0 ? source : type;
        }
    }
}

bool Opcode::has(std::string_view modifier) const { return std::ranges::count(modifiers, modifier) > 0; }

Program decode(std::string_view module, const std::string& kernel) { return Decoder(module).decode(kernel); }

}  // namespace ptx
