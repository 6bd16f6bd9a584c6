// Turns a vector program into x86-64 code, through Xbyak. A row goes a few vectors at a time, whose instructions take
// turns so that none waits for the one before; then a vector at a time; and then by halves, down to one element.
#define XBYAK_CPU_CACHE 0  // its survey of the caches, which is not needed, does not compile with older MinGW
#include <xbyak/xbyak_util.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>

#include "cpu/generated/routine.hpp"

namespace fluxnn::detail::cpu {
namespace {

using Xbyak::Operand;
using Xbyak::Xmm;

/// The most values that the program has in registers at once, were there enough.
int most_live_values(const VectorProgram& program) {
    std::vector<bool> live(program.ops.size());
    int count = 0;
    int most = 1;
    for (std::size_t i = program.ops.size(); i-- > 0;) {
        count -= live[i] ? 1 : 0;
        for (const int read : program.ops[i].reads) {
            if (read >= 0 && !program.ops[read].is_leaf() && !live[read]) {
                live[read] = true;
                most = std::max(most, ++count);
            }
        }
    }
    return most;
}

class Assembler : public Xbyak::CodeGenerator {
public:
    /// With a buffer of ours, Xbyak leaves the pages' protection alone.
    Assembler(const VectorProgram& program, std::vector<unsigned char>& buffer)
        : CodeGenerator(buffer.size(), buffer.data()), program_(program), places_(program.ops.size()) {
        write_constants();
        entry_ = getSize();
        dd(0xFA1E0FF3);  // endbr64, for processors that check where a call lands
        frame_.emplace(this, 4, 1 + pointer_registers, 16 * kept_registers, false);
        for (int i = 0; i < kept_registers; ++i) {
            vmovups(kept_at(i), Xmm(15 - i));
        }
        write_rows();
        for (int i = 0; i < kept_registers; ++i) {
            vmovups(Xmm(15 - i), kept_at(i));
        }
        vzeroupper();
        frame_->close();
    }

    std::size_t entry() const { return entry_; }
    bool fits() const { return most_slots_ * program_.vector_bytes <= static_cast<int>(sizeof(Routine::Spills)); }

private:
    static constexpr int pointer_registers = 9;
    static constexpr int nowhere = -1;
#ifdef _WIN32
    static constexpr int kept_registers = 10;  ///< the caller expects xmm6 to xmm15 back
#else
    static constexpr int kept_registers = 0;
#endif

    /// An op's value in one of the vectors that go together.
    struct Value {
        int op;
        int copy;
        int reg = nowhere;
        int slot = nowhere;        ///< among the spills
        std::vector<int> reads{};  ///< the times of those to come, the latest first
    };

    // NOLINTBEGIN(bugprone-unchecked-optional-access): the constructor makes the frame first
    const Xbyak::Reg64& operands() const { return frame_->p[0]; }
    const Xbyak::Reg64& rows() const { return frame_->p[1]; }
    const Xbyak::Reg64& length() const { return frame_->p[2]; }
    const Xbyak::Reg64& spills() const { return frame_->p[3]; }
    const Xbyak::Reg64& at() const { return frame_->t[0]; }
    const Xbyak::Reg64& pointer_register(int operand) const { return frame_->t[1 + operand]; }
    // NOLINTEND(bugprone-unchecked-optional-access)

    bool is_single() const { return program_.element_bytes == 4; }
    bool has_avx512() const { return program_.vector_bytes == 64; }
    int registers() const { return has_avx512() ? 32 : 16; }
    Xbyak::Address kept_at(std::size_t i) { return ptr[rsp + 16 * i]; }
    Xbyak::Address field(int operand, std::size_t offset) {
        return qword[operands() + operand * sizeof(RowOperand) + offset];
    }

    void write_constants() {
        L(constants_);
        for (std::size_t i = 0; i < program_.ops.size(); ++i) {
            places_[i] = static_cast<int>(getSize());
            for (int lane = 0; program_.ops[i].code == VectorOp::constant && lane < program_.vector_bytes;
                 lane += program_.element_bytes) {
                db(program_.ops[i].number, program_.element_bytes);
            }
        }
    }

    void write_rows() {
        for (int i = 0; i < std::min(program_.operands, pointer_registers); ++i) {
            mov(pointer_register(i), field(i, offsetof(RowOperand, first)));
        }
        Xbyak::Label row;
        Xbyak::Label row_end;
        L(row);
        xor_(at(), at());
        const int live = most_live_values(program_);
        if (const int copies = program_.ops.size() > 200 ? 1 : 4 * live <= registers() ? 4 : 2; copies > 1) {
            write_loop(copies);
        }
        write_loop(1);
        cmp(at(), length());
        je(row_end, T_NEAR);
        for (int bytes = program_.vector_bytes / 2; bytes >= program_.element_bytes; bytes /= 2) {
            Xbyak::Label skip;
            test(length(), bytes);
            jz(skip, T_NEAR);
            write_body(bytes, 1);
            L(skip);
        }
        L(row_end);
        for (int i = 0; i < program_.operands; ++i) {
            if (i < pointer_registers) {
                add(pointer_register(i), field(i, offsetof(RowOperand, row_bytes)));
            } else {
                mov(rax, field(i, offsetof(RowOperand, row_bytes)));
                add(field(i, offsetof(RowOperand, first)), rax);
            }
        }
        dec(rows());
        jnz(row, T_NEAR);
    }

    void write_loop(int copies) {
        Xbyak::Label top;
        Xbyak::Label end;
        const auto see_if_it_fits = [&] {
            lea(rax, ptr[at() + static_cast<std::size_t>(copies) * program_.vector_bytes]);
            cmp(rax, length());
        };
        see_if_it_fits();
        ja(end, T_NEAR);
        L(top);
        write_body(program_.vector_bytes, copies);
        see_if_it_fits();
        jbe(top, T_NEAR);
        L(end);
    }

    /// The program on `copies` vectors of this many bytes.
    void write_body(int bytes, int copies) {
        bytes_ = bytes;
        copies_ = copies;
        const int count = static_cast<int>(program_.ops.size()) * copies;
        values_.clear();
        for (int time = 0; time < count; ++time) {
            values_.push_back({time / copies, time % copies});
        }
        for (int time = count - 1; time >= 0; --time) {
            for_each_read(values_[time], [&](Value& read) { read.reads.push_back(time); });
        }
        holders_.assign(registers(), nullptr);
        free_slots_.clear();
        slots_ = 0;
        for (Value& value : values_) {
            if (!op_of(value).is_leaf()) {
                locked_ = 0;
                write_op(value);
            }
        }
        add(at(), bytes * copies);
    }

    const VectorOp& op_of(const Value& value) const { return program_.ops[value.op]; }

    /// All copies share what is the same along a row.
    Value& read_by(const Value& value, int position) {
        const int op = op_of(value).reads[position];
        const bool is_shared = program_.ops[op].is_leaf() && program_.ops[op].code != VectorOp::load;
        return values_[op * copies_ + (is_shared ? 0 : value.copy)];
    }

    template <class Body>
    void for_each_read(const Value& value, const Body& body) {
        for (int i = 0; i < 3 && op_of(value).reads[i] >= 0; ++i) {
            body(read_by(value, i));
        }
    }

    Xmm vector(int reg) const {
        return bytes_ == 64 ? Xbyak::Zmm(reg) : bytes_ == 32 ? Xmm(Xbyak::Ymm(reg)) : Xmm(reg);
    }

    /// It may use rax, and so serves only until the next call.
    Xbyak::Address address_of(const Value& value) {
        const VectorOp& op = op_of(value);
        if (value.slot != nowhere) {
            return ptr[spills() + static_cast<std::size_t>(value.slot) * program_.vector_bytes];
        }
        if (op.code == VectorOp::constant) {
            return ptr[rip + constants_ + places_[value.op]];
        }
        const auto operand = static_cast<int>(op.number);
        if (operand >= pointer_registers) {
            mov(rax, field(operand, offsetof(RowOperand, first)));
        }
        const Xbyak::Reg64& row = operand < pointer_registers ? pointer_register(operand) : rax;
        return op.code == VectorOp::broadcast ? ptr[row]
                                              : ptr[row + at() + static_cast<std::size_t>(value.copy) * bytes_];
    }

    void load_into(int reg, const Value& value) {
        const VectorOp::Code code = op_of(value).code;
        if (value.reg != nowhere) {
            vmovaps(vector(reg), vector(value.reg));
        } else if (code == VectorOp::broadcast && is_single()) {
            vbroadcastss(vector(reg), address_of(value));
        } else if (code == VectorOp::broadcast && bytes_ >= 32) {
            vbroadcastsd(bytes_ == 64 ? Xbyak::Zmm(reg) : Xbyak::Ymm(reg), address_of(value));
        } else if (code == VectorOp::broadcast) {
            vmovddup(vector(reg), address_of(value));
        } else if (code != VectorOp::load || bytes_ >= 16) {
            vmovups(vector(reg), address_of(value));
        } else if (bytes_ == 8) {
            vmovsd(vector(reg), address_of(value));
        } else {
            vmovss(vector(reg), address_of(value));
        }
    }

    /// If none is free, the value that is wanted last gives way. One that can be read again from memory goes first.
    int take_register() {
        const auto worth = [&](int reg) {
            const Value* value = holders_[reg];
            return (locked_ >> reg & 1) != 0 ? std::numeric_limits<int>::max()
                   : value == nullptr        ? std::numeric_limits<int>::min()
                                             : -value->reads.back() - (op_of(*value).is_leaf() ? 1 << 20 : 0);
        };
        int best = 0;
        for (int reg = 1; reg < registers(); ++reg) {
            best = worth(reg) < worth(best) ? reg : best;
        }
        if (Value* evicted = std::exchange(holders_[best], nullptr)) {
            if (!op_of(*evicted).is_leaf() && evicted->slot == nowhere) {
                if (free_slots_.empty()) {
                    free_slots_.push_back(slots_++);
                    most_slots_ = std::max(most_slots_, slots_);
                }
                evicted->slot = free_slots_.back();
                free_slots_.pop_back();
                vmovups(address_of(*evicted), vector(best));
            }
            evicted->reg = nowhere;
        }
        locked_ |= 1U << best;
        return best;
    }

    void hold(Value& value, int reg) {
        value.reg = reg;
        holders_[reg] = &value;
    }

    Xmm in_register(Value& value) {
        if (value.reg == nowhere) {
            const int reg = take_register();
            load_into(reg, value);
            hold(value, reg);
        }
        locked_ |= 1U << value.reg;
        return vector(value.reg);
    }

    /// Brings it into a register, unless an instruction can read it where it lies.
    void make_readable(Value& value) {
        const VectorOp::Code code = op_of(value).code;
        const bool is_read_again = code == VectorOp::load && value.reads.size() > 1;
        if (value.reg != nowhere || code == VectorOp::broadcast || (code == VectorOp::load && bytes_ < 16) ||
            is_read_again) {
            in_register(value);
        }
    }

    /// Calls `emit` with the register or the address of a readable value.
    template <class Emit>
    void with_operand(const Value& value, const Emit& emit) {
        value.reg != nowhere ? emit(vector(value.reg)) : emit(address_of(value));
    }

    static bool is_last_use(const Value& value) { return value.reg != nowhere && value.reads.size() == 1; }

    /// A register that holds this value, and that the next instruction may overwrite.
    int own_copy(Value& value) {
        if (is_last_use(value)) {
            locked_ |= 1U << value.reg;
            return value.reg;
        }
        locked_ |= value.reg != nowhere ? 1U << value.reg : 0;
        const int reg = take_register();
        load_into(reg, value);
        return reg;
    }

    void write_op(Value& value) {
        for_each_read(value, [&](const Value& read) { locked_ |= read.reg != nowhere ? 1U << read.reg : 0; });
        const VectorOp::Code code = op_of(value).code;
        int reg = nowhere;
        if (code == VectorOp::store) {
            const Xmm from = in_register(read_by(value, 0));
            const Xbyak::Address to = address_of(value);
            bytes_ >= 16 ? vmovups(to, from) : bytes_ == 8 ? vmovsd(to, from) : vmovss(to, from);
        } else if (code == VectorOp::move) {
            reg = own_copy(read_by(value, 0));
        } else if (code == VectorOp::blend) {
            reg = write_blend(read_by(value, 0), read_by(value, 1), read_by(value, 2));
        } else if (op_of(value).reads[2] >= 0) {
            reg = write_fused(code, &read_by(value, 0), &read_by(value, 1), read_by(value, 2));
        } else {
            reg = op_of(value).reads[1] >= 0 ? write_binary(op_of(value), &read_by(value, 0), &read_by(value, 1))
                                             : write_unary(op_of(value), read_by(value, 0));
        }
        for_each_read(value, [&](Value& read) {
            if (read.reads.pop_back(); read.reads.empty()) {
                if (read.reg != nowhere) {
                    holders_[std::exchange(read.reg, nowhere)] = nullptr;
                }
                if (read.slot != nowhere) {
                    free_slots_.push_back(read.slot);
                }
            }
        });
        if (reg != nowhere) {
            hold(value, reg);
        }
    }

    int result_register(const Value& a) { return is_last_use(a) ? a.reg : take_register(); }

#define FLUXNN_PACKED(name, ...) is_single() ? name##ps(__VA_ARGS__) : name##pd(__VA_ARGS__)
#define FLUXNN_WORDS(name, ...) is_single() ? name##d(__VA_ARGS__) : name##q(__VA_ARGS__)

    int write_unary(const VectorOp& op, Value& read) {
        const Xmm a = in_register(read);
        const int reg = result_register(read);
        const Xmm y = vector(reg);
        const auto number = static_cast<std::uint8_t>(op.number);
        if (op.code == VectorOp::sqrt) {
            FLUXNN_PACKED(vsqrt, y, a);
        } else if (op.code == VectorOp::shift_left) {
            FLUXNN_WORDS(vpsll, y, a, number);
        } else if (op.code == VectorOp::shift_right) {
            FLUXNN_WORDS(vpsrl, y, a, number);
        } else if (has_avx512()) {
            FLUXNN_PACKED(vrndscale, y, a, number);
        } else {
            FLUXNN_PACKED(vround, y, a, number);
        }
        return reg;
    }

    int write_binary(const VectorOp& op, Value* first, Value* second) {
        const bool commutes = op.code == VectorOp::add || op.code == VectorOp::multiply ||
                              op.code == VectorOp::bit_and || op.code == VectorOp::bit_or ||
                              op.code == VectorOp::bit_xor;
        if (commutes && first->reg == nowhere) {
            std::swap(first, second);
        }
        const Xmm a = in_register(*first);
        make_readable(*second);
        const int reg = result_register(is_last_use(*first) ? *first : *second);
        const Xmm y = vector(reg);
        with_operand(*second, [&](const Operand& b) {
            switch (op.code) {
                case VectorOp::add: return FLUXNN_PACKED(vadd, y, a, b);
                case VectorOp::subtract: return FLUXNN_PACKED(vsub, y, a, b);
                case VectorOp::multiply: return FLUXNN_PACKED(vmul, y, a, b);
                case VectorOp::divide: return FLUXNN_PACKED(vdiv, y, a, b);
                case VectorOp::minimum: return FLUXNN_PACKED(vmin, y, a, b);
                case VectorOp::maximum: return FLUXNN_PACKED(vmax, y, a, b);
                case VectorOp::bit_and: return vandps(y, a, b);
                case VectorOp::and_not: return vandnps(y, a, b);
                case VectorOp::bit_or: return vorps(y, a, b);
                case VectorOp::bit_xor: return vxorps(y, a, b);
                case VectorOp::subtract_bits: return FLUXNN_WORDS(vpsub, y, a, b);
                default: return write_comparison(y, a, b, static_cast<std::uint8_t>(op.number));
            }
        });
        return reg;
    }

    void write_comparison(const Xmm& y, const Xmm& a, const Operand& b, std::uint8_t predicate) {
        if (has_avx512()) {
            FLUXNN_PACKED(vcmp, k1, a, b, predicate);
            FLUXNN_WORDS(vpmovm2, y, k1);
        } else {
            FLUXNN_PACKED(vcmp, y, a, b, predicate);
        }
    }

    int write_blend(Value& mask, Value& if_set, Value& if_clear) {
        if (has_avx512()) {
            const Xmm a = in_register(if_set);
            make_readable(if_clear);
            const int reg = own_copy(mask);
            constexpr std::uint8_t first_chooses = 0xCA;
            with_operand(if_clear, [&](const Operand& b) { vpternlogd(vector(reg), a, b, first_chooses); });
            return reg;
        }
        const Xmm chooser = in_register(mask);
        const Xmm b = in_register(if_clear);
        make_readable(if_set);
        const int reg = result_register(is_last_use(mask) ? mask : if_clear);
        with_operand(if_set, [&](const Operand& a) { FLUXNN_PACKED(vblendv, vector(reg), b, a, chooser); });
        return reg;
    }

    /// The instruction overwrites a factor (form 213) or the addend (form 231).
    int write_fused(VectorOp::Code code, Value* first, Value* second, Value& addend) {
        if (first->reg == nowhere || is_last_use(*second)) {
            std::swap(first, second);
        }
        const bool replaces_factor = is_last_use(*first) && !is_last_use(addend);
        const Xmm a = in_register(replaces_factor ? *second : *first);
        Value& last = replaces_factor ? addend : *second;
        make_readable(last);
        const int reg = own_copy(replaces_factor ? *first : addend);
        const Xmm y = vector(reg);
        with_operand(last, [&](const Operand& b) {
            if (code == VectorOp::mul_add) {
                replaces_factor ? (FLUXNN_PACKED(vfmadd213, y, a, b)) : (FLUXNN_PACKED(vfmadd231, y, a, b));
            } else if (code == VectorOp::negated_mul_add) {
                replaces_factor ? (FLUXNN_PACKED(vfnmadd213, y, a, b)) : (FLUXNN_PACKED(vfnmadd231, y, a, b));
            } else {
                replaces_factor ? (FLUXNN_PACKED(vfmsub213, y, a, b)) : (FLUXNN_PACKED(vfmsub231, y, a, b));
            }
        });
        return reg;
    }

#undef FLUXNN_PACKED
#undef FLUXNN_WORDS

    const VectorProgram& program_;
    Xbyak::Label constants_;
    std::vector<int> places_;  ///< of each constant, after that label
    std::size_t entry_ = 0;
    std::optional<Xbyak::util::StackFrame> frame_;
    int most_slots_ = 0;

    // Of the body that is being written.
    int bytes_ = 0;
    int copies_ = 1;
    std::vector<Value> values_;    ///< in the order in which they are computed
    std::vector<Value*> holders_;  ///< for each register
    std::uint32_t locked_ = 0;     ///< the registers that the present instruction needs
    int slots_ = 0;
    std::vector<int> free_slots_;
};

}  // namespace

std::shared_ptr<const Routine> assemble(const VectorProgram& program) {
    // There are nine bodies at most, and an op in one takes no more than eleven instructions of 12 bytes.
    std::vector<unsigned char> buffer(4096 + program.ops.size() * (9 * 11 * 12 + 64));
    const Assembler assembler(program, buffer);
    return assembler.fits()
               ? std::make_shared<const Routine>(std::span(buffer).first(assembler.getSize()), assembler.entry())
               : nullptr;
}

}  // namespace fluxnn::detail::cpu
