// Chains on their way to a GPU. In a graph, those that come one after another share a launch where they can: side by
// side if they are independent, and otherwise, if they are small, in turn after the rest.
#pragma once

#include <fluxnn/internal/chain.hpp>

#include "cuda/chain_program.hpp"

namespace fluxnn::detail::cuda {

class ChainBatch {
public:
    explicit ChainBatch(Device device) : device_(device) {}

    /// False, with nothing changed, if the chain needs a launch of its own.
    bool add(const ElementChain& chain);
    void launch() const;

private:
    /// Bytes that a chain reads or writes.
    struct Touch {
        std::uintptr_t begin;
        std::uintptr_t end;
        bool writes;
    };

    // Each of these gives false, and leaves the batch spoilt, if there is no room.
    bool append(const ElementChain& chain);
    bool schedule(const ElementChain& chain, const ChainProgram::Pass& pass);
    bool add_place(const Strand& strand, Index run);
    bool add_code(const Formula& formula, int first_place, ChainProgram::Pass& pass);

    int pack_size() const { return pack_bytes / static_cast<int>(element_bytes(dtype_)); }

    Device device_;
    DType dtype_ = DType::float32;
    ChainProgram program_{};
    // How much of each of the program's tables is taken.
    std::size_t axes_ = 0;
    std::size_t places_ = 0;
    std::size_t instructions_ = 0;
    std::size_t results_ = 0;
    int tickets_ = 1;
    Index serial_elements_ = 0;  ///< the most that any thread takes
    std::vector<Touch> touches_;
    std::vector<Tensor> partials_;
};

/// Launches the chain, or during a capture lets it wait for more.
void run_chain(const ElementChain& chain);

}  // namespace fluxnn::detail::cuda
