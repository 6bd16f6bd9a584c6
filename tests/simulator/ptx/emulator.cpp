#include "simulator/ptx/emulator.hpp"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstring>
#include <numeric>
#include <random>

namespace ptx {
namespace {

using Kind = Instruction::Kind;

template <class Body>
void for_each_lane(Mask lanes, const Body& body) {
    for (; lanes != 0; lanes &= lanes - 1) {
        body(std::countr_zero(lanes));
    }
}

/// Lanes of one warp that are at the same instruction.
struct Path {
    std::size_t next;
    Mask lanes;
    bool waits = false;  ///< for the others that its instruction names
};

struct Warp {
    int number;
    Register* registers;
    std::vector<Path> paths{};  ///< none once all lanes have ended
    std::int64_t instructions = 0;
};

std::vector<unsigned> shuffled(unsigned count) {
    static std::minstd_rand orders;  // NOLINT(bugprone-random-generator-seed): a test has to repeat
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, orders);
    return order;
}

class Emulator {
public:
    explicit Emulator(const Launch& launch)
        : launch_(launch),
          program_(*launch.program),
          shared_(program_.shared_bytes),
          local_(program_.local_bytes * launch.threads) {
        int number = 0;
        for (const Instruction& instruction : program_.code) {
            const bool orders = instruction.kind == Kind::barrier || instruction.kind == Kind::fence;
            left_out_ = orders && number++ == launch.left_out ? &instruction : left_out_;
        }
    }

    Cost run_block(unsigned block) try {
        // Without barriers each warp ends before the next starts, and can pass its registers on.
        static std::vector<Register> registers;
        const std::size_t step = program_.has_barriers ? program_.registers : 0;
        const unsigned warp_count = (launch_.threads + warp_size - 1) / warp_size;
        registers.resize(std::max(registers.size(), step * warp_count + program_.registers));
        block_ = block;
        races_.begin_block();
        std::ranges::fill(shared_, std::byte{0xFF});
        shared_history_.clear();
        float64_instructions_ = 0;
        std::vector<Warp> warps;
        for (const unsigned number : shuffled(warp_count)) {
            start(warps.emplace_back(Warp{static_cast<int>(number), &registers[number * step]}));
        }
        while (std::ranges::any_of(warps, [](const Warp& warp) { return !warp.paths.empty(); })) {
            pass_barrier(warps);
            std::ranges::reverse(warps);
            std::ranges::for_each(warps, [&](Warp& warp) { advance(warp); });
        }
        Cost cost{0, 1.0 * warp_size * float64_instructions_};
        for (const Warp& warp : warps) {
            cost.instructions += 1.0 * warp_size * warp.instructions;
            cost.longest_warp = std::max<double>(cost.longest_warp, warp.instructions);
        }
        return cost;
    } catch (const Fault& fault) {
        throw Fault(std::string(fault.what()) + ", at \"" + std::string(current_->text) + "\" in " + program_.name);
    }

private:
    const Register& source(const Warp& warp, int operand) const {
        return operand < 0 ? program_.constants[~operand] : warp.registers[operand];
    }

    Mask lanes_of(const Warp& warp) const {
        return ~Mask{0} >> std::max<int>((warp.number + 1) * warp_size - launch_.threads, 0);
    }

    void start(Warp& warp) {
        std::iota(warp.registers[thread_index].begin(), warp.registers[thread_index].end(), warp.number * warp_size);
        std::iota(warp.registers[lane_index].begin(), warp.registers[lane_index].end(), 0);
        warp.registers[block_size].fill(launch_.threads);
        warp.registers[block_index].fill(block_);
        warp.registers[grid_size].fill(launch_.blocks);
        warp.paths = {{0, lanes_of(warp)}};
        advance(warp);
    }

    /// Until all its lanes have ended or wait. The path that is furthest behind goes first, so that paths meet again.
    void advance(Warp& warp) {
        while (true) {
            std::ranges::sort(warp.paths, {}, &Path::next);
            for (std::size_t i = warp.paths.size(); i-- > 1;) {
                if (warp.paths[i - 1].next == warp.paths[i].next) {
                    warp.paths[i - 1] = {warp.paths[i].next, warp.paths[i - 1].lanes | warp.paths[i].lanes};
                    warp.paths.erase(warp.paths.begin() + static_cast<std::ptrdiff_t>(i));
                }
            }
            const auto ready = std::ranges::find(warp.paths, false, &Path::waits);
            if (ready == warp.paths.end()) {
                return;
            }
            const Path path = *ready;
            const auto ahead = warp.paths.erase(ready);
            follow(warp, path, ahead != warp.paths.end() ? ahead->next : program_.code.size());
        }
    }

    /// Runs a path until it splits, waits or reaches `stop`, and gives the warp back what is left of it.
    void follow(Warp& warp, Path path, std::size_t stop) {
        while (path.next < stop && path.lanes != 0) {
            const Instruction& instruction = *(current_ = &program_.code[path.next]);
            const Mask lanes = guarded(warp, instruction, path.lanes);
            if (instruction.kind >= Kind::shuffle_up && lanes != 0 && current_ != left_out_ &&
                (instruction.kind >= Kind::barrier ||
                 static_cast<Mask>(source(warp, instruction.operands.back())[std::countr_zero(lanes)] & ~lanes) != 0)) {
                path.waits = true;
                break;
            }
            ++path.next;
            warp.instructions += instruction.cost;
            if (lanes == 0 || current_ == left_out_) {
                continue;
            }
            if (instruction.kind == Kind::branch && lanes == path.lanes) {
                path.next = instruction.offset;
            } else if (instruction.kind == Kind::branch) {
                warp.paths.push_back({static_cast<std::size_t>(instruction.offset), lanes});
                path.lanes &= ~lanes;
                break;
            } else if (instruction.kind == Kind::exit) {
                path.lanes &= ~lanes;
            } else {
                execute(warp, instruction, lanes);
            }
        }
        if (path.lanes != 0 && path.next < program_.code.size()) {
            warp.paths.push_back(path);
        }
    }

    static Mask guarded(const Warp& warp, const Instruction& instruction, Mask lanes) {
        if (instruction.guard < 0) {
            return lanes;
        }
        Mask holds = 0;
        for (int lane = 0; lane < warp_size; ++lane) {
            holds |= static_cast<Mask>(warp.registers[instruction.guard][lane] & 1) << lane;
        }
        return lanes & (instruction.guard_is_negated ? ~holds : holds);
    }

    void pass_barrier(std::vector<Warp>& warps) {
        const std::size_t place =
            std::ranges::find_if(warps, [](const Warp& warp) { return !warp.paths.empty(); })->paths[0].next;
        const Instruction& barrier = *(current_ = &program_.code[place]);
        bool any = false;
        for (const Warp& warp : warps) {
            if (barrier.kind < Kind::barrier || warp.paths.size() != 1 || warp.paths[0].next != place ||
                guarded(warp, barrier, warp.paths[0].lanes) != lanes_of(warp)) {
                throw Fault("only some threads reach a barrier or a shuffle");
            }
            for_each_lane(barrier.kind == Kind::barrier_or ? lanes_of(warp) : 0,
                          [&](int lane) { any = any || (source(warp, barrier.operands.back())[lane] & 1) != 0; });
        }
        for (Warp& warp : warps) {
            warp.paths[0] = {place + 1, lanes_of(warp)};
            ++warp.instructions;
            if (barrier.kind == Kind::barrier_or) {
                warp.registers[barrier.operands[0]].fill(any ? 1 : 0);
            }
        }
        races_.barrier();
    }

    void execute(Warp& warp, const Instruction& instruction, Mask lanes) {
        const auto thread = [&](int lane) { return warp.number * warp_size + lane; };
        switch (instruction.kind) {
            case Kind::compute: return compute(warp, instruction, lanes);
            case Kind::unpack:
                return for_each_lane(lanes, [&](int lane) {
                    const std::uint64_t whole = source(warp, instruction.operands[2])[lane];
                    warp.registers[instruction.operands[0]][lane] = whole;
                    warp.registers[instruction.operands[1]][lane] = whole >> instruction.type.bits / 2;
                });
            case Kind::load:
            case Kind::store: return transfer(warp, instruction, lanes);
            case Kind::fence: return for_each_lane(lanes, [&](int lane) { races_.fence(thread(lane)); });
            case Kind::compare_and_swap:
            case Kind::increment: return for_each_lane(lanes, [&](int lane) { atomic(warp, instruction, lane); });
            case Kind::warp_barrier: return races_.warp_barrier(warp.number);
            default: return shuffle(warp, instruction, lanes);
        }
    }

    void compute(Warp& warp, const Instruction& instruction, Mask lanes) {
        Operands operands{lanes, &warp.registers[instruction.operands[0]], {}, &warp.registers[carry_flag]};
        for (std::size_t i = 1; i < instruction.operands.size(); ++i) {
            operands.sources[i - 1] = &source(warp, instruction.operands[i]);
        }
        float64_instructions_ += instruction.is_float64 ? instruction.cost : 0;
        if (instruction.rounding == 0) {
            return instruction.operation(operands);
        }
        std::fesetround(instruction.rounding);
        instruction.operation(operands);
        std::fesetround(FE_TONEAREST);
    }

    /// shfl result[|found], value, distance, bounds, lanes
    void shuffle(Warp& warp, const Instruction& instruction, Mask lanes) const {
        const int* given = &instruction.operands.back() - 3;
        const Register values = source(warp, given[0]);
        for_each_lane(lanes, [&](int lane) {
            const auto distance = static_cast<int>(source(warp, given[1])[lane] & 31);
            const auto bounds = static_cast<int>(source(warp, given[2])[lane]);
            const int segment = bounds >> 8 & 31;
            const int limit = (lane & segment) | (bounds & 31 & ~segment);
            const bool goes_up = instruction.kind == Kind::shuffle_up;
            const int other = goes_up                                  ? lane - distance
                              : instruction.kind == Kind::shuffle_down ? lane + distance
                                                                       : lane ^ distance;
            const bool found = goes_up ? other >= limit : other <= limit;
            if (found && (lanes >> other & 1) == 0) {
                throw Fault("a shuffle reads a lane that takes no part");
            }
            warp.registers[instruction.operands[0]][lane] = values[found ? other : lane];
            if (instruction.operands.size() == 6) {
                warp.registers[instruction.operands[1]][lane] = found ? 1 : 0;
            }
        });
    }

    enum class Use : std::uint8_t { read, write, atomic };

    /// The host's address of these bytes.
    std::byte* reach(std::uint64_t address, std::size_t bytes, int thread, Use use) {
        if ((address & (bytes - 1)) != 0) {
            throw Fault("a misaligned access");
        }
        const auto follow_races = [&](History& history, std::size_t offset) {
            if (use != Use::atomic && !launch_.only_counts) {
                races_.touch(history, offset, bytes, thread, use == Use::write);
            }
        };
        if (const std::uint64_t number = (address >> Variable::address_bits) - 1; number < program_.variables.size()) {
            const Variable& variable = program_.variables[number];
            if (address < variable.address || address + bytes > variable.address + variable.bytes ||
                (variable.space == Variable::Space::constant && use != Use::read)) {
                throw Fault("an access out of a variable's bounds");
            }
            const std::size_t offset = variable.start + (address - variable.address);
            switch (variable.space) {
                case Variable::Space::constant: return const_cast<std::byte*>(&launch_.tables[offset]);
                case Variable::Space::local: return &local_[thread * program_.local_bytes + offset];
                case Variable::Space::shared: follow_races(shared_history_, offset); return &shared_[offset];
            }
        }
        if (address < region_.begin || address + bytes > region_.end) {
            region_ = launch_.find_memory(address);
        }
        if (address < region_.begin || address + bytes > region_.end) {
            throw Fault("an access outside this card's living allocations");
        }
        follow_races(*region_.history, address - region_.begin);
        return launch_.only_counts && use != Use::read ? discarded_.data() : std::bit_cast<std::byte*>(address);
    }

    template <class T>
    void transfer_as(Warp& warp, const Instruction& instruction, Mask lanes) {
        const std::size_t count = instruction.operands.size();
        const Use use = instruction.kind == Kind::store ? Use::write : Use::read;
        const Register& addresses = source(warp, instruction.address);
        for_each_lane(lanes, [&](int lane) {
            // An address of shared memory may be in a register of 32 bits.
            const std::uint64_t address = addresses[lane] + instruction.offset;
            std::byte* memory = reach(instruction.is_shared ? address & 0xFFFFFFFF : address, count * sizeof(T),
                                      warp.number * warp_size + lane, use);
            for (std::size_t i = 0; i < count; ++i, memory += sizeof(T)) {
                T value = use == Use::write ? static_cast<T>(source(warp, instruction.operands[i])[lane]) : 0;
                if (use == Use::write) {
                    std::memcpy(memory, &value, sizeof(T));
                } else {
                    std::memcpy(&value, memory, sizeof(T));
                    warp.registers[instruction.operands[i]][lane] =
                        static_cast<std::int64_t>(value);  // NOLINT(bugprone-signed-char-misuse)
                }
            }
        });
    }

    void transfer(Warp& warp, const Instruction& instruction, Mask all_lanes) {
        // Most loads are of a kernel's parameters, which every lane reads alike.
        const Register& addresses = source(warp, instruction.address);
        const std::uint64_t number = (addresses[0] >> Variable::address_bits) - 1;
        const bool is_uniform = all_lanes == ~Mask{0} && number < program_.parameters &&
                                std::ranges::count(addresses, addresses[0]) == warp_size;
        const Mask lanes = is_uniform ? 1 : all_lanes;
        const auto as = [&]<class T>(T) {
            instruction.type.kind == 's' ? transfer_as<std::make_signed_t<T>>(warp, instruction, lanes)
                                         : transfer_as<T>(warp, instruction, lanes);
        };
        switch (instruction.type.bits) {
            case 8: as(std::uint8_t{}); break;
            case 16: as(std::uint16_t{}); break;
            case 32: as(std::uint32_t{}); break;
            default: as(std::uint64_t{});
        }
        for (std::size_t i = 0; is_uniform && i < instruction.operands.size(); ++i) {
            Register& loaded = warp.registers[instruction.operands[i]];
            loaded.fill(std::uint64_t{loaded[0]});
        }
    }

    void atomic(Warp& warp, const Instruction& instruction, int lane) {
        const int thread = warp.number * warp_size + lane;
        const std::uint64_t address = source(warp, instruction.address)[lane] + instruction.offset;
        const auto given = [&](int i) {
            return static_cast<std::uint32_t>(source(warp, instruction.operands[i])[lane]);
        };
        auto& word = *reinterpret_cast<std::uint32_t*>(reach(address, sizeof(std::uint32_t), thread, Use::atomic));
        if (launch_.only_counts) {
            word =
                block_ + 1 == launch_.blocks ? given(1) : given(1) + 1;  // the last block has every ticket's last turn
        }
        const std::uint32_t old = word;
        if (instruction.kind == Kind::increment) {
            word = old >= given(1) ? 0 : old + 1;
            races_.take_ticket(address, thread, word == 0);
        } else if (old == given(1)) {
            word = given(2);
        }
        warp.registers[instruction.operands[0]][lane] = old;
    }

    const Launch& launch_;
    const Program& program_;
    const Instruction* left_out_ = nullptr;
    const Instruction* current_ = nullptr;
    unsigned block_ = 0;
    std::vector<std::byte> shared_;
    History shared_history_;
    std::vector<std::byte> local_;
    alignas(16) std::array<std::byte, 32> discarded_{};
    Region region_;  ///< of the latest access
    RaceDetector races_;
    std::int64_t float64_instructions_ = 0;
};

}  // namespace

Launch::Launch(const Program& kernel, unsigned grid, unsigned block, void* const* arguments)
    : program(&kernel), blocks(grid), threads(block), tables(kernel.tables) {
    for (std::size_t i = 0; i < kernel.parameters; ++i) {
        std::memcpy(&tables[kernel.variables[i].start], arguments[i], kernel.variables[i].bytes);
    }
}

Cost run(const Launch& launch) {
    constexpr unsigned samples = 16;
    Emulator emulator(launch);
    Cost total;
    const auto run_for = [&](unsigned block, double blocks) {
        const Cost cost = emulator.run_block(block);
        total = {total.instructions + blocks * cost.instructions,
                 total.float64_instructions + blocks * cost.float64_instructions,
                 std::max(total.longest_warp, cost.longest_warp)};
    };
    if (!launch.only_counts || launch.blocks <= samples) {
        std::ranges::for_each(shuffled(launch.blocks), [&](unsigned block) { run_for(block, 1); });
        return total;
    }
    const double share = (launch.blocks - 1.0) / samples;
    for (unsigned i = 0; i < samples; ++i) {
        run_for(static_cast<unsigned>((i + 0.5) * share), share);
    }
    run_for(launch.blocks - 1, 1);
    return total;
}

}  // namespace ptx
