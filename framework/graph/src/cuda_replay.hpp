// A plan on a GPU, captured as a graph, which saves the host's time for every kernel in it.
#pragma once

#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/plan.hpp>

namespace fluxnn::detail {

/// The first run goes kernel by kernel, which lets libraries choose their engines. The second is captured.
///
/// A graph has its addresses built in. So a tensor that has been seen at another address, as each new batch is, goes
/// through a stand-in that stays put.
class CudaReplay {
public:
    /// Unless it `captures`, every run goes kernel by kernel.
    CudaReplay(Plan& plan, Device device, bool captures);

    void run(const Bindings& bindings, std::byte* arena);
    /// How many runs have been launched as a graph.
    Index launches() const { return launches_; }

private:
    struct Place : Plan::Port {
        explicit Place(const Plan::Port& port) : Plan::Port(port) {}

        std::byte* address = nullptr;
        bool moves = false;
        Tensor stand_in{};
    };

    void notice_moves(const Bindings& bindings, std::byte* arena);
    bool can_use_stand_ins() const;
    void point_ports(bool at_stand_ins) const;
    void capture();
    void copy_stand_ins(bool inwards) const;

    Plan& plan_;
    Device device_;
    std::vector<Place> places_;
    std::vector<std::uint64_t> uploaded_numbers_;
    Tensor numbers_;
    std::byte* arena_ = nullptr;
    bool rehearsed_ = false;
    int attempts_left_;
    std::unique_ptr<CudaGraph> graph_;
    Index launches_ = 0;
};

}  // namespace fluxnn::detail
