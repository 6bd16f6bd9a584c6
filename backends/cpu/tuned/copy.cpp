// The copies that no fused formula does: a change of layout is a batch of transposes.
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

class Transposes final : public Kernel {
public:
    Transposes(Tensor out, Tensor x, const StridedLoop<2>& loop)
        : out_(std::move(out)), x_(std::move(x)), loop_(loop) {}

private:
    void execute() override {
        auto* to = elements<Real>(out_);
        const Real* from = elements<Real>(x_);
        const Index rows = loop_.lengths[0];
        const Index columns = loop_.lengths[1];
        constexpr Index strip = 256;
        const Index strips = ceil_div(columns, strip);
        parallel_for(loop_.count / (rows * columns) * strips, rows * std::min(columns, strip), [&](IndexRange range) {
            for (Index item = range.begin; item < range.end; ++item) {
                const Index column = item % strips * strip;
                const Offsets<2> at = loop_.offsets((item / strips * columns + column) * rows);
                simd::transpose(to + at[0], loop_.steps[1][0], from + at[1], loop_.steps[0][1], rows,
                                std::min(strip, columns - column));
            }
        });
    }

    Tensor out_;
    Tensor x_;
    StridedLoop<2> loop_;
};

}  // namespace

Prepared kernel_for(const op::Copy& /*how*/, const OpCall& call) {
    const StridedLoop<2> loop = element_loop(call.outputs[0], call.inputs[0]);
    const bool transposes = is_real(call.inputs[0]) && loop.rank > 1 && loop.steps[0][0] == 1 && loop.steps[1][1] == 1;
    return transposes ? std::make_unique<Transposes>(call.outputs[0], call.inputs[0], loop) : nullptr;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
