#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>

#include "ranks.hpp"

namespace fluxnn {

using namespace detail;

int mpi::rank() { return world("mpi::rank").rank; }
int mpi::size() { return world("mpi::size").size; }
int mpi::local_rank() { return world("mpi::local_rank").local_rank; }

void mpi::barrier() { meet("mpi::barrier"); }

void mpi::broadcast(ModelRef model, int root) {
    constexpr std::string_view caller = "mpi::broadcast";
    const World& ranks = world(caller);
    if (root < 0 || root >= ranks.size) {
        throw ArgumentError(caller, text("there is no rank ", root, " among ", ranks.size));
    }
    std::string arguments = std::to_string(root);
    std::vector<Tensor> tensors;
    for (const NamedTensor& entry : named_tensors(model)) {
        check_readable(caller, entry.value);
        if (ranks.rank != root) {
            check_writable(caller, entry.value);
        }
        arguments += outline_of(entry.value);
        tensors.push_back(entry.value);
    }
    meet(caller, arguments);
    copy_from_rank(tensors, root);
}

Tensor mpi::allreduce(const Tensor& x, Reduction reduction) {
    constexpr std::string_view caller = "mpi::allreduce";
    check_readable(caller, x);
    if (!is_floating(x.dtype()) && (x.dtype() != DType::int64 || reduction == Reduction::mean)) {
        throw ArgumentError(caller, text("cannot combine ", x.dtype(), " in this way. Convert it with f64(x)."));
    }
    meet(caller, outline_of(x) + std::to_string(static_cast<int>(reduction)));
    Tensor total = dense(copy_to_device(x, Device::cpu()));
    // MPI's maximum and minimum keep or drop a NaN according to the order of the ranks.
    const bool compares = reduction == Reduction::max || reduction == Reduction::min;
    const Tensor has_nan = compares && is_floating(x.dtype()) ? dense(cast<std::uint8_t>(isnan(total))) : Tensor();
    reduce_across_ranks(total, reduction);
    if (!has_nan.is_none()) {
        reduce_across_ranks(has_nan, Reduction::max);
        total = where(has_nan != 0, std::numeric_limits<double>::quiet_NaN(), total);
    }
    return to(reduction == Reduction::mean ? total / size() : total, x.device());
}

double mpi::allreduce(double x, Reduction reduction) {
    return allreduce(full({}, x, {.dtype = DType::float64}), reduction).item<double>();
}

std::vector<Tensor> detail::shard_parts(const std::vector<Tensor>& parts) {
    const World& ranks = world("mpi::shard");
    const Index length = ceil_div(observation_count("mpi::shard", parts) - ranks.rank, ranks.size);
    std::vector<Tensor> views;
    views.reserve(parts.size());
    for (const Tensor& part : parts) {
        views.push_back(sliced_view(part, 0, length > 0 ? ranks.rank : 0, length, ranks.size));
    }
    return views;
}

std::vector<Index> detail::shard_indices(Index count) {
    const World& ranks = world("mpi::shard");
    return allocating("mpi::shard", [&] {
        std::vector<Index> indices;
        indices.reserve(std::clamp<Index>(ceil_div(count, ranks.size), 0, Index{1} << 56));
        for (Index i = ranks.rank; i < count; i += ranks.size) {
            indices.push_back(i);
        }
        return indices;
    });
}

}  // namespace fluxnn
