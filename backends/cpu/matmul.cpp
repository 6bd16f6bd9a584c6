// The general path's matrix product. The tuned kernels take every product, so this is what they are tested against.
#include "general/kernels.hpp"

namespace fluxnn::detail::cpu {

void run_plain(const op::Matmul& how, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor& left = call.inputs[op::Matmul::a];
    const Tensor right = right_factor(how, call);
    const Index depth = left.shape()[-1];
    // Each result walks the depth from the start of its row of a and of its column of b.
    Ints rows = left.strides();
    Ints columns = right.strides();
    const Offsets<2> steps{std::exchange(rows[-1], 0), std::exchange(columns[-2], 0)};
    const StridedLoop<3> loop(out.shape(), {out.strides(), rows, columns});
    with_floating_type(out.dtype(), [&]<class T>(T) {
        const T* a = elements<T>(left);
        const T* b = elements<T>(right);
        T* c = elements<T>(out);
        launch(out.device(), loop.count, depth, [&](Index element) {
            const Offsets<3> at = loop.offsets(element);
            double total = 0;
            for (Index k = 0; k < depth; ++k) {
                total += static_cast<double>(a[at[1] + k * steps[0]]) * b[at[2] + k * steps[1]];
            }
            c[at[0]] = static_cast<T>(total);
        });
    });
    apply_epilogue(out, {call.inputs[op::Matmul::bias], how.relu}, out.rank() - 1);
}

}  // namespace fluxnn::detail::cpu
