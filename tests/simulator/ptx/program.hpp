// A kernel's PTX, decoded for the emulator. PTX is the portable assembly that nvcc and NVRTC make of CUDA C++.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

inline constexpr int warp_size = 32;

/// A bit for each lane of a warp.
using Mask = std::uint32_t;
/// Each lane's bits. A narrow type is in the low ones.
using Register = std::array<std::uint64_t, warp_size>;

/// A kernel did what CUDA forbids or leaves undefined, or has PTX that the emulator lacks.
struct Fault : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Type {
    char kind = 0;  ///< b, u, s, f, or p for a predicate
    int bits = 0;
};

/// As in "cvt.rzi.s32.f64".
struct Opcode {
    explicit Opcode(std::string_view text);

    bool has(std::string_view modifier) const;

    std::string_view name;
    std::vector<std::string_view> modifiers;
    Type type;    ///< the first that it names
    Type source;  ///< the last
};

/// An instruction's result and sources, in the lanes that run it.
struct Operands {
    Mask lanes;
    Register* result;
    std::array<const Register*, 4> sources;
    Register* carry;
};

using Operation = void (*)(const Operands&);

/// Null for all but the instructions that work on each lane's registers alone.
Operation operation_for(const Opcode& opcode);

/// The registers that every thread starts with.
enum Special : std::uint8_t { thread_index, block_size, block_index, grid_size, lane_index, carry_flag, special_count };

struct Instruction {
    enum class Kind : std::uint8_t {
        compute,
        unpack,  ///< one register into its two halves
        load,
        store,
        branch,
        exit,
        fence,
        compare_and_swap,
        increment,
        shuffle_up,  // from here on, lanes wait for each other
        shuffle_down,
        shuffle_across,
        warp_barrier,
        barrier,
        barrier_or,
    };

    Kind kind = Kind::compute;
    Operation operation = nullptr;
    Type type;
    int rounding = 0;  ///< as fesetround takes it, or 0 for the nearest
    int guard = -1;    ///< the predicate under which it runs, if any
    bool guard_is_negated = false;
    /// In the order of the text, without the address. A register's number, or the complement of a constant's.
    std::vector<int> operands;
    int address = 0;
    bool is_shared = false;
    std::int64_t offset = 0;  ///< from that address, or for a branch the place of its target
    int cost = 1;
    bool is_float64 = false;
    std::string_view text;
};

/// Memory that PTX declares.
struct Variable {
    enum class Space : std::uint8_t { constant, shared, local };

    /// Each variable has a range of small addresses to itself, so that no overrun reaches another.
    static constexpr int address_bits = 20;

    Space space;
    std::size_t bytes;
    std::uint64_t address;  ///< no better aligned than it was declared
    std::size_t start = 0;  ///< in its space's memory
};

struct Program {
    std::string name;
    std::vector<Instruction> code;
    std::vector<Register> constants;
    int registers = special_count;
    std::vector<Variable> variables;
    std::size_t parameters = 0;     ///< the first of the variables are the kernel's
    std::vector<std::byte> tables;  ///< the constant space, with room for the parameters
    std::size_t shared_bytes = 0;
    std::size_t local_bytes = 0;  ///< of each thread
    bool has_barriers = false;
};

/// One kernel of a module, with the functions that it calls put in their places. The module's text must outlive it.
Program decode(std::string_view module, const std::string& kernel);

}  // namespace ptx
