#include <mpi.h>
#include <fluxnn/internal/os/cores.hpp>

#include <cstdlib>
#include <iostream>
#include <thread>

#include "ranks.hpp"

namespace fluxnn {

using namespace detail;

namespace {

thread_local const World* current = nullptr;

/// A communicator of our own, so that a program's messages cannot meet ours. MPI ends the job if a call on it fails.
MPI_Comm ranks = MPI_COMM_NULL;

/// Calls `send(memory, count)` on pieces of `x` whose length MPI's `int` can hold.
template <class Send>
void in_pieces(const Tensor& x, const Send& send) {
    constexpr Index longest = Index{1} << 27;
    for (Index start = 0; start < x.size(); start += longest) {
        send(elements<std::byte>(x) + start * element_bytes(x.dtype()),
             static_cast<int>(std::min(longest, x.size() - start)));
    }
}

MPI_Datatype type_of(const Tensor& x) {
    switch (x.dtype()) {
        case DType::float32: return MPI_FLOAT;
        case DType::float64: return MPI_DOUBLE;
        case DType::int64: return MPI_INT64_T;
        default: return MPI_UINT8_T;
    }
}

/// The ranks of one machine share its cores, unless the user has said otherwise.
int threads_for_each_rank(const World& self) {
    const auto machine = static_cast<int>(std::thread::hardware_concurrency());
    const int cores = std::min(machine, os::cpu_quota().value_or(machine));
    return std::getenv("OMP_NUM_THREADS") != nullptr ? thread_count() : std::max(1, cores / self.local_size);
}

[[noreturn]] void end_all(const World& self, std::string_view message) {
    std::cout.flush();
    std::cerr << text("error on rank ", self.rank, ": ", message, '\n') << std::flush;
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    std::_Exit(EXIT_FAILURE);
}

}  // namespace

/// If the program has started MPI itself, it also ends it.
int mpi::run(const std::function<void()>& body) {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (ended != 0 || ranks != MPI_COMM_NULL) {
        throw ArgumentError("mpi::run", "MPI can be started only once in a process, so put all the work in one call");
    }
    if (started == 0) {
        int provided = 0;
        MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
    MPI_Comm_set_errhandler(ranks, MPI_ERRORS_ARE_FATAL);
    World self;
    MPI_Comm_rank(ranks, &self.rank);
    MPI_Comm_size(ranks, &self.size);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, self.rank, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &self.local_rank);
    MPI_Comm_size(machine, &self.local_size);
    MPI_Comm_free(&machine);
    current = &self;
    try {
        const ThreadLimit limit(threads_for_each_rank(self));
        body();
        meet("the end of mpi::run");
        forget_states();
    } catch (const std::exception& error) {
        end_all(self, error.what());
    } catch (...) {
        end_all(self, "an exception that is not a std::exception");
    }
    current = nullptr;
    MPI_Comm_free(&ranks);
    if (started == 0) {
        MPI_Finalize();
    }
    return EXIT_SUCCESS;
}

const World& detail::world(std::string_view caller) {
    if (current == nullptr) {
        throw ArgumentError(caller, "this works only inside mpi::run([] { ... }), on the thread that called it");
    }
    return *current;
}

void detail::reduce_across_ranks(const Tensor& x, mpi::Reduction reduction) {
    MPI_Op op = reduction == mpi::Reduction::max ? MPI_MAX : reduction == mpi::Reduction::min ? MPI_MIN : MPI_SUM;
    in_pieces(x, [&](void* memory, int count) { MPI_Allreduce(MPI_IN_PLACE, memory, count, type_of(x), op, ranks); });
}

void detail::copy_from_rank(const std::vector<Tensor>& tensors, int root) {
    for (const Tensor& x : tensors) {
        if (has_data(x)) {
            const Tensor message = dense(copy_to_device(x, Device::cpu()));
            in_pieces(message, [&](void* memory, int count) { MPI_Bcast(memory, count, type_of(x), root, ranks); });
            if (current->rank != root) {
                copyto(x, message);
            }
        }
    }
}

}  // namespace fluxnn
