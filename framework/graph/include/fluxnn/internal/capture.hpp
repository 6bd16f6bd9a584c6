// A thread's ops, written down and not run.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/flat_index.hpp>
#include <fluxnn/internal/function_ref.hpp>

namespace fluxnn::detail {

enum class Role : std::uint8_t {
    numbers,   ///< buffer 0: the host's numbers, which may differ from one run to the next
    inner,     ///< made while recording, and gone by its end
    kept,      ///< made while recording, and still held by somebody at its end
    outside,   ///< older than the recording
    borrowed,  ///< the same, in the user's own memory
};

/// All that decides a plan, and nothing that may change between its runs: no addresses, and no numbers.
struct PackedGraph {
    struct Buffer {
        Role role;
        /// Buffers that may overlap have the same family. Each view of an outside storage is a buffer of its own, so
        /// that a batch which moves along a data set gives the same recording.
        std::int32_t family;
        Index bytes = 0;  ///< of an inner or a kept one

        friend bool operator==(const Buffer&, const Buffer&) = default;
    };

    struct Call {
        const char* name;
        Op op;
        std::uint32_t outputs;
        std::uint32_t inputs;
        Phase phase;

        friend bool operator==(const Call&, const Call&) = default;
    };

    /// How an operand starts in `operands`. Its offset, shape and strides follow, unless it is none.
    struct Header {
        std::int32_t buffer;  ///< -1 for none
        std::uint16_t rank;
        DType dtype;
        Layout layout;
    };

    std::vector<Index> operands;
    std::vector<Buffer> buffers;
    std::vector<Call> calls;

    friend bool operator==(const PackedGraph&, const PackedGraph&) = default;
};

/// The place in the numbers buffer, in steps of 8 bytes, that always holds zero.
inline constexpr Index zero_number = 0;

/// What one run of a plan works on.
struct Bindings {
    std::vector<std::byte*> addresses;  ///< for each buffer that is not inner
    std::vector<std::uint64_t> numbers;
    std::vector<std::int32_t> completed;  ///< a run that throws lists here the kept buffers that have their values
};

/// While it is active, the calling thread's new tensors on its device get no memory, and their ops are written down.
class Capture {
public:
    /// Runs a recording. False if the rest of the function should go unrecorded.
    using Run = FunctionRef<bool(const PackedGraph&, Bindings&)>;

    static Capture* active() { return active_; }

    /// Runs `work` unrecorded. It must touch nothing that has been recorded.
    static void aside(FunctionRef<void()> work);

    /// Records `work`, and hands what there is to `run` at the end, or sooner if the host needs a value.
    /// Unless `work` is pure, it may change borrowed memory at any time, so an op on that runs as soon as it is added.
    void record(Device device, FunctionRef<void()> work, bool is_pure, Run run);

    /// Records `work` on the CPU in one piece, for a frozen plan, and hands it to `take`. New tensors get values only
    /// if that lists them as completed.
    void record_whole(FunctionRef<void()> work, Run take);
    bool records_whole() const { return whole_; }

    Device device() const { return device_; }

    std::shared_ptr<Storage> new_storage(Index bytes);
    void add(const OpCall& call);
    /// Makes the memory safe for the host to use now.
    void settle(Storage& storage, bool only_to_read);
    void flush();
    void stop();

private:
    struct Source {
        Storage* address = nullptr;
        std::weak_ptr<Storage> inner{};  ///< weak, so that ops still see who else holds a tensor
        std::shared_ptr<Storage> outside{};
        Index first_byte = 0;
        bool used = false;
        bool written = false;  ///< of a family
    };

    void start(Device device);
    void clear();
    void check_freezable(const OpCall& call) const;
    void bind();
    void join_borrowed_views();
    void take_back_unfilled();
    std::int32_t add_buffer(PackedGraph::Buffer buffer, Source source);
    std::int32_t own_buffer(const Storage& storage) const;
    std::int32_t outside_buffer(const TensorData& data);
    void add_operand(const Tensor& x, bool written);
    void add_numbers(Index place, DType dtype, Index count);
    Index place_of(Scalar number, DType dtype);

    static inline constinit thread_local Capture* active_ = nullptr;

    Device device_;
    Backend* backend_ = nullptr;
    const Run* run_ = nullptr;
    bool whole_ = false;
    bool is_pure_ = true;
    bool has_borrowed_ = false;
    PackedGraph packed_;
    Bindings bindings_;
    std::vector<Source> sources_;  ///< for each buffer
    FlatIndex places_;             ///< of outside buffers, their families, and numbers
};

/// Computes the values of a storage that was to be made when read.
void make_values(Storage& storage);

/// False for a storage that a recording has yet to fill.
inline bool has_values(Storage& storage) {
    if (storage.recipe) [[unlikely]] {
        make_values(storage);
    }
    return storage.block.pointer != nullptr;
}

/// For a tensor that has no memory, and will get none from the calling thread.
[[noreturn]] void throw_no_values();

}  // namespace fluxnn::detail
