#include <fluxnn/internal/other_threads.hpp>

namespace fluxnn::detail {

OtherThreadsWatch::OtherThreadsWatch() : start_(next_tensor_id()) {
    ++in_all_threads_;
    ++in_this_thread_;
}

OtherThreadsWatch::~OtherThreadsWatch() {
    --in_all_threads_;
    --in_this_thread_;
}

void OtherThreadsWatch::mark_results(const OpCall& call) {
    std::uint64_t latest = 0;
    for (const Tensor& x : call.inputs) {
        latest = std::max(latest, mark_of(x));
    }
    for (const Tensor& y : call.outputs) {
        if (!y.is_none() && is_floating(y.dtype())) {
            if (has_data(y) && mark_of(y) < latest) {
                y.data().storage->marked_by.store(this_thread(), std::memory_order_relaxed);
            }
            raise_mark(y, latest);
        }
    }
}

}  // namespace fluxnn::detail
