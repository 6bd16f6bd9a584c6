// Machine code for a straight line of vector operations, made while the program runs.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/os/pages.hpp>
#include <fluxnn/internal/shared_code.hpp>

#include <array>
#include <memory>
#include <string_view>
#include <vector>

namespace fluxnn::detail::cpu {

#ifdef FLUXNN_XBYAK
inline constexpr bool generates_code = true;
#else
inline constexpr bool generates_code = false;
#endif

/// One operation, whose value is named by its place in the program. A mask is a vector with all or no bits in a lane.
struct VectorOp {
    enum Code : std::uint8_t {
        load,       ///< the next elements of operand `number`
        broadcast,  ///< the one element that operand `number` has for this row
        constant,   ///< whose bits are `number`
        store,      ///< a into operand `number`
        move,
        add,
        subtract,
        multiply,
        divide,
        minimum,  ///< these two give b if either is NaN
        maximum,
        sqrt,
        round,            ///< `number` is x86's rounding mode
        mul_add,          ///< a b + c
        negated_mul_add,  ///< c - a b
        mul_sub,          ///< a b - c
        bit_and,
        and_not,  ///< b and not a
        bit_or,
        bit_xor,
        compare,  ///< `number` is x86's predicate
        blend,    ///< a ? b : c
        shift_left,
        shift_right,
        subtract_bits,
    };

    Code code;
    std::array<std::int16_t, 3> reads{-1, -1, -1};  ///< a, b and c
    std::uint64_t number = 0;

    bool is_leaf() const { return code <= constant; }
    friend bool operator==(const VectorOp&, const VectorOp&) = default;
};

struct VectorProgram {
    int element_bytes;
    int vector_bytes;  ///< 32 for AVX2, or 64 for AVX-512
    int operands;
    std::vector<VectorOp> ops{};
};

struct RowOperand {
    void* first;
    Index row_bytes;  ///< from one row to the next
};

/// Runs its program on every element of some rows, and touches no others.
class Routine {
public:
    /// Room for the values that do not fit the registers.
    struct alignas(64) Spills {
        std::array<std::byte, std::size_t{128} * 64> bytes;
    };

    Routine(std::span<const unsigned char> code, std::size_t entry) : pages_(code), entry_(entry) {}

    bool can_run() const { return pages_.start() != nullptr; }
    /// There is at least one row. It leaves `operands` changed.
    void run(RowOperand* operands, Index rows, Index bytes_in_a_row, Spills& spills) const {
        using Entry = void (*)(RowOperand*, Index, Index, Spills*);
        reinterpret_cast<Entry>(pages_.start() + entry_)(operands, rows, bytes_in_a_row, &spills);
    }

private:
    os::ExecutablePages pages_;
    std::size_t entry_;
};

/// Every op of the program is a store, or is read. Null if it has too many live values.
std::shared_ptr<const Routine> assemble(const VectorProgram& program);

/// The routine that was made lately for this key, or else that of `trace`. Null where there can be none.
std::shared_ptr<const Routine> routine_for(std::string_view key, FunctionRef<VectorProgram()> trace);

}  // namespace fluxnn::detail::cpu
