// The copies that no fused formula does: a change of layout is a batch of transposes.
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

Prepared kernel_for(const op::Copy& /*how*/, const OpCall& call) {
    const StridedLoop<2> loop = element_loop(call.outputs[0], call.inputs[0]);
    if (!is_real(call.inputs[0]) || loop.rank == 1 || loop.steps[0][0] != 1 || loop.steps[1][1] != 1) {
        return nullptr;
    }
    return std::make_unique<ClosureKernel>([loop, out = call.outputs[0], x = call.inputs[0]] {
        auto* to = elements<Real>(out);
        const Real* from = elements<Real>(x);
        const Index rows = loop.lengths[0];
        const Index columns = loop.lengths[1];
        constexpr Index strip = 256;
        const Index strips = ceil_div(columns, strip);
        parallel_for(loop.count / (rows * columns) * strips, rows * std::min(columns, strip), [&](IndexRange range) {
            for (Index item = range.begin; item < range.end; ++item) {
                const Index column = item % strips * strip;
                const Offsets<2> at = loop.offsets((item / strips * columns + column) * rows);
                simd::transpose(to + at[0], loop.steps[1][0], from + at[1], loop.steps[0][1], rows,
                                std::min(strip, columns - column));
            }
        });
    });
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
